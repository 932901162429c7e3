"""Has MirrorGen repair dropped questions, and withdraws the repairs that no longer stand."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

import grpc

from hardbank.services.orchestrator.campaign import sources
from hardbank.services.orchestrator.campaign.work import Work
from hardbank.services.orchestrator.harden import repair_plan
from hardbank.services.orchestrator.harden.refill_plan import RefillPlan, as_judged
from hardbank.services.orchestrator.harden.repair_plan import Versions
from hardbank.shared import limits, names
from hardbank.shared.batching import chunks
from hardbank.shared.domain.identity import blind_id
from hardbank.shared.domain.questions import grading_error, key_text
from hardbank.shared.domain.repairs import REPAIRABLE, why_unrepairable
from hardbank.shared.domain.verdicts import decided
from hardbank.shared.errors import CallFailedError
from hardbank.shared.rpc.paging import pages
from hardbank.shared.rpc.status import from_rpc_error
from hardbank.shared.telemetry.context import Subject, about
from hardbank.v1 import verdict_pb2 as pb
from hardbank.v1.campaign_pb2 import Refill
from hardbank.v1.decision_pb2 import DECISION_KIND_GATE, Decision
from hardbank.v1.mirror_gen_pb2 import RepairQuestionRequest
from hardbank.v1.question_pb2 import Question
from hardbank.v1.verdict_pb2 import Attempt, Critique, Entry, QuestionDrafts, Repair
from hardbank.v1.verdict_store_pb2 import ListAttemptsRequest, ReviseEntriesRequest, Revision

_MORE_OPTIONS = 2
_REASONING_LENGTH = 1500
_REASONS_KEPT = 10  # A model words each refusal anew, and the campaign's record holds them all.


async def write(
    work: Work, entries: Sequence[Entry], plan: RefillPlan, refill: Refill
) -> list[tuple[Question, Critique, Repair]]:
    """Up to the refill's deficit. The same entries give the same requests, so none is paid for twice."""
    if not (settings := work.campaign.harden.settings).repair:
        return []
    queue, declined = repair_plan.to_repair(entries, settings.repair_tries), Counter[str]()
    written: list[tuple[Question, Critique, Repair]] = []
    while queue and (room := refill.wanted - len(written)) > 0 and not work.stopping.is_set():
        asked, queue = queue[:room], queue[room:]
        answers = await work.side_by_side([partial(_ask, work, each) for each in asked])
        for versions, drafts in zip(asked, answers, strict=True):
            if drafts is not None and drafts.questions:
                plan.adopt_repair(drafts.questions[0], versions.parent)
                written.append((drafts.questions[0], drafts.critiques[0], _record(versions)))
            elif drafts is not None:
                declined[f"not repaired, since {drafts.decline_reason}"] += 1
    spent = len(repair_plan.to_repair(entries, limits.MAX_QUESTIONS)) - len(written) - len(queue) - declined.total()
    if spent and not work.stopping.is_set():
        declined[f"still dropped after {names.counted(settings.repair_tries, 'repair')}"] = spent
    refill.repaired = len(written)
    refill.unrepaired.update(dict(declined.most_common(_REASONS_KEPT)))
    return written


def _record(versions: Versions) -> Repair:
    judged = as_judged(versions.parent)
    return Repair(
        number=len(versions.repairs) + 1,
        before=judged.wording,
        verdict=judged.verdict,
        reason=judged.reason,
        parent_hash=versions.parent.question_hash,
    )


async def _ask(work: Work, versions: Versions) -> QuestionDrafts | None:
    parent, settings = versions.parent, work.campaign.harden.settings
    if why := why_unrepairable(parent.question):
        return QuestionDrafts(decline_reason=why)
    count = len(parent.question.options)
    mirrors = [each.mirror for each in (parent.question, parent.verdict) if each.mirror.answer]
    request = RepairQuestionRequest(
        commission=sources.commission(work.campaign),
        question=parent.question,
        material_id=parent.material_id,
        max_options=max(count, min(count + _MORE_OPTIONS, settings.repair_max_options or limits.MAX_OPTIONS)),
        axis=parent.axis if parent.HasField("axis") else None,
        mirror_key=next((key_text(each) for each in mirrors if not grading_error(each)), ""),
    )
    for entry in versions.all:
        request.history.append(as_judged(entry))
        request.history[-1].reasoning = await _reasoning(work, entry)
    try:
        drafts: QuestionDrafts
        while (drafts := (await work.peers.mirror_gen.RepairQuestion(request)).drafts).unfinished:
            if work.stopping.is_set():
                return None
    except grpc.RpcError as error:
        if not (work.campaign.give_up and isinstance(from_rpc_error(error), CallFailedError)):
            raise
        drafts = QuestionDrafts(decline_reason="the writer's calls failed")
    work.progress.done += len(drafts.questions)
    return drafts


async def _reasoning(work: Work, entry: Entry) -> str:
    """What a solver said on its first try in the bank's order, where that try led to the verdict."""
    campaign, question, kind = work.campaign, entry.question, entry.verdict.kind
    if kind not in REPAIRABLE or kind == pb.VERDICT_KIND_FILTERED_SHORTCUT:
        return ""
    shown_as = blind_id(question) if kind == pb.VERDICT_KIND_FILTERED_BLIND else question.question_id
    pick = entry.verdict.pick or key_text(question)
    tries = await _attempts(work, campaign.campaign_id, shown_as)
    for solver in sources.solvers(campaign):
        for each in tries:
            is_first = each.solver_fingerprint == solver.info.fingerprint and each.number <= 2
            picked = each.HasField("choice") and question.options[each.choice : each.choice + 1] == [pick]
            if is_first and picked and each.view != "evidence":
                # A reused attempt's copy has no reply.
                paid = await _attempts(work, each.reused_from, shown_as) if each.reused_from else [each]
                return next((own.reply for own in paid if own.key == each.key), "")[-_REASONING_LENGTH:]
    return ""


async def _attempts(work: Work, campaign_id: str, question_id: str) -> list[Attempt]:
    request = ListAttemptsRequest(campaign_id=campaign_id, question_id=question_id)
    return [each async for page in pages(work.peers.verdict_store.ListAttempts, request) for each in page.attempts]


async def withdraw_outdated(work: Work) -> None:
    """Takes out of the bank the repairs whose parent is now kept, rejected or modified."""
    campaign_id, revisions = work.campaign.campaign_id, list[Revision]()
    if not work.campaign.harden.settings.repair:
        return
    for entry, reason in repair_plan.outdated(await sources.entries(work.peers, work.campaign)):
        trail: list[Decision] = []
        with (
            about(Subject(campaign_id, entry.round, entry.question.question_id)),
            work.audit.decision("withdraw_repair", DECISION_KIND_GATE, trail) as note,
        ):
            note.say(reason, verdict=names.VERDICTS[pb.VERDICT_KIND_INVALID])
        revisions.append(Revision(before=entry, after=entry, decisions=trail))
        revisions[-1].after.verdict.CopyFrom(decided(pb.VERDICT_KIND_INVALID, reason, entry.verdict))
    for chunk in chunks(revisions):
        await work.peers.verdict_store.ReviseEntries(ReviseEntriesRequest(campaign_id=campaign_id, revisions=chunk))
