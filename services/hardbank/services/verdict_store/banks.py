"""Banks: immutable, stored by name and content, numbered within their name."""

import hashlib
from collections.abc import Iterable, Sequence

import sqlalchemy as sa

from hardbank.services.verdict_store import tables
from hardbank.shared.domain import identity
from hardbank.shared.errors import NotFoundError
from hardbank.shared.hashing import digest
from hardbank.shared.rpc.paging import Page
from hardbank.v1.question_pb2 import Bank, Question
from hardbank.v1.verdict_pb2 import Entry

_ROWS_AT_ONCE = 1000


def content_hash(questions: Sequence[Question]) -> str:
    """The hash of a bank's questions, without their rows, which change when a file is saved another way."""
    return digest(
        [digest({f.number: value for f, value in question.ListFields() if f.name != "row"}) for question in questions]
    )


def add(connection: sa.Connection, bank: Bank, questions: Sequence[Question]) -> Bank:
    """Stores a bank, or gives the earlier one with the same name, content and layout."""
    bank_id = "b-" + digest(bank.name, bank.content_hash, bank.layout_json)[:20]
    if stored := connection.scalar(sa.select(tables.banks.c.body).where(tables.banks.c.bank_id == bank_id)):
        return Bank.FromString(stored)
    latest = connection.scalar(sa.select(sa.func.max(tables.banks.c.version)).where(tables.banks.c.name == bank.name))
    bank.bank_id, bank.version, bank.question_count = bank_id, (latest or 0) + 1, len(questions)
    bank.create_time.GetCurrentTime()
    connection.execute(tables.banks.insert(), tables.row(bank, "bank_id", "name", "version"))
    for start in range(0, len(questions), _ROWS_AT_ONCE):
        rows = [
            {"bank_id": bank_id, "position": position, **_row(question)}
            for position, question in enumerate(questions[start : start + _ROWS_AT_ONCE], start)
        ]
        connection.execute(tables.questions.insert(), rows)
    return bank


def publish(connection: sa.Connection, campaign_id: str, input_bank_id: str) -> Bank:
    """Rebuilds a campaign's final bank, whole, from its current verdicts."""
    columns = tables.entries.c
    if not connection.scalar(sa.select(sa.exists().where(columns.campaign_id == campaign_id))):
        raise NotFoundError(f'the campaign "{campaign_id}" holds no questions', reason="NO_SUCH_CAMPAIGN")
    bodies = connection.scalars(sa.select(columns.body).where(columns.campaign_id == campaign_id, columns.kept))
    kept = sorted((Entry.FromString(body).question for body in bodies), key=lambda question: question.question_id)
    for row, question in enumerate(kept, 1):
        question.row = row
    source = get(connection, input_bank_id)
    bank = Bank(name=source.name, layout_json=source.layout_json, campaign_id=campaign_id)
    bank.content_hash = content_hash(kept)
    return add(connection, bank, kept)


def get(connection: sa.Connection, bank_id: str) -> Bank:
    body = connection.scalar(sa.select(tables.banks.c.body).where(tables.banks.c.bank_id == bank_id))
    if body is None:
        raise NotFoundError(f'there is no bank "{bank_id}"', reason="NO_SUCH_BANK")
    return Bank.FromString(body)


def list_banks(connection: sa.Connection, name: str, page: Page) -> tuple[list[Bank], str]:
    columns = tables.banks.c
    query = sa.select(columns.seq, columns.body).where(columns.name == name if name else sa.true())
    return page.read(connection, query, columns.seq, Bank, newest_first=True)


def list_questions(connection: sa.Connection, bank_id: str, page: Page) -> tuple[list[Question], str]:
    get(connection, bank_id)
    columns = tables.questions.c
    query = sa.select(columns.position, columns.body).where(columns.bank_id == bank_id)
    return page.read(connection, query, columns.position, Question)


def _row(question: Question) -> dict[str, object]:
    marks = {name: None if question.written_by else _short_hash(of(question)) for name, of in identity.MARKS.items()}
    return tables.row(question, "question_id", content=_short_hash(identity.content(question)), **marks)


def _short_hash(texts: Iterable[str]) -> int:
    joined = "\0".join(texts).encode(errors="surrogatepass")
    return int.from_bytes(hashlib.blake2b(joined, digest_size=8).digest(), signed=True)
