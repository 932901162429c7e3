"""What changed between two banks.

The queries only group and sort. A join could be planned as a nested loop while a new bank has no statistics.
"""

from typing import Any

import sqlalchemy as sa

from hardbank.services.verdict_store import banks, tables
from hardbank.shared.domain.identity import MARKS
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.rpc.paging import Page
from hardbank.v1 import verdict_store_pb2 as pb
from hardbank.v1.question_pb2 import Question

_UNCHANGED = pb.BANK_CHANGE_KIND_UNSPECIFIED
_REMOVED, _ADDED, _EDITED = pb.BANK_CHANGE_KIND_REMOVED, pb.BANK_CHANGE_KIND_ADDED, pb.BANK_CHANGE_KIND_EDITED
_PER_KIND = 2**28  # More places than a bank has questions, so that one integer orders by kind and then by place.
_columns = tables.questions.c
_PARENT = "parent"  # A mark that a repair shares with the question that it names.


def list_changes(connection: sa.Connection, request: pb.ListBankChangesRequest) -> pb.ListBankChangesResponse:
    page = Page(request)
    if request.kind not in pb.BankChangeKind.values():
        raise InvalidInputError("the kind of change is not a known one")
    for bank_id in (request.old_bank_id, request.new_bank_id):
        banks.get(connection, bank_id)
    pairs = _by_id(request.old_bank_id, request.new_bank_id)
    counts, marked = _count(connection, pairs)
    if marked:  # A campaign's own changes, apart from repairs, are spared these sorts.
        for mark in marked:
            pairs = _by_mark(pairs, mark)
        counts, _ = _count(connection, pairs)

    kind = _kind(pairs)
    place = (kind * _PER_KIND + sa.func.coalesce(pairs.c.old_at, pairs.c.new_at)).label("place")
    query = sa.select(place, kind.label("kind"), pairs.c.old_at, pairs.c.new_at)
    query = query.where(kind == request.kind if request.kind else kind != _UNCHANGED)
    rows = connection.execute(page.narrow(query, place)).all()
    old = _questions(connection, request.old_bank_id, [row.old_at for row in rows])
    new = _questions(connection, request.new_bank_id, [row.new_at for row in rows])
    changes, token = page.cut(
        [
            (row.place, pb.BankChange(kind=row.kind, before=old.get(row.old_at), after=new.get(row.new_at)))
            for row in rows
        ]
    )
    return pb.ListBankChangesResponse(
        changes=changes,
        next_page_token=token,
        removed_count=counts.get(_REMOVED, 0),
        added_count=counts.get(_ADDED, 0),
        edited_count=counts.get(_EDITED, 0),
        unchanged_count=counts.get(_UNCHANGED, 0),
    )


def _by_id(old_id: str, new_id: str) -> sa.Subquery:
    """A row for each id, with its position in each bank that has it."""
    query = sa.select(
        sa.func.max(sa.case((_columns.bank_id == old_id, _columns.position))).label("old_at"),
        sa.func.max(sa.case((_columns.bank_id == new_id, _columns.position))).label("new_at"),
        (sa.func.min(_columns.content) == sa.func.max(_columns.content)).label("same"),
        *(sa.func.max(_columns[mark]).label(mark) for mark in MARKS),
        sa.func.max(sa.case((_columns.bank_id == old_id, _columns.question_id), else_=_columns.repaired_from)).label(
            _PARENT
        ),
    )
    return query.where(_columns.bank_id.in_([old_id, new_id])).group_by(_columns.question_id).subquery()


def _by_mark(pairs: sa.Subquery, mark: str) -> sa.Subquery:
    """Makes one row of a removed and an added question, where they alone share this mark."""
    old_at, new_at, marks = pairs.c.old_at, pairs.c.new_at, [pairs.c[each] for each in (_PARENT, *MARKS)]
    shared = sa.case((old_at.is_(None) | new_at.is_(None), pairs.c[mark]))
    alone = [sa.func.count(side).over(partition_by=shared) == 1 for side in (old_at, new_at)]
    twin = sa.case((sa.and_(shared.is_not(None), *alone), sa.func.max(new_at).over(partition_by=shared)))
    found = sa.select(old_at, new_at, pairs.c.same, twin.label("twin"), *marks).subquery()
    query = sa.select(
        found.c.old_at,
        sa.func.coalesce(found.c.twin, found.c.new_at).label("new_at"),
        (found.c.same & found.c.twin.is_(None)).label("same"),
        *(found.c[each] for each in (_PARENT, *MARKS)),
    )
    return query.where(found.c.old_at.is_not(None) | found.c.twin.is_(None)).subquery()


def _kind(pairs: sa.Subquery) -> sa.ColumnElement[int]:
    cases = [(pairs.c.new_at.is_(None), _REMOVED), (pairs.c.old_at.is_(None), _ADDED), (pairs.c.same, _UNCHANGED)]
    return sa.case(*cases, else_=_EDITED)


def _count(connection: sa.Connection, pairs: sa.Subquery) -> tuple[dict[int, int], list[str]]:
    """How many there are of each kind, and the marks that both some removed and some added question have."""
    marks = (_PARENT, *MARKS)
    kinds = sa.select(_kind(pairs).label("kind"), *(pairs.c[mark] for mark in marks)).subquery()
    having = (sa.func.count(kinds.c[mark]).label(mark) for mark in marks)
    query = sa.select(kinds.c.kind, sa.func.count().label("size"), *having).group_by(kinds.c.kind)
    rows = {row["kind"]: row for row in connection.execute(query).mappings()}
    shared = [mark for mark in marks if all(kind in rows and rows[kind][mark] for kind in (_REMOVED, _ADDED))]
    return {kind: row["size"] for kind, row in rows.items()}, shared


def _questions(connection: sa.Connection, bank_id: str, positions: list[Any]) -> dict[int, Question]:
    wanted = _columns.position.in_([each for each in positions if each is not None])
    query = sa.select(_columns.position, _columns.body).where(_columns.bank_id == bank_id, wanted)
    return {position: Question.FromString(body) for position, body in connection.execute(query)}
