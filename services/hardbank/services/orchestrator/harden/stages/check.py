"""The stage that opens round 1: every question of the bank enters the campaign with a verdict."""

from functools import partial

from hardbank.services.orchestrator.campaign import entries, sources
from hardbank.services.orchestrator.campaign.intake import Intake
from hardbank.services.orchestrator.campaign.work import Work
from hardbank.services.orchestrator.harden import events, reviews
from hardbank.services.orchestrator.store import Event
from hardbank.shared import names
from hardbank.shared.memo import Memo
from hardbank.v1.question_pb2 import Question
from hardbank.v1.verdict_pb2 import VERDICT_KIND_UNDECIDED, Entry


async def run(work: Work) -> Event:
    spec = work.campaign.harden
    intake = Intake(spec.settings, await sources.materials_by_video(work.peers, work.campaign.material_set_id))
    trees = Memo(partial(sources.node_ids, work.peers), size=1024)

    async def take(question: Question) -> Entry | None:
        if intake.full:
            return None
        entry = intake.take(question)
        cites = question.source_nodes and entry.material_id and entry.verdict.kind == VERDICT_KIND_UNDECIDED
        if cites and not set(question.source_nodes) <= await trees.get(entry.material_id):
            intake.note(
                "Questions with source nodes that do not resolve, found by search instead", question.question_id
            )
        return entry

    # People's decisions are applied before the gates, so that a rejected question costs no call.
    await entries.from_bank(work, take, partial(reviews.apply_decisions, work))
    work.note.say(
        f"Round 1 began: {names.counted(intake.taken, 'question')} checked, {len(intake.to_ask):,} to ask.",
        gated=intake.gated,
    )
    return partial(events.checked, gated=intake.gated, warnings=intake.warnings())
