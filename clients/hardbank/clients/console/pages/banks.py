"""The stored banks, one version's questions and problems, and what changed between two."""

from collections.abc import Iterable
from itertools import islice
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query
from starlette.responses import Response

from hardbank.clients.banks import history, versions
from hardbank.clients.banks.checks import check_bank
from hardbank.clients.banks.diffs import KINDS, edited_fields, question_of
from hardbank.clients.console.pages.corrections import pending_in_bank
from hardbank.clients.console.web.links import Pager
from hardbank.clients.console.web.request_context import Get, RequestContext
from hardbank.clients.formats.export import unscorable
from hardbank.clients.formats.export.videos import not_shown
from hardbank.clients.sdk import Client
from hardbank.shared.domain import lineage
from hardbank.v1 import verdict_store_pb2 as store
from hardbank.v1.question_pb2 import Bank, Question

router = APIRouter()

_OFFERED = 100


@router.get("/banks")
def listing(context: Get) -> Response:
    services, pager = context.services, Pager(context.request)
    banks = pager.fetch(services.stubs.verdict_store.ListBanks, store.ListBanksRequest()).banks
    return context.page("banks.html", banks=banks, deleted=_deleted(services, banks), pager=pager)


@router.get("/banks/{bank_id}")
def version(context: Get, bank_id: str) -> Response:
    services, pager = context.services, Pager(context.request)
    bank = history.get_bank(services.stubs, bank_id)
    asked = store.ListQuestionsRequest(bank_id=bank.bank_id)
    found = pager.fetch(services.stubs.verdict_store.ListQuestions, asked).questions
    pending = pending_in_bank(context, bank.bank_id) if bank.version and lineage.is_whole(bank) else None
    return _page(context, "bank.html", bank, questions=found, pending=pending, pager=pager)


@router.get("/banks/{bank_id}/check")
def check(context: Get, bank_id: str) -> Response:
    bank = history.get_bank(context.services.stubs, bank_id)
    found = check_bank(versions.stored_reading(context.services, bank.bank_id)).document()
    return _page(context, "bank_check.html", bank, found=found)


@router.get("/banks/{bank_id}/calibration")
def calibration(context: Get, bank_id: str) -> Response:
    """The calibration that stands for the bank, which outlives its campaign."""
    services = context.services
    bank = history.get_bank(services.stubs, bank_id)
    found = services.stubs.verdict_store.GetCalibration(store.GetCalibrationRequest(bank_id=bank.bank_id)).calibration
    campaign = history.find_campaign(services, found.campaign_id)
    return _page(context, "bank_calibration.html", bank, calibration=found, campaign=campaign)


@router.get("/banks/{bank_id}/dataset")
def dataset(context: Get, bank_id: str) -> Response:
    """Says which questions a dataset would leave out, and what its tasks cannot show, before it is downloaded."""
    bank = history.get_bank(context.services.stubs, bank_id)
    version = versions.from_store(context.services, bank.bank_id)
    return _page(
        context,
        "bank_dataset.html",
        bank,
        left_out=unscorable(version.questions),
        not_shown=not_shown(version.questions),
        videos=len({question.video_id for question in version.questions} - {""}),
        has_materials=bool(version.material_set_id),
    )


@router.get("/banks/{bank_id}/diff")
def diff(
    context: Get,
    bank_id: str,
    old_id: Annotated[str, Query(alias="from")] = "",
    kind: Literal["removed", "added", "edited"] | None = None,
) -> Response:
    services = context.services
    bank = history.get_bank(services.stubs, bank_id)
    steps = history.steps_to(services, bank)
    earlier = (each.bank_id for each in _versions(services, bank) if each.version < bank.version)
    old_id = old_id or bank.parent_bank_id or (steps[1].bank.bank_id if steps[1:] else next(earlier, ""))
    if not old_id:
        return _page(context, "diff.html", bank, old=None)
    old, pager = history.get_bank(services.stubs, old_id), Pager(context.request)
    asked = store.ListBankChangesRequest(old_bank_id=old.bank_id, new_bank_id=bank.bank_id)
    if kind:
        asked.kind = KINDS[kind]
    found = pager.fetch(services.stubs.verdict_store.ListBankChanges, asked)
    reasons = history.reasons(services, history.steps_to(services, old), steps, found.changes)
    shown = [_described(change) for change in found.changes]
    return _page(context, "diff.html", bank, old=old, found=found, kind=kind, shown=shown, pager=pager, reasons=reasons)


def stored_choices(services: Client) -> list[str]:
    """What a form offers in place of a file."""
    banks = list(islice(services.banks(), _OFFERED))
    latest = dict.fromkeys(f"{bank.name}@{lineage.LATEST}" for bank in banks if lineage.is_whole(bank))
    return [*latest, *(f"{bank.name}@{bank.version}" for bank in banks)]


def _page(context: RequestContext, template: str, bank: Bank, **values: object) -> Response:
    services = context.services
    return context.page(
        template, bank=bank, versions=_versions(services, bank), deleted=_deleted(services, [bank]), **values
    )


def _described(change: store.BankChange) -> tuple[str, Question, dict[str, Any]]:
    """Its kind, its question as it last stood, and the fields that were edited."""
    kind = next(name for name, each in KINDS.items() if each == change.kind)
    fields = edited_fields(change.before, change.after) if kind == "edited" else {}
    return kind, question_of(change), fields


def _versions(services: Client, bank: Bank) -> list[Bank]:
    return list(services.banks(name=bank.name))


def _deleted(services: Client, banks: Iterable[Bank]) -> set[str]:
    """Those of the banks' campaigns that no longer exist."""
    named = {bank.campaign_id for bank in banks} - {""}
    return {campaign_id for campaign_id in named if history.find_campaign(services, campaign_id) is None}
