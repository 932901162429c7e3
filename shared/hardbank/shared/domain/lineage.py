"""How a stored bank is named, and which banks count as whole versions."""

import re

from hardbank.shared import names
from hardbank.v1.question_pb2 import BANK_STANDING_PARTIAL, BANK_STANDING_TRIAL, Bank, BankStanding

LATEST = "latest"
RESULT_NAME = "accepted_questions_final"  # Every campaign's file has this name, so it tells no bank from another.
STANDINGS = names.short(BankStanding.items())

_VERSIONED = re.compile(r"(.+)@([0-9]{1,20}|latest)", re.DOTALL)
_WHY_NOT_WHOLE = {
    BANK_STANDING_PARTIAL: "It is partial: it comes from a campaign that had not finished, so it may lack questions.",
    BANK_STANDING_TRIAL: "It is a trial: it comes from a campaign that took only a bank's first questions.",
}


def split_reference(text: str) -> tuple[str, str] | None:
    """The name and the version of NAME@N or NAME@latest."""
    found = _VERSIONED.fullmatch(text)
    return (found[1], found[2]) if found else None


def is_whole(bank: Bank) -> bool:
    return bank.standing not in _WHY_NOT_WHOLE


def caveat(bank: Bank) -> str:
    """What whoever uses the bank should be told. Empty when it is whole."""
    return _WHY_NOT_WHOLE.get(bank.standing, "")


def label(bank: Bank) -> str:
    """Such as "val@2", "val@3 (partial)" or "val (trial)"."""
    numbered = f"{bank.name}@{bank.version}" if bank.version else bank.name
    return numbered if is_whole(bank) else f"{numbered} ({STANDINGS[bank.standing]})"
