"""Enters questions in a campaign, each with its first verdict and the span that explains it."""

from collections.abc import Awaitable, Callable, Sequence

from hardbank.services.orchestrator.campaign import sources
from hardbank.services.orchestrator.campaign.work import Work
from hardbank.shared import names
from hardbank.shared.batching import chunks
from hardbank.shared.domain.identity import question_hash
from hardbank.shared.telemetry.context import Subject, about
from hardbank.v1.decision_pb2 import (
    DECISION_KIND_CRITIQUE,
    DECISION_KIND_GATE,
    DECISION_KIND_ROUTE,
    DECISION_STATUS_HUMAN_REVIEW,
    Decision,
)
from hardbank.v1.question_pb2 import Question
from hardbank.v1.verdict_pb2 import ORIGIN_GENERATED, VERDICT_KIND_PENDING_REVIEW, VERDICT_KIND_UNDECIDED, Entry
from hardbank.v1.verdict_store_pb2 import AddEntriesRequest

_PER_CALL = 500


async def from_bank(
    work: Work,
    take: Callable[[Question], Awaitable[Entry | None]],
    on_added: Callable[[list[Entry]], Awaitable[object]] | None = None,
) -> None:
    """Enters the questions of the input bank that `take` makes an entry of."""
    work.progress.total = work.campaign.input_bank.question_count
    entries: list[Entry] = []
    async for question in sources.bank_questions(work.peers, work.campaign.input_bank.bank_id):
        if entry := await take(question):
            entry.position = work.progress.done
            entries.append(entry)
        work.progress.done += 1
        if len(entries) == _PER_CALL or work.progress.done == work.progress.total:
            await add_entries(work, entries)
            if on_added:
                await on_added(entries)
            entries = []


async def add_entries(work: Work, entries: Sequence[Entry]) -> None:
    for chunk in chunks(entries, _PER_CALL):
        trail: list[Decision] = []
        for entry in chunk:
            entry.question_hash = question_hash(entry)
            _explain(work, entry, trail)
        request = AddEntriesRequest(campaign_id=work.campaign.campaign_id, entries=chunk, decisions=trail)
        await work.peers.verdict_store.AddEntries(request)


def _explain(work: Work, entry: Entry, trail: list[Decision]) -> None:
    question, verdict = entry.question, entry.verdict
    goes_on = verdict.kind == VERDICT_KIND_UNDECIDED
    if entry.HasField("critique"):
        _explain_critique(work, entry, trail)
    kind = DECISION_KIND_ROUTE if goes_on else DECISION_KIND_GATE
    with (
        about(Subject(work.campaign.campaign_id, entry.round, question.question_id)),
        work.audit.decision("check", kind, trail, task_type=question.task_type) as note,
    ):
        if not goes_on:
            note.say(verdict.reason, verdict=names.VERDICTS[verdict.kind])
        elif entry.HasField("repair"):
            note.say(
                f"The {question.written_by} writer made it as repair {entry.repair.number} of "
                f"{question.repaired_from}. It passed the check."
            )
        elif entry.origin == ORIGIN_GENERATED:
            cited = " and ".join(f"{part.start:g} s" for part in question.evidence)
            source = f"the material at {cited}" if question.video_id else "its passage"
            note.say(f"The {question.written_by} writer wrote it from {source}. It passed the check.")
        else:
            note.say(f"It is row {question.row} of the bank. It passed the check.", axis=entry.axis.name)


def _explain_critique(work: Work, entry: Entry, trail: list[Decision]) -> None:
    """MirrorGen's own spans come before the question has an id, so they are filed under the round."""
    critique = entry.critique
    with (
        about(Subject(work.campaign.campaign_id, entry.round, entry.question.question_id)),
        work.audit.decision("take_draft", DECISION_KIND_CRITIQUE, trail) as note,
    ):
        scores = {f"{each.module} by {each.checked_by}": each.score for each in critique.modules}
        note.say(f"Draft {critique.tries} scored {critique.score:.2f} in its critique.", scores=scores)
        if entry.verdict.kind == VERDICT_KIND_PENDING_REVIEW:
            note.status = DECISION_STATUS_HUMAN_REVIEW
