"""Banks: immutable, stored by name and content, and numbered within their name once they are worth keeping."""

import hashlib
import time
from collections.abc import Iterable, Sequence

import sqlalchemy as sa

from hardbank.services.verdict_store import tables
from hardbank.shared.database.engine import insert_all
from hardbank.shared.domain import identity, lineage
from hardbank.shared.domain.verdicts import is_confirmed
from hardbank.shared.errors import NotFoundError
from hardbank.shared.hashing import digest
from hardbank.shared.rpc.paging import Page, matching
from hardbank.v1 import verdict_store_pb2 as pb
from hardbank.v1.question_pb2 import BANK_STANDING_PARTIAL, BANK_STANDING_TRIAL, BANK_STANDING_WHOLE, Bank, Question
from hardbank.v1.verdict_pb2 import Entry

_ROWS_AT_ONCE = 1000
_PROVISIONAL_SECONDS = 24 * 3600
# The column `version` is unique within a name, so a bank with no number has a negative one there: a provisional upload
# below this, and any other above it.
_PROVISIONAL = -(2**30)


def content_hash(questions: Sequence[Question]) -> str:
    """The hash of a bank's questions, without their rows, which change when a file is saved another way."""
    return digest(
        [digest({f.number: value for f, value in question.ListFields() if f.name != "row"}) for question in questions]
    )


def add(connection: sa.Connection, bank: Bank, questions: Sequence[Question]) -> Bank:
    """Stores a bank with no number, or gives the earlier one with the same name, content and layout."""
    # A trial must not be taken for a whole bank, and a correction gets a number even if it undoes an earlier one.
    apart = ["trial"] if bank.standing == BANK_STANDING_TRIAL else []
    apart += [bank.parent_bank_id] if bank.corrected_bank_id else []
    bank.bank_id = "b-" + digest(bank.name, bank.content_hash, bank.layout_json, *apart)[:20]
    stored = _find(connection, bank.bank_id)
    if stored is not None and not stored.provisional:
        return stored
    bank.question_count = len(questions)
    _put_last(connection, bank)
    for start in range(0, len(questions) if stored is None else 0, _ROWS_AT_ONCE):
        rows = [
            {"bank_id": bank.bank_id, "position": position, **_row(question)}
            for position, question in enumerate(questions[start : start + _ROWS_AT_ONCE], start)
        ]
        insert_all(connection, tables.questions, rows)
    return bank


def upload(connection: sa.Connection, bank: Bank, questions: Sequence[Question]) -> Bank:
    _remove_untaken(connection)
    is_kept = not bank.provisional
    stored = add(connection, bank, questions)
    if is_kept and bank.standing == BANK_STANDING_WHOLE and not stored.version:
        stored.standing = BANK_STANDING_WHOLE
        _put_last(connection, stored, numbered=True)
    return stored


def publish(connection: sa.Connection, request: pb.PublishBankRequest) -> Bank:
    """Rebuilds a campaign's final bank, whole, from its current verdicts. `keep` makes a version of it."""
    columns, campaign_id = tables.entries.c, request.campaign_id
    if not connection.scalar(sa.select(sa.exists().where(columns.campaign_id == campaign_id))):
        raise NotFoundError(f'the campaign "{campaign_id}" holds no questions', reason="NO_SUCH_CAMPAIGN")
    query = sa.select(columns.body, columns.verdict_body).where(columns.campaign_id == campaign_id, columns.kept)
    kept = sorted((_as_published(*row) for row in connection.execute(query)), key=lambda question: question.question_id)
    source = get(connection, request.input_bank_id)
    is_trial = request.trial or source.standing == BANK_STANDING_TRIAL
    bank = Bank(campaign_id=campaign_id, parent_bank_id=source.bank_id)
    bank.standing = BANK_STANDING_TRIAL if is_trial else BANK_STANDING_PARTIAL
    return _add_version(connection, source, bank, kept)


def keep(connection: sa.Connection, request: pb.KeepBankRequest) -> Bank:
    """Numbers an upload that is taken, or the bank that a campaign stops with. A repeat changes nothing."""
    bank = get(connection, request.bank_id)
    if not request.campaign_id:
        if bank.provisional:
            bank.provisional = False
            _put_last(connection, bank, numbered=lineage.is_whole(bank))
        return bank
    source = get(connection, request.input_bank_id)
    ends_whole = request.completed and lineage.is_whole(source)
    if bank.standing == BANK_STANDING_TRIAL or not source.version:
        return bank
    if not bank.version or (bank.standing == BANK_STANDING_PARTIAL and ends_whole):
        # Another campaign may have passed through the same questions first.
        bank.campaign_id, bank.parent_bank_id = request.campaign_id, source.bank_id
    bank.standing = BANK_STANDING_WHOLE if ends_whole else bank.standing
    bank.reproduced |= not bank.campaign_id
    if bank.version:
        query = tables.banks.update().where(tables.banks.c.bank_id == bank.bank_id)
        connection.execute(query.values(body=bank.SerializeToString()))
    else:
        _put_last(connection, bank, numbered=True)
    return bank


def correct(connection: sa.Connection, request: pb.CorrectBankRequest) -> Bank:
    source, columns = get(connection, request.bank_id), tables.questions.c
    bodies = sa.select(columns.body).where(columns.bank_id == source.bank_id).order_by(columns.position)
    rejected = {each.question_id for each in request.corrections if each.rejected}
    edited = {question.question_id: question for question in request.edited}
    before = map(Question.FromString, connection.scalars(bodies))
    after = [edited.get(each.question_id, each) for each in before if each.question_id not in rejected]
    bank = Bank(
        campaign_id=source.campaign_id,
        standing=BANK_STANDING_WHOLE,
        parent_bank_id=request.parent_bank_id,
        corrected_bank_id=source.bank_id,
        corrections=request.corrections,
    )
    bank = _add_version(connection, source, bank, after)
    if not bank.version:
        _put_last(connection, bank, numbered=True)
    return bank


def get(connection: sa.Connection, bank_id: str) -> Bank:
    if (bank := _find(connection, bank_id)) is None:
        raise NotFoundError(f'there is no bank "{bank_id}"', reason="NO_SUCH_BANK")
    return bank


def list_banks(connection: sa.Connection, request: pb.ListBanksRequest) -> tuple[list[Bank], str]:
    columns = tables.banks.c
    query = sa.select(columns.seq, columns.body).where(*matching(tables.banks, request, "name"))
    query = query.where(columns.version > (_PROVISIONAL if request.unnumbered else 0))
    return Page(request).read(connection, query, columns.seq, Bank, newest_first=True)


def taken(connection: sa.Connection) -> list[Bank]:
    """All but the provisional uploads, the newest first."""
    query = sa.select(tables.banks.c.body).where(tables.banks.c.version > _PROVISIONAL)
    return list(map(Bank.FromString, connection.scalars(query.order_by(tables.banks.c.seq.desc()))))


def list_questions(connection: sa.Connection, bank_id: str, page: Page) -> pb.ListQuestionsResponse:
    get(connection, bank_id)
    columns = tables.questions.c
    query = sa.select(columns.position, columns.body).where(columns.bank_id == bank_id)
    rows = connection.execute(page.narrow(query, columns.position)).all()
    count, token = page.fit(rows, (len(body) for _, body in rows))
    response = pb.ListQuestionsResponse(next_page_token=token)
    for _, body in rows[:count]:
        response.questions.add().MergeFromString(body)
    return response


def content_mark(question: Question) -> int:
    """What the column `content` holds for it."""
    return _short_hash(identity.content(question))


def _as_published(body: bytes, verdict_body: bytes) -> Question:
    entry = Entry.FromString(body)
    if entry.question.key_unconfirmed:
        entry.verdict.ParseFromString(verdict_body)
        entry.question.key_unconfirmed = not is_confirmed(entry)
    return entry.question


def _find(connection: sa.Connection, bank_id: str) -> Bank | None:
    body = connection.scalar(sa.select(tables.banks.c.body).where(tables.banks.c.bank_id == bank_id))
    return None if body is None else Bank.FromString(body)


def _add_version(connection: sa.Connection, source: Bank, bank: Bank, questions: Sequence[Question]) -> Bank:
    for row, question in enumerate(questions, 1):
        question.row = row
    bank.name, bank.layout_json, bank.content_hash = source.name, source.layout_json, content_hash(questions)
    return add(connection, bank, questions)


def _put_last(connection: sa.Connection, bank: Bank, *, numbered: bool = False) -> None:
    """Writes the bank's row as the newest, with the next number or with none."""
    columns = tables.banks.c
    connection.execute(tables.banks.delete().where(columns.bank_id == bank.bank_id))
    used = connection.scalars(sa.select(columns.version).where(columns.name == bank.name)).all()
    if numbered:
        place = bank.version = max([0, *used]) + 1
    elif bank.provisional:
        place = min([_PROVISIONAL, *used]) - 1
    else:
        place = min([0, *(each for each in used if each > _PROVISIONAL)]) - 1
    bank.create_time.GetCurrentTime()
    connection.execute(tables.banks.insert(), tables.row(bank, "bank_id", "name", version=place))


def _remove_untaken(connection: sa.Connection) -> None:
    """Removes the uploads of estimates and refused campaigns, once no caller can still be about to use them."""
    bodies = connection.scalars(sa.select(tables.banks.c.body).where(tables.banks.c.version < _PROVISIONAL)).all()
    for bank in map(Bank.FromString, bodies):
        if bank.create_time.seconds < time.time() - _PROVISIONAL_SECONDS:
            for table in (tables.questions, tables.banks):
                connection.execute(table.delete().where(table.c.bank_id == bank.bank_id))


def _row(question: Question) -> dict[str, object]:
    marks = {name: None if question.written_by else _short_hash(of(question)) for name, of in identity.MARKS.items()}
    return tables.row(
        question, "question_id", content=content_mark(question), repaired_from=question.repaired_from or None, **marks
    )


def _short_hash(texts: Iterable[str]) -> int:
    joined = "\0".join(texts).encode(errors="surrogatepass")
    return int.from_bytes(hashlib.blake2b(joined, digest_size=8).digest(), signed=True)
