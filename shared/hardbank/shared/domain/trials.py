"""What the services that plan, run and read an evaluation's trials agree on."""

from hardbank.shared.domain.identity import keyed_hash, unordered_hash
from hardbank.shared.domain.questions import LETTERS
from hardbank.v1.question_pb2 import Question
from hardbank.v1.trial_pb2 import Trial
from hardbank.v1.verdict_pb2 import OUTCOME_ERROR, Entry

ALL = "all"
UNTYPED = "untyped"
STOPPED_ANSWERING = "has stopped answering:"  # In the detail of a call that was not made for that reason.


def type_scenario(question: Question) -> str:
    return f"{ALL} (task type)" if question.task_type == ALL else question.task_type or UNTYPED


def blank_trial(entry: Entry) -> Trial:
    """All that a trial says about its question, which must be free of defects."""
    question = entry.question
    return Trial(
        question_id=question.question_id,
        content_hash=keyed_hash(question)[:32],
        unordered_hash=unordered_hash(question)[:16],
        video_id=question.video_id,
        material_id=entry.material_id,
        option_count=len(question.options),
        key=LETTERS.index(question.answer),
    )


def was_given_up(trial: Trial) -> bool:
    return trial.outcome == OUTCOME_ERROR and STOPPED_ANSWERING in trial.detail


def is_right(trial: Trial) -> bool:
    return trial.HasField("choice") and trial.choice == trial.key
