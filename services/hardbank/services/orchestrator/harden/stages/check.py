"""The stage that opens round 1: every question of the bank enters the campaign with a verdict."""

from functools import partial

from hardbank.services.orchestrator.campaign import lifecycle, sources
from hardbank.services.orchestrator.campaign.intake import Intake
from hardbank.services.orchestrator.campaign.work import Work
from hardbank.services.orchestrator.store import Event
from hardbank.shared import names
from hardbank.shared.memo import Memo
from hardbank.v1.verdict_pb2 import VERDICT_KIND_UNDECIDED, Entry

_ENTRIES_PER_CALL = 500


async def run(work: Work) -> Event:
    spec = work.campaign.harden
    intake = Intake(spec.settings, await sources.materials_by_video(work.peers, work.campaign.material_set_id))
    trees = Memo(partial(sources.node_ids, work.peers), size=1024)
    work.progress.total = work.campaign.input_bank.question_count
    entries: list[Entry] = []
    async for question in sources.bank_questions(work.peers, spec.bank_id):
        if intake.full:
            continue
        entries.append(entry := intake.take(question, work.progress.done))
        work.progress.done += 1
        cites = question.source_nodes and entry.material_id and entry.verdict.kind == VERDICT_KIND_UNDECIDED
        if cites and not set(question.source_nodes) <= await trees.get(entry.material_id):
            intake.note(
                "Questions with source nodes that do not resolve, found by search instead", question.question_id
            )
        if len(entries) == _ENTRIES_PER_CALL:
            await work.add_entries(entries)
            entries = []
    await work.add_entries(entries)
    work.note.say(
        f"Round 1 began: {names.counted(work.progress.done, 'question')} checked, {len(intake.to_ask):,} to ask.",
        gated=intake.gated,
    )
    return partial(lifecycle.checked, gated=intake.gated, warnings=intake.warnings())
