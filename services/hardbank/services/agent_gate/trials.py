"""Measures a solver with no gate: an evaluation's trials, and the single tries of a holdout or a calibration."""

from dataclasses import replace

from hardbank.services.agent_gate.attempts import AttemptRunner
from hardbank.services.agent_gate.pending import Pending
from hardbank.shared.domain.questions import key_index
from hardbank.shared.domain.trials import is_right
from hardbank.shared.telemetry.audit import Note
from hardbank.shared.telemetry.context import Subject, about
from hardbank.v1 import agent_gate_pb2 as pb
from hardbank.v1 import verdict_pb2
from hardbank.v1.agent_gate_pb2 import JudgeShardResponse
from hardbank.v1.decision_pb2 import DECISION_KIND_GATE, DECISION_STATUS_ERROR, Decision
from hardbank.v1.trial_pb2 import Trial
from hardbank.v1.verdict_pb2 import OUTCOME_ANSWERED, OUTCOME_ERROR, Attempt, Entry

# JudgeShardResponse.verdicts is promised to hold these for a holdout. Our own code reads the scores.
_AT_THE_CHEAT_GATE = {
    pb.SCORE_RIGHT: verdict_pb2.VERDICT_KIND_FILTERED_TOO_EASY,
    pb.SCORE_WRONG: verdict_pb2.VERDICT_KIND_PASSED,
    pb.SCORE_NO_ANSWER: verdict_pb2.VERDICT_KIND_UNANSWERED,
    pb.SCORE_ERROR: verdict_pb2.VERDICT_KIND_UNDECIDED,
}


async def try_once(runner: AttemptRunner, entry: Entry) -> JudgeShardResponse:
    """Asks a solver once. Only its attempt is stored. After giving up, a failure counts as no answer."""
    question_id = entry.question.question_id
    with about(Subject(runner.shard.campaign_id, entry.round, question_id)):
        async with Pending(runner.call_store) as pending:
            attempt = await runner.ask(entry, runner.request(entry), pending)
    if attempt.outcome == OUTCOME_ANSWERED:
        score = pb.SCORE_RIGHT if attempt.choice == key_index(entry.question) else pb.SCORE_WRONG
    else:
        score = pb.SCORE_ERROR if attempt.outcome == OUTCOME_ERROR and not runner.shard.give_up else pb.SCORE_NO_ANSWER
    picks = {question_id: attempt.choice} if attempt.outcome == OUTCOME_ANSWERED else {}
    verdicts = {question_id: _AT_THE_CHEAT_GATE[score]}
    return JudgeShardResponse(scores={question_id: score}, verdicts=verdicts, picks=picks)


def trial_name(trial: Trial) -> str:
    return f"{trial.question_id}/{trial.plan_entry}/{trial.repeat}"


async def run_trial(runner: AttemptRunner, entry: Entry, trial: Trial) -> JudgeShardResponse:
    """Commits one trial together with the span that explains it. The question's verdict stays as it is."""
    runner, question = replace(runner, occasion=trial_name(trial)), entry.question
    trial.campaign_id = runner.shard.campaign_id
    trail: list[Decision] = []
    given = {"scenario": trial.scenario, "repeat": trial.repeat}
    with about(Subject(trial.campaign_id, entry.round, question.question_id)):
        async with Pending(runner.call_store) as pending:
            with runner.audit.decision("trial", DECISION_KIND_GATE, trail, **given) as note:
                _fill_in(trial, await runner.ask(entry, runner.request(entry), pending), runner)
                _explain(note, trial)
            pending.records.trials.append(trial)
            pending.records.decisions.extend(trail)
    kind = verdict_pb2.VERDICT_KIND_UNDECIDED if trial.outcome == OUTCOME_ERROR else entry.verdict.kind
    return JudgeShardResponse(verdicts={trial_name(trial): kind})


def _fill_in(trial: Trial, attempt: Attempt, runner: AttemptRunner) -> None:
    trial.outcome, trial.detail = attempt.outcome, attempt.detail
    if attempt.outcome == OUTCOME_ANSWERED:
        trial.choice = attempt.choice
        # Looking up a prediction says nothing of the solver's speed.
        if attempt.HasField("latency") and not runner.solver.info.predictions_id:
            trial.latency.CopyFrom(attempt.latency)


def _explain(note: Note, trial: Trial) -> None:
    which = f'Repeat {trial.repeat} of scenario "{trial.scenario}"'
    if trial.outcome == OUTCOME_ANSWERED:
        note.say(f"{which} was answered {'rightly' if is_right(trial) else 'wrongly'}.", right=is_right(trial))
        return
    note.say(f"{which} got no answer, which counts against availability and not against the pass rate.")
    if trial.outcome == OUTCOME_ERROR:
        note.status = DECISION_STATUS_ERROR
