"""The flip gate: drops a question whose mirror gets the same wrong answer, since that answer is a habit."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import ClassVar, NamedTuple

from hardbank.shared.calls.spending import scaled, together
from hardbank.shared.domain import mirrors
from hardbank.shared.domain.questions import has_material, key_text
from hardbank.shared.domain.verdicts import Label, decided
from hardbank.shared.gates import races
from hardbank.shared.gates.gate import MISSED, Gate, Ruling, Workload
from hardbank.shared.gates.key import ask_checker, doubt
from hardbank.shared.gates.question_run import QuestionRun, Respondent, Series, WriterFailedError, ask_until
from hardbank.shared.hashing import digest
from hardbank.v1 import verdict_pb2 as pb
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.model_pb2 import Forecast
from hardbank.v1.question_pb2 import Mirror
from hardbank.v1.report_pb2 import Report
from hardbank.v1.verdict_pb2 import MirrorDraft, Verdict


class _Suspect(NamedTuple):
    """A solver that missed the question, with the wrong option that it favours and its habit score so far."""

    solver: Respondent
    pick: str
    score: int


class FlipGate(Gate):
    name = "flip_gate"
    labels: ClassVar = {
        "filtered_no_flip": Label("Answered by habit", "the same answer to its mirror"),
        "flip_skipped": Label("Passed, no mirror", "kept: missed, and no mirror could be tried", "green", "check"),
    }

    def applies(self, run: QuestionRun) -> bool:
        return run.entry.HasField("axis")

    def inputs(self, run: QuestionRun) -> Mapping[str, object]:
        return {"axis": run.entry.axis.name, "pick": run.verdict.pick}

    async def judge(self, run: QuestionRun) -> Ruling:
        if not (suspects := _suspects(run)):
            why = "there is no first pick to compare" if run.full else "a mirror cannot be put to a recorded solver"
            if run.full and run.verdict.HasField("panel"):
                why = "no solver that can be asked again missed it"
            return Ruling(_skipped(run, why))
        votes = [races.habit(run.policy.thresholds.habit, each.pick, each.score, ()) for each in suspects]
        if races.panel(run.policy.panel_rule, len(suspects), votes) is not None:  # Too few could still show a habit.
            run.verdict.pick = suspects[votes.index(False)].pick
            run.verdict.reason += " Its misses show no habit, so no mirror was needed."
            return Ruling(run.verdict)
        doubtful = [each for each, vote in zip(suspects, votes, strict=True) if vote is None]
        if obstacle := await _obstacle(run, doubtful):
            return Ruling(_skipped(run, obstacle))
        question = run.entry.question
        try:
            draft = MirrorDraft(mirror=question.mirror) if question.HasField("mirror") else await run.write_mirror()
        except WriterFailedError as error:
            return Ruling(run.failed(f"The solver missed it, but the writer failed: {error}."))
        mirror = await _valid_mirror(run, draft, doubtful)
        verdict = mirror if isinstance(mirror, Verdict) else await _ask_mirror(run, mirror, suspects)
        if verdict.kept and (asked := draft.critique.review_reason):
            reason = f'The writer of its mirror asked for a person: "{asked}" {verdict.reason}'
            verdict = decided(pb.VERDICT_KIND_PENDING_REVIEW, reason, verdict)
            verdict.review_urgency = draft.critique.review_urgency
        return Ruling(verdict)

    def forecast(self, workload: Workload) -> Mapping[str, Forecast]:
        if workload.campaign.solver.predictions_id:
            return {}
        each, likely = workload.questions / len(workload.sample), MISSED * workload.ungated
        flippable = [entry for entry in workload.sample if entry.HasField("axis")]
        brought = each * sum(entry.question.HasField("mirror") for entry in flippable)
        written = workload.questions * workload.share_to_mirror
        race = workload.campaign.harden.settings.thresholds.cheat
        asking = workload.asking(workload.solvers, race, (brought + written) * likely, brought + written)
        return {"mirrors": together([asking, scaled(workload.per_draft, written * likely, written)])}

    def tested(self, campaign: Campaign, entry: pb.Entry) -> bool:
        return bool(entry.verdict.mirror_pick)

    def checks(self, report: Report) -> list[str]:
        return ["Answered by habit, wherever a solver answered a question's mirror."]

    def caveats(self, report: Report) -> list[str]:
        skipped = report.overall.verdicts["flip_skipped"]
        caveat = f"{skipped:,} of the kept questions had no valid mirror, and may be answered by habit."
        none = ["No mirror was answered, so nothing is known of habits."] if self.tested_none(report) else []
        return [*none, caveat] if skipped else none


def _suspects(run: QuestionRun) -> list[_Suspect]:
    key, suspects = key_text(run.entry.question), []
    for place, (solver, full) in enumerate(zip(run.panel, run.full, strict=False)):
        pick, score = races.favourite(key, full.picks, run.blind[place].picks if place < len(run.blind) else ())
        if full.vote is False and pick:
            suspects.append(_Suspect(solver, pick, score))
    return suspects


async def _obstacle(run: QuestionRun, suspects: Sequence[_Suspect]) -> str | None:
    """What rules out the gate before it costs a call."""
    question, brought = run.entry.question, run.entry.question.HasField("mirror")
    as_written = brought and mirrors.in_order(question, question.mirror)
    for suspect in suspects:
        if refusal := await suspect.solver.refuses_mirror(as_written=as_written):
            return refusal
    has_source = run.entry.material_id or (has_material(question) and not question.video_id)
    return None if brought or has_source else "there is no material to write a mirror from"


async def _valid_mirror(run: QuestionRun, draft: MirrorDraft, suspects: Sequence[_Suspect]) -> Mirror | Verdict:
    """The draft's mirror in the original's order, or else the verdict that the lack of a valid one gives."""
    question = run.entry.question
    if not draft.HasField("mirror"):
        return _skipped(run, f"the writer declined to mirror it ({draft.decline_reason})")
    for suspect in suspects:
        if objection := mirrors.objection(question, draft.mirror, suspect.pick):
            return _skipped(run, f"its mirror is not valid, because {objection}")
    mirror = mirrors.aligned(question, draft.mirror)
    if run.checker is None or run.checker.recorded or question.HasField("mirror"):
        return mirror
    checked = await ask_checker(run, mirror, draft.evidence)
    if checked.vote is None:
        return run.failed(f"Its mirror's key could not be checked: {checked.last.detail}.")
    why = f"the checker did not confirm its mirror's key ({doubt(checked, key_text(mirror))})"
    return mirror if checked.vote else _skipped(run, why)


async def _ask_mirror(run: QuestionRun, mirror: Mirror, suspects: Sequence[_Suspect]) -> Verdict:
    async def ask(suspect: _Suspect) -> Series:
        rule = partial(races.habit, run.policy.thresholds.habit, suspect.pick, suspect.score)
        return await ask_until(rule, suspect.solver, await suspect.solver.request(mirror, "full"))

    run.verdict.mirror.CopyFrom(mirror)
    run.verdict.pair_id = digest(run.entry.question_hash, mirror)[:24]
    asked, by_habit = await run.poll([partial(ask, each) for each in suspects])
    if by_habit is None:
        if broken := next((each for each in asked if each.failed), None):
            return run.failed(f"{broken.who} missed it, and then failed on the mirror: {broken.last.detail}.")
        silent = next(each for each in asked if each.vote is None)
        return _skipped(run, f"it gave no answer to the mirror ({silent.last.detail})")
    pick, series = next((each.pick, its) for each, its in zip(suspects, asked, strict=False) if its.vote == by_habit)
    other = next((each for each in series.picks if not races.hits([each], pick)), "")
    run.verdict.pick, run.verdict.mirror_pick = pick, pick if by_habit else other
    if by_habit:
        reason = f'{series.who} picked "{pick}" for both the question and its mirror, so it answers by habit.'
    elif series.picks:
        reason = f'{series.who} picked "{pick}", which is wrong, and changed to "{other}" on the mirror.'
    else:
        reason = f"{run.verdict.reason} Its misses show no habit, so no mirror was needed."
    return decided(pb.VERDICT_KIND_FILTERED_NO_FLIP if by_habit else pb.VERDICT_KIND_PASSED, reason, run.verdict)


def _skipped(run: QuestionRun, why: str) -> Verdict:
    reason = f"{run.verdict.panel.summary or 'The solver missed it.'} The flip gate was skipped: {why}."
    return decided(pb.VERDICT_KIND_FLIP_SKIPPED, reason, run.verdict)


GATE = FlipGate()
