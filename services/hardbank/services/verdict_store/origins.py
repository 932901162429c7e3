"""Finds the stored result that an uploaded file came from, by its questions, since files are moved and renamed."""

from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from hardbank.services.verdict_store import banks, tables
from hardbank.shared.domain.lineage import RESULT_NAME, is_whole
from hardbank.v1 import verdict_store_pb2 as pb
from hardbank.v1.question_pb2 import Bank


class Origin(NamedTuple):
    bank: Bank
    is_same: bool  # The file holds just its questions, unedited.


def find(connection: sa.Connection, upload: pb.UploadBankRequest) -> Origin | None:
    """The bank with the same questions, or else one that shares more than half of the file's and of its own."""
    if not upload.origin_search:
        return None
    stored = banks.taken(connection)
    if not (candidates := _candidates(stored, upload)):
        return None
    marks = set(map(banks.content_mark, upload.questions))
    # A file that is named after a bank is that bank, whatever else it resembles.
    owns_name = upload.name != RESULT_NAME and any(bank.version and bank.name == upload.name for bank in stored)
    similar: list[tuple[bool, float, Bank]] = []
    for bank in candidates:
        own = _marks(connection, bank.bank_id)
        shared = len(marks & own)
        whole = len(marks) if upload.trial else max(len(marks), bank.question_count)
        if shared <= whole / 2 or _is_nearer_its_input(connection, bank, own, marks, upload.name):
            continue
        if shared == len(marks) == bank.question_count and not upload.trial:
            return Origin(bank, is_same=True)
        if bank.name == upload.name or not owns_name:
            similar.append((is_whole(bank), shared / whole, bank))
    return Origin(max(similar, key=lambda each: each[:2])[2], is_same=False) if similar else None


def _candidates(stored: Sequence[Bank], upload: pb.UploadBankRequest) -> list[Bank]:
    """The results that are near enough in size. Of two that match equally well, the earlier here is the origin."""
    size = len(upload.questions)
    found = [
        bank
        for bank in stored
        if (bank.campaign_id or bank.parent_bank_id or bank.reproduced)
        and (bank.name == upload.name or upload.origin_search == pb.ORIGIN_SEARCH_ANY_NAME)
        and size < 2 * bank.question_count
        and (bank.question_count < 2 * size or upload.trial)
    ]
    return sorted(found, key=lambda bank: (bank.name == RESULT_NAME, bank.name != upload.name, not is_whole(bank)))


def _is_nearer_its_input(connection: sa.Connection, result: Bank, own: set[int], marks: set[int], name: str) -> bool:
    """The file that a result was made from shares most of its questions too, and must not take on its standing."""
    if not is_whole(result) and len(marks) > len(own):
        return True
    if dropped := _marks(connection, result.parent_bank_id) - own:
        return len(marks & dropped) > len(dropped) / 2
    return bool(result.parent_bank_id) and not is_whole(result) and result.name == name


def _marks(connection: sa.Connection, bank_id: str) -> set[int]:
    columns = tables.questions.c
    return set(connection.scalars(sa.select(columns.content).where(columns.bank_id == bank_id)))
