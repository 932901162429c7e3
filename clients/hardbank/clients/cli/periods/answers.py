"""`hardbank answers`."""

from collections.abc import Callable
from enum import StrEnum
from typing import Annotated

import typer

from hardbank.clients.cli import options


class Only(StrEnum):
    LOST = "lost"
    GAINED = "gained"
    WRONG = "wrong"
    UNANSWERED = "unanswered"


def answers(
    common: options.Common,
    campaign: options.CampaignId,
    only: Annotated[Only | None, typer.Option(help="List only these questions. Default: all.")] = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="CAMPAIGN", help="Any other finished campaign. Default: that of `compare`.")
    ] = None,
) -> None:
    """List a campaign's answers by question, beside its baseline's."""
    with common.client() as client:
        found = list(client.evaluations.answers(campaign, only=only, baseline=baseline))
    columns: dict[str, str | Callable[[options.Document], object]]
    columns = {"Question": "question_id", "Key": "key", "Answer": lambda each: _answer(each, "")}
    if against := found and found[0]["baseline_campaign_id"]:
        columns |= {f"In {against}": lambda each: _answer(each, "baseline_"), "Change": "change"}
    columns["Wording"] = lambda each: _cut(each["question"], 80)
    empty = f"No question was {'answered wrongly' if only is Only.WRONG else only or 'asked'}."
    if only in (Only.LOST, Only.GAINED):
        empty += " One that was edited, or that either period did not answer, counts as neither lost nor gained."
    common.listing(found, columns, empty)


def _answer(record: options.Document, side: str) -> str:
    if record[f"{side}pick"] is None:
        return str(record[f"{side}outcome"] or "not asked").replace("_", " ")
    right, pick, text = (record[side + name] for name in ("right", "pick", "pick_text"))
    return f"{'right' if right else 'wrong'}: {pick}. {_cut(text, 24)}"


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 3] + "..."
