"""How stored banks were made, step by step, and so why a question differs between two."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from hardbank.clients.banks.client import Client, Stubs
from hardbank.clients.banks.diffs import KINDS, Verdicts, question_of
from hardbank.shared.documents.campaigns import verdict_document
from hardbank.shared.errors import NotFoundError
from hardbank.v1 import verdict_store_pb2 as store
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.question_pb2 import Bank

_IDS_AT_ONCE = 500


class Step(NamedTuple):
    """A bank, and the campaign that made it. A correction, an edited file and a first upload have none."""

    bank: Bank
    campaign_id: str
    campaign: Campaign | None  # None also when it was deleted.


def get_bank(stubs: Stubs, reference: str) -> Bank:
    return stubs.verdict_store.GetBank(store.GetBankRequest(bank_id=reference)).bank


def find_campaign(client: Client, campaign_id: str) -> Campaign | None:
    """None when it was deleted. A bank outlives the campaign that published it."""
    with suppress(NotFoundError):
        return client.campaign(campaign_id) if campaign_id else None
    return None


def steps_to(client: Client, bank: Bank, campaign_id: str = "") -> list[Step]:
    """The bank, the one that it was made from, and so on. `campaign_id` names another campaign that ended with it."""
    steps: list[Step] = []
    while all(step.bank.bank_id != bank.bank_id for step in steps):
        campaign_id = campaign_id or ("" if bank.corrected_bank_id else bank.campaign_id)
        campaign = find_campaign(client, campaign_id)
        steps.append(Step(bank, campaign_id, campaign))
        if not (source := campaign.input_bank.bank_id if campaign else bank.corrected_bank_id or bank.parent_bank_id):
            break
        bank, campaign_id = get_bank(client.stubs, source), ""
    return steps


def reasons(client: Client, old: Sequence[Step], new: Sequence[Step], changes: Sequence[store.BankChange]) -> Verdicts:
    """Why each question changed, as a line of verdicts.jsonl.

    Only the steps that one version took and the other did not can say. Other campaigns' verdicts do not count.
    """
    kinds = {question_of(change).question_id: change.kind for change in changes}
    shared = {step.bank.bank_id for step in old} & {step.bank.bank_id for step in new}
    found: Verdicts = {}
    unknown: dict[str, Any] | None = None
    for steps, is_forward in ((new, True), (old, False)):
        for step in (each for each in steps if each.bank.bank_id not in shared):
            for line in _lines(client, step, [name for name in kinds if name not in found]):
                if explains(line, kinds[line["question_id"]], is_forward=is_forward):
                    found[line["question_id"]] = line
            unknown = unknown or _without_reasons(step)
    return dict.fromkeys(kinds, unknown) | found if unknown else found


def explains(line: dict[str, Any], kind: int, *, is_forward: bool) -> bool:
    """Whether a verdict accounts for this kind of change. `is_forward`: it was given on the way to the new version."""
    if kind == KINDS["edited"]:
        return bool(line.get("version", 1) > 1 or line["verdict"] == "corrected" or line.get("origin") == "repaired")
    if kind == KINDS["removed" if is_forward else "added"]:
        return not line["kept"]
    return is_forward and bool(line["kept"])


def _lines(client: Client, step: Step, question_ids: Sequence[str]) -> Iterator[dict[str, Any]]:
    wanted = set(question_ids)
    for each in step.bank.corrections if not step.campaign_id else ():
        if each.question_id in wanted:
            yield {
                "question_id": each.question_id,
                "verdict": "rejected" if each.rejected else "corrected",
                "reason": each.reason,
                "kept": not each.rejected,
                "review_id": each.review_id,
            }
    for start in range(0, len(question_ids) if step.campaign else 0, _IDS_AT_ONCE):
        request = store.ListEntriesRequest(
            campaign_id=step.campaign_id,
            question_ids=question_ids[start : start + _IDS_AT_ONCE],
            page_size=_IDS_AT_ONCE,
        )
        while True:
            page = client.stubs.verdict_store.ListEntries(request)
            yield from (verdict_document(entry) | {"campaign_id": step.campaign_id} for entry in page.entries)
            if not page.next_page_token:
                break
            request.page_token = page.next_page_token


def _without_reasons(step: Step) -> dict[str, Any] | None:
    """What to say of the changes that no verdict explains, if this step may have made them."""
    if step.campaign_id and step.campaign is None:
        return {"reason": f"The reasons went with campaign {step.campaign_id}, which was deleted."}
    if step.bank.parent_bank_id and not (step.campaign_id or step.bank.corrected_bank_id):
        return {"reason": "The bank's file was edited before it was uploaded."}
    return None
