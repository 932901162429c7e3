"""Prunes shortcuts from the kept questions, before a round is published."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from hardbank.services.orchestrator.campaign import sources
from hardbank.services.orchestrator.campaign.work import Work
from hardbank.services.orchestrator.harden.repair_plan import superseded
from hardbank.shared import names
from hardbank.shared.batching import chunks
from hardbank.shared.domain.shortcuts import DESCRIPTIONS
from hardbank.shared.domain.verdicts import PASSED_THE_GATES, decided
from hardbank.shared.telemetry.context import Subject, about
from hardbank.v1.decision_pb2 import DECISION_KIND_GATE, Decision
from hardbank.v1.findings_pb2 import Pruning
from hardbank.v1.verdict_pb2 import VERDICT_KIND_FILTERED_SHORTCUT, VERDICT_KIND_UNDECIDED, Entry, Verdict
from hardbank.v1.verdict_store_pb2 import ReviseEntriesRequest, Revision

if TYPE_CHECKING:
    from hardbank.shared.domain.pruning.selection import Cause

_ENTRIES_PER_CALL = 500


async def run(work: Work) -> Pruning | None:
    """Gives None when the campaign does not prune, or still has undecided questions.

    It always starts from all that the gates kept, those pruned before included. So it ends the same after a crash, and
    a refill or a review can make room for a question that was pruned.
    """
    if not work.campaign.harden.settings.prune_shortcuts:
        return None
    if any(cell.verdict == VERDICT_KIND_UNDECIDED for cell in (await sources.tally(work.peers, work.campaign)).cells):
        return None
    entries = [
        entry for kind in PASSED_THE_GATES for entry in await sources.entries(work.peers, work.campaign, verdict=kind)
    ]
    if work.campaign.harden.settings.repair:
        stay_out = superseded(await sources.entries(work.peers, work.campaign))
        entries = [entry for entry in entries if entry.question.question_id not in stay_out]
    entries.sort(key=lambda entry: entry.position)
    causes, result = await asyncio.to_thread(_choose, entries)
    for start in range(0, len(entries), _ENTRIES_PER_CALL):
        some = enumerate(entries[start : start + _ENTRIES_PER_CALL], start)
        revisions = [each for at, entry in some if (each := _revision(work, entry, causes.get(at), result))]
        for chunk in chunks(revisions):
            request = ReviseEntriesRequest(campaign_id=work.campaign.campaign_id, revisions=chunk)
            await work.peers.verdict_store.ReviseEntries(request)
    return result


def _choose(entries: Sequence[Entry]) -> tuple[Mapping[int, "Cause"], Pruning]:
    from hardbank.shared.domain.pruning.selection import prune  # SciPy takes long to load, and most runs never prune.

    return prune([entry.question for entry in entries])


def _revision(work: Work, entry: Entry, cause: "Cause | None", result: Pruning) -> Revision | None:
    verdict = unpruned = entry.verdict.unpruned if entry.verdict.HasField("unpruned") else entry.verdict
    if cause:
        verdict = _pruned(unpruned, cause)
    if verdict == entry.verdict:
        return None
    trail: list[Decision] = []
    with (
        about(Subject(work.campaign.campaign_id, entry.round, entry.question.question_id)),
        work.audit.decision("prune_shortcuts", DECISION_KIND_GATE, trail, questions=result.questions) as note,
    ):
        note.say(
            "The kept questions have changed, and it need no longer be pruned.", verdict=names.VERDICTS[verdict.kind]
        )
        if cause:
            lead = next(each.lead_before for each in result.rules if each.name == cause.rule)
            note.say(verdict.reason, rule=cause.rule, lead_before=round(lead, 4))
    revision = Revision(before=entry, after=entry, decisions=trail)
    revision.after.verdict.CopyFrom(verdict)
    return revision


def _pruned(kept: Verdict, cause: "Cause") -> Verdict:
    effect = "misses it, and misses so many that its pick can be ruled out" if cause.reverse else "gets it right"
    reason = f"It was pruned against the shortcut {cause.rule}: {DESCRIPTIONS[cause.rule]} {effect}."
    verdict = decided(VERDICT_KIND_FILTERED_SHORTCUT, reason, kept)
    verdict.unpruned.CopyFrom(kept)
    return verdict
