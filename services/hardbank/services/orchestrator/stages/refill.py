"""The stage that opens a later round: MirrorGen writes the deficit."""

import asyncio
from functools import partial

from hardbank.services.orchestrator import lifecycle, sources
from hardbank.services.orchestrator.intake import Intake
from hardbank.services.orchestrator.refill_plan import RefillPlan
from hardbank.services.orchestrator.settings import axis_table
from hardbank.services.orchestrator.stages.work import Work
from hardbank.services.orchestrator.store import Event
from hardbank.shared import names
from hardbank.shared.rpc.paging import pages
from hardbank.shared.telemetry.context import outgoing
from hardbank.v1.campaign_pb2 import Refill
from hardbank.v1.mirror_gen_pb2 import WriteQuestionsRequest
from hardbank.v1.question_pb2 import Question
from hardbank.v1.verdict_pb2 import QuestionDrafts
from hardbank.v1.verdict_store_pb2 import ListEntriesRequest


async def run(work: Work) -> Event:
    campaign, number = work.campaign, work.campaign.checkpoint.round
    request = ListEntriesRequest(campaign_id=campaign.campaign_id, through_round=number - 1)
    entries = [entry async for page in pages(work.peers.verdict_store.ListEntries, request) for entry in page.entries]
    bank = [question async for question in sources.bank_questions(work.peers, campaign.harden.bank_id)]
    plan = RefillPlan(bank, entries, axis_table(campaign.harden.settings))
    intake = Intake(campaign.harden.settings, dict(plan.materials))
    refill = Refill(round=number, wanted=campaign.target_size - plan.kept)

    written = await _write_deficit(work, plan, refill)
    if written is None:
        work.note.say(f"The refill for round {number} was stopped. What it wrote so far is stored.")
        return lifecycle.stop_if_asked
    refill.written = len(written)
    await work.add_entries(
        [intake.take(draft, position, number) for position, draft in enumerate(written, len(entries))]
    )
    work.note.say(
        f"The refill for round {number} wrote {refill.written:,} of {names.counted(refill.wanted, 'question')}.",
        decline_reasons=dict(refill.decline_reasons),
    )
    return partial(lifecycle.refilled, refill=refill)


async def _write_deficit(work: Work, plan: RefillPlan, refill: Refill) -> list[Question] | None:
    """What one video cannot give is asked of the others, until none can. None when it was stopped."""
    work.progress.total = refill.wanted
    slots = asyncio.Semaphore(work.campaign.limits.concurrency)
    written: list[Question] = []
    if not plan.materials:
        refill.decline_reasons["the materials cover none of the gated videos"] = 0
    while quotas := plan.quotas(refill.wanted - len(written)):
        async with asyncio.TaskGroup() as group:
            calls = {video: group.create_task(_write(work, plan, slots, video, n)) for video, n in quotas.items()}
        for video_id, call in calls.items():
            if (drafts := call.result()) is None:
                return None
            for draft in drafts.questions:
                plan.adopt(draft)
                written.append(draft)
            if len(drafts.questions) < quotas[video_id]:
                plan.exhaust(video_id)
                refill.decline_reasons[drafts.decline_reason] += 1
    return written


async def _write(
    work: Work, plan: RefillPlan, slots: asyncio.Semaphore, video_id: str, count: int
) -> QuestionDrafts | None:
    async with slots:
        if work.stopping.is_set():
            return None
        request = WriteQuestionsRequest(
            commission=sources.commission(work.campaign),
            video_id=video_id,
            material_id=plan.materials[video_id],
            count=count,
            option_count=plan.option_count,
            earlier=plan.earlier[video_id],
        )
        drafts = (await work.peers.mirror_gen.WriteQuestions(request, metadata=outgoing())).drafts
    work.progress.done += len(drafts.questions)
    return drafts
