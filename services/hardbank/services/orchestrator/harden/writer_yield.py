"""What came of the repairs and of the new questions, and what they cost."""

from collections.abc import Sequence

from hardbank.services.orchestrator.campaign import sources
from hardbank.services.orchestrator.campaign.work import Work
from hardbank.shared.calls.spending import total
from hardbank.shared.domain.campaigns import models_of
from hardbank.shared.domain.verdicts import is_confirmed
from hardbank.v1.findings_pb2 import BankFindings, WriterYield
from hardbank.v1.model_pb2 import Spend
from hardbank.v1.verdict_pb2 import CRITIQUE_RESULT_PASSED, ORIGIN_GENERATED, ORIGIN_REPAIRED, Entry
from hardbank.v1.verdict_store_pb2 import GetSpendRequest


async def measure(work: Work, entries: Sequence[Entry]) -> BankFindings:
    """The findings' two yields. The writer's calls for a mirror belong to a question, and those for a draft to none."""
    found = BankFindings()
    if repairs := [entry for entry in entries if entry.origin == ORIGIN_REPAIRED]:
        writing = (await sources.tally(work.peers, work.campaign)).spend["repairer"]
        found.repairs.CopyFrom(await _yield(work, repairs, writing))
    if new := [entry for entry in entries if entry.origin == ORIGIN_GENERATED]:
        writing = await _spent(work, [""], role="writer") if work.campaign.writer.metered else Spend()
        found.new_questions.CopyFrom(await _yield(work, new, writing))
    return found


async def _yield(work: Work, written: Sequence[Entry], writing: Spend) -> WriterYield:
    kept = [entry for entry in written if entry.verdict.kept]
    confirmed = sum(map(is_confirmed, kept))
    spent = total([writing, await _spent(work, [entry.question.question_id for entry in written])])
    return WriterYield(
        written=len(written),
        # A reviewer's edit takes the place of the critique.
        passed_critique=sum(bool(each.edits) or each.critique.result == CRITIQUE_RESULT_PASSED for each in written),
        survived=len(kept),
        confirmed=confirmed,
        unconfirmed=len(kept) - confirmed,
        calls=spent.calls,
        tokens=spent.input_tokens + spent.output_tokens,
        cost=spent.cost if all(model.priced for model in models_of(work.campaign) if model.metered) else None,
    )


async def _spent(work: Work, question_ids: Sequence[str], role: str = "") -> Spend:
    request = GetSpendRequest(campaign_id=work.campaign.campaign_id, question_ids=question_ids, role=role)
    return total(each.spend for each in (await work.peers.verdict_store.GetSpend(request)).questions)
