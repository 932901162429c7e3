"""The stage that opens a later round: MirrorGen repairs what was dropped, and then writes the rest of the deficit."""

from collections.abc import Mapping, Sequence
from functools import partial

import grpc

from hardbank.services.orchestrator.campaign import lifecycle, sources
from hardbank.services.orchestrator.campaign.entries import add_entries
from hardbank.services.orchestrator.campaign.intake import Intake
from hardbank.services.orchestrator.campaign.settings import axis_table
from hardbank.services.orchestrator.campaign.work import Work
from hardbank.services.orchestrator.harden import events, repair, reviews
from hardbank.services.orchestrator.harden.refill_plan import Briefs, RefillPlan
from hardbank.services.orchestrator.store import Event
from hardbank.shared import names
from hardbank.shared.domain.campaigns import can_write_new
from hardbank.shared.errors import CallFailedError
from hardbank.shared.rpc.status import from_rpc_error
from hardbank.v1.campaign_pb2 import Refill
from hardbank.v1.decision_pb2 import DECISION_KIND_LEARNING
from hardbank.v1.materials_pb2 import Material
from hardbank.v1.mirror_gen_pb2 import Brief, WriteQuestionsRequest
from hardbank.v1.question_pb2 import Question
from hardbank.v1.verdict_pb2 import ORIGIN_REPAIRED, VERDICT_KIND_NOT_GATED, Critique, Entry, QuestionDrafts

_DRAFTS_PER_MODEL_CALL = 3
_DRAFTS_PER_LOCAL_CALL = 1000


async def run(work: Work) -> Event:
    campaign, number = work.campaign, work.campaign.checkpoint.round
    entries = await sources.entries(work.peers, campaign, through_round=number - 1)
    bank = [question async for question in sources.bank_questions(work.peers, campaign.harden.bank_id)]
    materials = await sources.materials_by_video(work.peers, campaign.material_set_id)
    axes = axis_table(campaign.harden.settings)
    plan = RefillPlan(bank, entries, axes, from_passages=campaign.writes_from_passages)
    briefs = Briefs([entry for entry in entries if entry.verdict.kind != VERDICT_KIND_NOT_GATED], axes)
    refill = Refill(round=number, wanted=campaign.target_size - plan.kept - campaign.closing.shortfall)
    if campaign.writer.metered and briefs.tried:
        _note_learning(work, briefs)

    work.progress.total = refill.wanted
    repairs = await repair.write(work, entries, plan, refill)
    for draft, _, _ in repairs:
        briefs.count_in(draft)
    written = await _Refiller(work, plan, briefs, materials).write(refill) if can_write_new(campaign) else []
    if work.stopping.is_set():
        work.note.say(f"The refill for round {number} was stopped. What it wrote so far is stored.")
        return lifecycle.stop_if_asked
    refill.written = len(written)
    intake = Intake(campaign.harden.settings, materials)
    new: list[Entry] = []
    for draft, critique, record in (*repairs, *((*each, None) for each in written)):
        new.append(intake.take(draft, len(entries) + len(new), number, critique))
        if record is not None:
            new[-1].MergeFrom(Entry(origin=ORIGIN_REPAIRED, repair=record))
    await add_entries(work, new)
    await reviews.apply_decisions(work, new)
    work.note.say(
        f"The refill for round {number} wrote {len(new):,} of {names.counted(refill.wanted, 'question')}.",
        decline_reasons=dict(refill.decline_reasons),
        repaired=refill.repaired,
        unrepaired=dict(refill.unrepaired),
    )
    return partial(events.refilled, refill=refill)


def _note_learning(work: Work, briefs: Briefs) -> None:
    ranked = sorted(briefs.tried, key=lambda name: (-briefs.weight(name), name))
    with work.audit.decision("weigh_sub_patterns", DECISION_KIND_LEARNING, tried=briefs.tried) as note:
        record = ", ".join(f"{name or 'plain'} {briefs.survived[name]} of {briefs.tried[name]}" for name in ranked)
        weights = {name or "plain": round(briefs.weight(name), 3) for name in ranked}
        note.say(f"Sub-patterns are asked for in proportion to how many survived: {record}.", weights=weights)


class _Refiller:
    def __init__(self, work: Work, plan: RefillPlan, briefs: Briefs, materials: Mapping[str, Material]) -> None:
        self._work = work
        self._plan = plan
        self._briefs = briefs
        self._materials = materials
        self._by_model = work.campaign.writer.metered

    async def write(self, refill: Refill) -> list[tuple[Question, Critique]]:
        """What one video or passage cannot give is asked of the others, until none can."""
        wanted = refill.wanted - refill.repaired
        most = _DRAFTS_PER_MODEL_CALL if self._by_model else _DRAFTS_PER_LOCAL_CALL
        written: list[tuple[Question, Critique]] = []
        for video_id in self._plan.materials.keys() - self._materials.keys() - self._plan.passages.keys():
            self._plan.exhaust(video_id)
            refill.decline_reasons["its id means different videos under different task types"] += 1
        if not self._plan.materials and not refill.decline_reasons:
            refill.decline_reasons["the materials cover none of the gated videos"] = 0
        while not self._work.stopping.is_set() and (quotas := self._plan.quotas(wanted - len(written), most)):
            calls = [partial(self._ask, source, self._briefs_for(source, n)) for source, n in quotas.items()]
            for source, drafts in zip(quotas, await self._work.side_by_side(calls), strict=True):
                if drafts is None:
                    continue
                for draft, critique in zip(drafts.questions, drafts.critiques, strict=True):
                    self._plan.adopt(draft, keep_task_type=self._by_model)
                    written.append((draft, critique))
                # A model that declines one brief may well take the next.
                if len(drafts.questions) < (1 if self._by_model else quotas[source]):
                    self._plan.exhaust(source)
                    refill.decline_reasons[drafts.decline_reason] += 1
        return written

    def _briefs_for(self, source: str, count: int) -> list[Brief]:
        if not self._by_model:
            return [Brief()] * count
        material = self._materials.get(source)
        with_frames = self._work.campaign.writer.sees_frames and material is not None and material.has_video
        return [self._briefs.next(source, with_frames=with_frames, of_video=material is not None) for _ in range(count)]

    async def _ask(self, source: str, briefs: Sequence[Brief]) -> QuestionDrafts | None:
        work, passage = self._work, self._plan.passages.get(source, "")
        request = WriteQuestionsRequest(
            commission=sources.commission(work.campaign),
            video_id="" if passage else source,
            passage=passage,
            material_id=self._plan.materials[source],
            briefs=briefs,
            option_count=self._plan.option_count,
            earlier=self._plan.earlier[source],
        )
        try:
            while (drafts := (await work.peers.mirror_gen.WriteQuestions(request)).drafts).unfinished:
                if work.stopping.is_set():
                    return None
        except grpc.RpcError as error:
            if not (work.campaign.give_up and isinstance(from_rpc_error(error), CallFailedError)):
                raise
            drafts = QuestionDrafts(decline_reason="the writer's calls failed")
        work.progress.done += len(drafts.questions)
        return drafts
