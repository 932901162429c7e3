"""How a stored bank is named, and which banks count as whole versions."""

import re

from hardbank.shared import names
from hardbank.v1.campaign_pb2 import CAMPAIGN_STATE_COMPLETED, Campaign
from hardbank.v1.question_pb2 import BANK_STANDING_PARTIAL, BANK_STANDING_TRIAL, Bank, BankStanding

LATEST = "latest"
RESULT_NAME = "accepted_questions_final"  # Every campaign's file has this name, so it tells no bank from another.
STANDINGS = names.short(BankStanding.items())

_VERSIONED = re.compile(r"(.+)@([0-9]{1,20}|latest)", re.DOTALL)
WHY_NOT_WHOLE = {
    "partial": "It is partial: it comes from a campaign that had not finished, so it may lack questions.",
    "trial": "It is a trial: it comes from a campaign that took only a bank's first questions.",
}


def split_reference(text: str) -> tuple[str, str] | None:
    """The name and the version of NAME@N or NAME@latest."""
    found = _VERSIONED.fullmatch(text)
    return (found[1], found[2]) if found else None


def is_whole(bank: Bank) -> bool:
    return bank.standing not in (BANK_STANDING_PARTIAL, BANK_STANDING_TRIAL)


def caveat(bank: Bank) -> str:
    """What whoever uses the bank should be told. Empty when it is whole."""
    return WHY_NOT_WHOLE.get(STANDINGS.get(bank.standing, ""), "")


def result_standing(campaign: Campaign) -> str:
    """Whether what the campaign has kept so far is "whole", "partial" or a "trial"."""
    if campaign.harden.settings.HasField("limit") or campaign.input_bank.standing == BANK_STANDING_TRIAL:
        return "trial"
    return "whole" if campaign.state == CAMPAIGN_STATE_COMPLETED and is_whole(campaign.output_bank) else "partial"


def label(bank: Bank) -> str:
    """Such as "val@2", "val@3 (partial)" or "val (trial)"."""
    numbered = f"{bank.name}@{bank.version}" if bank.version else bank.name
    return numbered if is_whole(bank) else f"{numbered} ({STANDINGS[bank.standing]})"
