"""The questions of a campaign, and their verdicts."""

import re
from collections.abc import Sequence

import sqlalchemy as sa

from hardbank.services.verdict_store import tables
from hardbank.shared.database.engine import insert_all, insert_new, update_all
from hardbank.shared.errors import InvalidInputError, NotFoundError
from hardbank.shared.rpc.paging import Page, matching
from hardbank.v1.verdict_pb2 import VERDICT_KIND_UNDECIDED, Entry, Verdict
from hardbank.v1.verdict_store_pb2 import ListEntriesRequest, ListEntriesResponse, Revision, Ruling, TallyCell

_MAX_WORDS = 20
_MAX_SEARCH_LENGTH = 1000
_TERM = re.compile(r'["“„]([^"“”]+)["”“]|(\S+)')

_columns = tables.entries.c


def add(connection: sa.Connection, campaign_id: str, entries: Sequence[Entry]) -> set[str]:
    """Stores entries, and gives the ids of those that were new."""
    by_id = {entry.question.question_id: entry for entry in entries}
    held = sa.select(_columns.question_id).where(_columns.campaign_id == campaign_id, _columns.question_id.in_(by_id))
    new = by_id.keys() - set(connection.scalars(held))
    insert_all(connection, tables.entries, [_row(campaign_id, by_id[each]) for each in by_id if each in new])
    return new


def rule(connection: sa.Connection, rulings: Sequence[Ruling]) -> None:
    """A settled verdict is final, so a late or repeated write cannot undo it."""
    history, current = [], dict[tuple[str, str], dict[str, object]]()
    for ruling in rulings:
        campaign_id, question_id = key = ruling.campaign_id, ruling.question_id
        whose, verdict = {"campaign_id": campaign_id, "question_id": question_id}, _verdict(ruling.verdict)
        history.append({"record_id": ruling.record_id, "body": verdict["verdict_body"], **whose})
        if key not in current or current[key]["verdict"] == VERDICT_KIND_UNDECIDED:
            current[key] = whose | verdict
    insert_new(connection, tables.rulings, history)
    update_all(connection, tables.entries, list(current.values()), was=("verdict", VERDICT_KIND_UNDECIDED))


def revise(connection: sa.Connection, campaign_id: str, revision: Revision) -> bool:
    """Replaces an entry, which is the only way to change a settled verdict. A repeat does nothing."""
    before, question_id = revision.before, revision.before.question.question_id
    if _place(revision.after) != _place(before) or not revision.after.verdict.kind:
        raise InvalidInputError("a revision needs a verdict, and keeps the question's id, position and round")
    if get(connection, campaign_id, question_id) != before:
        return False
    history = {"campaign_id": campaign_id, "question_id": question_id, "body": before.SerializeToString()}
    connection.execute(tables.earlier_entries.insert(), history)
    query = tables.entries.update().where(_columns.campaign_id == campaign_id, _columns.question_id == question_id)
    connection.execute(query.values(_row(campaign_id, revision.after)))
    return True


def earlier(connection: sa.Connection, campaign_id: str, question_id: str) -> list[Entry]:
    columns = tables.earlier_entries.c
    query = sa.select(columns.body).where(columns.campaign_id == campaign_id, columns.question_id == question_id)
    return [Entry.FromString(body) for body in connection.scalars(query.order_by(columns.seq))]


def get(connection: sa.Connection, campaign_id: str, question_id: str) -> Entry:
    query = tables.entries.select().where(_columns.campaign_id == campaign_id, _columns.question_id == question_id)
    row = connection.execute(query).first()
    if row is None:
        raise NotFoundError(f'the campaign "{campaign_id}" has no question "{question_id}"', reason="NO_SUCH_QUESTION")
    return _parse(Entry(), row.body, row.verdict_body)


def list_entries(connection: sa.Connection, request: ListEntriesRequest, page: Page) -> ListEntriesResponse:
    wanted = _conditions(request)
    query = sa.select(_columns.position, _columns.body, _columns.verdict_body).where(*wanted)
    # Given a plain column to sort by, SQLite would scan its index rather than look up the ids.
    cursor = _columns.position + 0 if request.question_ids else _columns.position
    rows = connection.execute(page.narrow(query, cursor)).all()
    count, token = page.fit(rows, (len(body) + len(verdict) for _, body, verdict in rows))
    response = ListEntriesResponse(next_page_token=token)
    for _, body, verdict in rows[:count]:
        _parse(response.entries.add(), body, verdict)
    if request.with_total:
        is_all = not (token or request.page_token)
        response.total = count if is_all else connection.scalar(sa.select(sa.func.count()).where(*wanted)) or 0
    return response


def _conditions(request: ListEntriesRequest) -> list[sa.ColumnElement[bool]]:
    found = [_columns.campaign_id == request.campaign_id]
    found += matching(tables.entries, request, "verdict", "round", "kept")
    if request.through_round:
        found.append(_columns.round <= request.through_round)
    if request.HasField("task_type"):
        found.append(_columns.task_type == request.task_type)
    if request.question_ids:
        found.append(_columns.question_id.in_(list(request.question_ids)))
    return [*found, *(_columns.searchable.contains(term, autoescape=True) for term in _terms(request.search))]


def _terms(search: str) -> list[str]:
    """Its words, with each phrase in quotes as one. A quote that is not closed is part of its word."""
    if len(search) > _MAX_SEARCH_LENGTH or len(found := _TERM.findall(_folded(search))) > _MAX_WORDS:
        message = f"a search can hold {_MAX_WORDS} words, and {_MAX_SEARCH_LENGTH:,} characters"
        raise InvalidInputError(message, reason="TOO_LARGE")
    return [phrase or word for phrase, word in found]


def tally(connection: sa.Connection, campaign_id: str) -> list[TallyCell]:
    groups = (_columns.round, _columns.task_type, _columns.verdict, _columns.grade, _columns.kept)
    query = sa.select(*groups, sa.func.count().label("count")).where(_columns.campaign_id == campaign_id)
    return [TallyCell(**row._asdict()) for row in connection.execute(query.group_by(*groups).order_by(*groups))]


def _place(entry: Entry) -> tuple[str, int, int]:
    return entry.question.question_id, entry.position, entry.round


def _row(campaign_id: str, entry: Entry) -> dict[str, object]:
    bare, question = Entry(), entry.question
    bare.CopyFrom(entry)
    bare.ClearField("verdict")
    return {
        "campaign_id": campaign_id,
        "question_id": question.question_id,
        "position": entry.position,
        "round": entry.round,
        "task_type": question.task_type,
        "searchable": _folded(
            " ".join([question.question_id, question.video_id, question.question, *question.options])
        ),
        "body": bare.SerializeToString(),
        **_verdict(entry.verdict),
    }


def _folded(text: str) -> str:
    """The text as searches compare it. Databases disagree on case beyond ASCII, and on null characters."""
    return text.casefold().replace("\0", " ")


def _verdict(verdict: Verdict) -> dict[str, object]:
    body = verdict.SerializeToString()
    return {"verdict": verdict.kind, "grade": verdict.grade, "kept": verdict.kept, "verdict_body": body}


def _parse(entry: Entry, body: bytes, verdict_body: bytes) -> Entry:
    entry.MergeFromString(body)
    entry.verdict.ParseFromString(verdict_body)
    return entry
