"""The stored banks, one version's questions, and what changed between two."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query
from starlette.responses import Response

from hardbank.clients.banks import diffs
from hardbank.clients.console.paging import PAGE_SIZE, Pager
from hardbank.clients.console.services import Services
from hardbank.clients.console.visits import Looking
from hardbank.v1 import verdict_store_pb2 as store
from hardbank.v1.question_pb2 import Bank
from hardbank.v1.verdict_pb2 import Entry

router = APIRouter()

_KINDS = ("removed", "added", "edited")
# Banks never change, so the last diff serves all its pages. Whoever asks has just been allowed to read both.
_last_diff: dict[tuple[str, str], dict[str, Any]] = {}


@router.get("/banks")
def listing(visit: Looking) -> Response:
    pager = Pager(visit.request)
    with visit.services.calls() as stubs:
        banks = pager.fetch(stubs.verdict_store.ListBanks, store.ListBanksRequest()).banks
    return visit.page("banks.html", banks=banks, pager=pager)


@router.get("/banks/{bank_id}")
def version(visit: Looking, bank_id: str) -> Response:
    bank, pager = _bank(visit.services, bank_id), Pager(visit.request)
    with visit.services.calls() as stubs:
        found = pager.fetch(stubs.verdict_store.ListQuestions, store.ListQuestionsRequest(bank_id=bank_id)).questions
    return visit.page("bank.html", bank=bank, versions=_versions(visit.services, bank), questions=found, pager=pager)


@router.get("/banks/{bank_id}/diff")
def diff(
    visit: Looking,
    bank_id: str,
    old_id: Annotated[str, Query(alias="from")] = "",
    kind: Literal["removed", "added", "edited"] | None = None,
    start: Annotated[int, Query(ge=0)] = 0,
) -> Response:
    services = visit.services
    bank = _bank(services, bank_id)
    versions = _versions(services, bank)
    old_id = old_id or next((each.bank_id for each in versions if each.version < bank.version), "")
    if not old_id:
        return visit.page("diff.html", bank=bank, versions=versions, old=None)
    old = _bank(services, old_id)
    if (changes := _last_diff.get((old_id, bank_id))) is None:
        changes = diffs.diff(list(services.questions(old_id)), list(services.questions(bank_id)), {})
        _last_diff.clear()
        _last_diff[old_id, bank_id] = changes
    showing: str = kind or next((each for each in _KINDS if changes[each]), _KINDS[0])
    shown = changes[showing][start : start + PAGE_SIZE]
    return visit.page(
        "diff.html",
        bank=bank,
        versions=versions,
        old=old,
        changes=changes,
        kind=showing,
        shown=shown,
        start=start,
        size=PAGE_SIZE,
        judged=_judged(services, [old, bank], [change["question_id"] for change in shown]),
    )


def _bank(services: Services, bank_id: str) -> Bank:
    with services.calls() as stubs:
        return stubs.verdict_store.GetBank(store.GetBankRequest(bank_id=bank_id)).bank


def _versions(services: Services, bank: Bank) -> list[Bank]:
    with services.calls() as stubs:
        return list(stubs.verdict_store.ListBanks(store.ListBanksRequest(name=bank.name)).banks)


def _judged(services: Services, banks: list[Bank], question_ids: list[str]) -> dict[str, tuple[str, Entry]]:
    """Each question's entry, and its campaign, among the campaigns that made the banks. The later bank's wins."""
    judged = {}
    with services.calls() as stubs:
        for campaign_id in dict.fromkeys(bank.campaign_id for bank in banks if bank.campaign_id and question_ids):
            asked = store.ListEntriesRequest(campaign_id=campaign_id, question_ids=question_ids)
            for entry in stubs.verdict_store.ListEntries(asked).entries:
                judged[entry.question.question_id] = (campaign_id, entry)
    return judged
