"""The calibrated preset: the whole panel's answers decide which questions go on to the other gates."""

import asyncio
import uuid
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from hardbank.services.orchestrator.calibrate import panel
from hardbank.services.orchestrator.calibrate.panel import Calibrated
from hardbank.services.orchestrator.campaign import lifecycle, picks, sources
from hardbank.services.orchestrator.campaign.work import Work
from hardbank.services.orchestrator.harden import events
from hardbank.services.orchestrator.store import Event
from hardbank.shared import names
from hardbank.shared.domain.campaigns import LEAST_TO_FIND_BAD_KEYS, answers_needed
from hardbank.shared.domain.questions import key_index
from hardbank.shared.domain.verdicts import KEPT, decided
from hardbank.shared.telemetry.context import Subject, about
from hardbank.v1 import verdict_pb2 as pb
from hardbank.v1.calibration_pb2 import Calibration
from hardbank.v1.campaign_pb2 import Cut, HardenSettings
from hardbank.v1.decision_pb2 import DECISION_KIND_GATE, Decision
from hardbank.v1.findings_pb2 import Rate
from hardbank.v1.verdict_pb2 import Entry, PanelFinding, Verdict
from hardbank.v1.verdict_store_pb2 import RecordRequest

if TYPE_CHECKING:
    from hardbank.shared.calibration.selection import Selection

_RULINGS_PER_CALL = 200


async def run(work: Work) -> Event:
    """Calibrates the gated input, and gives each of its open questions the panel's finding.

    Questions that people have rejected take part too, so that running a bank again holds the same ones.
    """
    everything = await sources.entries(work.peers, work.campaign, round=1)
    gated = [entry for entry in everything if entry.verdict.kind != pb.VERDICT_KIND_NOT_GATED]
    if (found := await panel.calibrate(work, gated)) is None:
        return lifecycle.stop_if_asked
    selection = await asyncio.to_thread(_select, found, work.campaign.harden.settings)
    kept, held, unjudged = set(selection.kept), set(selection.held), set(selection.unjudged)
    edited = {entry.question.question_id for entry in found.entries if entry.edits}
    doubted = held - edited  # A person gave an edited question its key, in an earlier campaign.
    verdicts, shares = [], [0.0]
    for item, entry in zip(found.items, found.entries, strict=True):
        name, summary = item.question_id, _score(item.right, item.answered)
        reason = _sentence(selection.reasons[name])
        if name in kept or name in held:
            shares.append(item.right / item.answered)
            finding = PanelFinding(summary=summary, doubt=reason if name in doubted else "")
            if finding.doubt or item.answered >= LEAST_TO_FIND_BAD_KEYS:
                finding.suspicion = item.suspicion
            verdict = _goes_on(finding)
        else:
            verdict = decided(
                pb.VERDICT_KIND_UNANSWERED if name in unjudged else pb.VERDICT_KIND_FILTERED_TOO_EASY, reason
            )
        verdicts.append((entry, _graded(verdict, item.right, item.answered)))
    await _record(work, verdicts)
    made = Cut(description=selection.cut, predicted=selection.predicted, most_right=max(shares), suspects=len(doubted))
    return partial(events.cut, made=made, warnings=[*found.calibration.warnings, *selection.warnings])


async def judge_new(work: Work) -> bool:
    """Gives the panel's finding to the open questions that came after the cut. False when it was stopped."""
    undecided = await sources.entries(work.peers, work.campaign, verdict=pb.VERDICT_KIND_UNDECIDED)
    if not (new := [entry for entry in undecided if not entry.verdict.HasField("panel")]):
        return True
    if (picked := await picks.collect(work, sources.solvers(work.campaign), new)) is None:
        return False
    ranked = (await panel.summary(work.peers, work.campaign) or Calibration()).models
    needed = answers_needed(sum(bool(each.accuracy.count) for each in ranked) or len(picked))
    judge = partial(_by_the_cut, needed=needed, most_right=work.campaign.cut.most_right)
    await _record(work, ((entry, judge(entry, its)) for entry, *its in zip(new, *picked, strict=True)))
    return True


def _by_the_cut(entry: Entry, picked: Sequence[int], *, needed: int, most_right: float) -> Verdict:
    """The verdict on a question that was written, edited or reinstated after the calibration."""
    votes = Counter(pick for pick in picked if pick != picks.NO_PICK)
    key = key_index(entry.question) or 0
    answered, right = votes.total(), votes[key]
    if answered < needed:
        return decided(pb.VERDICT_KIND_UNANSWERED, f"Only {answered} of {len(picked)} models answered it.")
    finding = PanelFinding(summary=_score(right, answered))
    if right / answered > most_right:
        return _graded(decided(pb.VERDICT_KIND_FILTERED_TOO_EASY, finding.summary), right, answered)
    if answered >= LEAST_TO_FIND_BAD_KEYS and right < answered:
        rival, count = next(each for each in votes.most_common() if each[0] != key)
        finding.suspicion = count / answered
        if 2 * count > answered and not entry.review_ids:  # Else a person has already looked at this key.
            finding.doubt = f'{count} of {answered} models agree on "{entry.question.options[rival]}", against the key.'
    return _graded(_goes_on(finding), right, answered)


async def predict(work: Work, entries: Sequence[Entry]) -> Rate | None:
    """What a new model will score on the input questions that are kept now."""
    from hardbank.shared.calibration.selection import predict

    if (found := await panel.load(work.peers, work.campaign, entries)) is None:
        return None
    kept = {entry.question.question_id for entry in entries if entry.verdict.kind in KEPT and not entry.edits}
    selection = await asyncio.to_thread(_select, found, work.campaign.harden.settings)
    return await asyncio.to_thread(predict, found.answers, selection, kept)


def _select(found: Calibrated, settings: HardenSettings) -> "Selection":
    from hardbank.shared.calibration.selection import select

    target = settings.target_accuracy if settings.HasField("target_accuracy") else None
    return select(found.answers, found.items, review_share=settings.review_share, target_accuracy=target)


def _score(right: int, answered: int) -> str:
    return f"{right:,} of {names.counted(answered, 'model')} picked the key."


def _sentence(text: str) -> str:
    return text[:1].upper() + text[1:].removesuffix(".") + "."


def _goes_on(finding: PanelFinding) -> Verdict:
    return decided(
        pb.VERDICT_KIND_UNDECIDED, f"{finding.summary} It goes on to the other gates.", Verdict(panel=finding)
    )


def _graded(verdict: Verdict, right: int, answered: int) -> Verdict:
    if verdict.kind != pb.VERDICT_KIND_UNANSWERED:
        verdict.grade = pb.GRADE_RIGHT if 2 * right > answered else pb.GRADE_WRONG
    return verdict


async def _record(work: Work, verdicts: Iterable[tuple[Entry, Verdict]]) -> None:
    """Stores the verdicts of the entries that have no finding yet. One that goes on gets its span at the gates."""
    campaign_id, request = work.campaign.campaign_id, RecordRequest()
    for entry, verdict in verdicts:
        if entry.verdict.kind != pb.VERDICT_KIND_UNDECIDED or entry.verdict.HasField("panel"):
            continue
        question_id = entry.question.question_id
        request.rulings.add(
            record_id=uuid.uuid4().hex, campaign_id=campaign_id, question_id=question_id, verdict=verdict
        )
        if verdict.kind != pb.VERDICT_KIND_UNDECIDED:
            trail: list[Decision] = []
            with (
                about(Subject(campaign_id, entry.round, question_id)),
                work.audit.decision("panel_gate", DECISION_KIND_GATE, trail, question_hash=entry.question_hash) as note,
            ):
                note.say(verdict.reason, verdict=names.VERDICTS[verdict.kind])
            request.decisions.extend(trail)
        if len(request.rulings) == _RULINGS_PER_CALL:
            await work.peers.verdict_store.Record(request)
            request = RecordRequest()
    await work.peers.verdict_store.Record(request)
