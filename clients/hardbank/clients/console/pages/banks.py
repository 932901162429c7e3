"""The stored banks, one version's questions and problems, and what changed between two."""

from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query
from starlette.responses import Response

from hardbank.clients.banks.checks import check_bank
from hardbank.clients.banks.diffs import KINDS, edited_fields, question_of
from hardbank.clients.console.web.links import Pager
from hardbank.clients.console.web.request_context import Get
from hardbank.clients.formats.banks.reader import Reading
from hardbank.clients.sdk import Client
from hardbank.v1 import verdict_store_pb2 as store
from hardbank.v1.question_pb2 import Bank, Question
from hardbank.v1.verdict_pb2 import Entry

router = APIRouter()


@router.get("/banks")
def listing(context: Get) -> Response:
    pager = Pager(context.request)
    banks = pager.fetch(context.services.stubs.verdict_store.ListBanks, store.ListBanksRequest()).banks
    return context.page("banks.html", banks=banks, pager=pager)


@router.get("/banks/{bank_id}")
def version(context: Get, bank_id: str) -> Response:
    bank, pager = _bank(context.services, bank_id), Pager(context.request)
    found = pager.fetch(
        context.services.stubs.verdict_store.ListQuestions, store.ListQuestionsRequest(bank_id=bank_id)
    ).questions
    return context.page(
        "bank.html", bank=bank, versions=_versions(context.services, bank), questions=found, pager=pager
    )


@router.get("/banks/{bank_id}/check")
def check(context: Get, bank_id: str) -> Response:
    bank = _bank(context.services, bank_id)
    questions = list(context.services.questions(bank.bank_id))
    found = check_bank(Reading(Path(), questions, files=[bank.name] * len(questions))).document()
    return context.page("bank_check.html", bank=bank, versions=_versions(context.services, bank), found=found)


@router.get("/banks/{bank_id}/diff")
def diff(
    context: Get,
    bank_id: str,
    old_id: Annotated[str, Query(alias="from")] = "",
    kind: Literal["removed", "added", "edited"] | None = None,
) -> Response:
    services = context.services
    bank = _bank(services, bank_id)
    versions = _versions(services, bank)
    old_id = old_id or next((each.bank_id for each in versions if each.version < bank.version), "")
    if not old_id:
        return context.page("diff.html", bank=bank, versions=versions, old=None)
    old, pager = _bank(services, old_id), Pager(context.request)
    asked = store.ListBankChangesRequest(old_bank_id=old_id, new_bank_id=bank_id)
    if kind:
        asked.kind = KINDS[kind]
    found = pager.fetch(services.stubs.verdict_store.ListBankChanges, asked)
    shown = [_described(change) for change in found.changes]
    return context.page(
        "diff.html",
        bank=bank,
        versions=versions,
        old=old,
        found=found,
        kind=kind,
        shown=shown,
        pager=pager,
        judged=_judged(services, [old, bank], [question.question_id for _, question, _ in shown]),
    )


def _described(change: store.BankChange) -> tuple[str, Question, dict[str, Any]]:
    """Its kind, its question as it last stood, and the fields that were edited."""
    kind = next(name for name, each in KINDS.items() if each == change.kind)
    fields = edited_fields(change.before, change.after) if kind == "edited" else {}
    return kind, question_of(change), fields


def _bank(services: Client, bank_id: str) -> Bank:
    return services.stubs.verdict_store.GetBank(store.GetBankRequest(bank_id=bank_id)).bank


def _versions(services: Client, bank: Bank) -> list[Bank]:
    return list(services.stubs.verdict_store.ListBanks(store.ListBanksRequest(name=bank.name)).banks)


def _judged(services: Client, banks: list[Bank], question_ids: list[str]) -> dict[str, tuple[str, Entry]]:
    """Each question's entry, and its campaign, among the campaigns that made the banks. The later bank's wins."""
    judged = {}
    for campaign_id in dict.fromkeys(bank.campaign_id for bank in banks if bank.campaign_id and question_ids):
        asked = store.ListEntriesRequest(campaign_id=campaign_id, question_ids=question_ids)
        for entry in services.stubs.verdict_store.ListEntries(asked).entries:
            judged[entry.question.question_id] = (campaign_id, entry)
    return judged
