"""Runs one trial of an evaluation, and commits it together with the span that explains it."""

from dataclasses import replace

from hardbank.services.agent_gate.attempts import AttemptRunner
from hardbank.shared.domain.trials import is_right
from hardbank.shared.telemetry.audit import Note
from hardbank.shared.telemetry.context import Subject, about
from hardbank.v1.decision_pb2 import DECISION_KIND_GATE, DECISION_STATUS_ERROR, Decision
from hardbank.v1.trial_pb2 import Trial
from hardbank.v1.verdict_pb2 import OUTCOME_ANSWERED, OUTCOME_ERROR, Entry, Verdict
from hardbank.v1.verdict_store_pb2 import RecordRequest


def trial_name(trial: Trial) -> str:
    return f"{trial.question_id}/{trial.plan_entry}/{trial.repeat}"


async def run_trial(runner: AttemptRunner, entry: Entry, trial: Trial) -> Verdict:
    """An evaluation gates nothing, so the question's verdict stays as it is."""
    runner, question = replace(runner, occasion=trial_name(trial)), entry.question
    trial.campaign_id = runner.shard.campaign_id
    pending = RecordRequest()
    trail: list[Decision] = []
    with (
        about(Subject(trial.campaign_id, entry.round, question.question_id)),
        runner.audit.decision("trial", DECISION_KIND_GATE, trail, scenario=trial.scenario, repeat=trial.repeat) as note,
    ):
        attempt = await runner.ask(entry, runner.request(entry, question, question.question_id), pending)
        trial.outcome, trial.detail = attempt.outcome, attempt.detail
        if attempt.outcome == OUTCOME_ANSWERED:
            trial.choice = attempt.choice
            if not runner.solver.info.predictions_id:  # Looking up a prediction says nothing of the solver's speed.
                trial.latency.CopyFrom(attempt.latency)
        _tell(note, trial)
    pending.trials.append(trial)
    pending.decisions.extend(trail)
    await runner.call_store.record(pending)
    return entry.verdict


def _tell(note: Note, trial: Trial) -> None:
    which = f'Repeat {trial.repeat} of scenario "{trial.scenario}"'
    if trial.outcome == OUTCOME_ANSWERED:
        note.say(f"{which} was answered {'rightly' if is_right(trial) else 'wrongly'}.", right=is_right(trial))
        return
    note.say(f"{which} got no answer, which counts against availability and not against the pass rate.")
    if trial.outcome == OUTCOME_ERROR:
        note.status = DECISION_STATUS_ERROR
