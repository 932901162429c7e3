"""A campaign's answers as flat records: the lines of answers.jsonl, and the SDK's rows."""

from collections.abc import Iterator
from typing import Any

from hardbank.shared import names
from hardbank.shared.domain.questions import LETTERS
from hardbank.shared.domain.trials import is_right
from hardbank.v1.answers_pb2 import QuestionAnswers
from hardbank.v1.comparison_pb2 import ListAnswersResponse
from hardbank.v1.question_pb2 import Question
from hardbank.v1.trial_pb2 import Trial


def answer_records(page: ListAnswersResponse) -> Iterator[dict[str, Any]]:
    """A record for each time that a question was asked. All have the same keys."""
    for answers in page.questions:
        question = answers.question
        asked_before = answers.baseline_question if answers.HasField("baseline_question") else question
        for trial in answers.trials:
            before = _result(_counterpart(trial, answers), asked_before)
            yield {
                "question_id": question.question_id,
                **_result(trial, question),
                "latency_ms": trial.latency.ToNanoseconds() / 1e6 if trial.HasField("latency") else None,
                "detail": trial.detail or None,
                "question": question.question,
                "key": question.answer,
                "task_type": question.task_type or None,
                "scenario": trial.scenario,
                "repeat": trial.repeat or 1,
                "change": names.ANSWER_CHANGES.get(answers.change),
                "baseline_campaign_id": page.baseline_campaign_id or None,
                **{f"baseline_{name}": value for name, value in before.items()},
            }


def _result(trial: Trial, question: Question) -> dict[str, Any]:
    """Without a pick, `right` is null: a failure is no wrong answer."""
    picked = trial.HasField("choice")
    return {
        "outcome": names.OUTCOMES.get(trial.outcome),
        "pick": LETTERS[trial.choice] if picked else None,
        "pick_text": question.options[trial.choice] if picked else None,
        "right": is_right(trial) if picked else None,
    }


def _counterpart(trial: Trial, answers: QuestionAnswers) -> Trial:
    """The baseline's trial at the same place in its plan, or else its first. It is empty when there is none."""
    place = trial.plan_entry, trial.repeat
    same = (each for each in answers.baseline_trials if (each.plan_entry, each.repeat) == place)
    return next(same, None) or next(iter(answers.baseline_trials), Trial())
