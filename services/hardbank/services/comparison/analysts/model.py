"""A language model as the analyst. An analysis is one call, and so is a narrative."""

import json
from collections.abc import Sequence
from itertools import islice, zip_longest
from typing import TypeVar

from google.protobuf.message import Message as Proto
from pydantic import BaseModel

from hardbank.services.comparison.analysts.base import Findings, Job
from hardbank.services.comparison.analysts.replies import AnalysisReply, NarrativeReply
from hardbank.services.comparison.metrics import by_scenario
from hardbank.shared.domain.trials import is_right
from hardbank.shared.errors import CallFailedError
from hardbank.shared.models.errors import MalformedReplyError
from hardbank.shared.models.metered import Account, Model, Step
from hardbank.shared.models.prompts import Prompts
from hardbank.shared.models.typed import parse
from hardbank.shared.models.types import Chat, Message
from hardbank.shared.plain import plain
from hardbank.v1.analysis_pb2 import Analysis, Comparison, Narrative
from hardbank.v1.trial_pb2 import Trial

R = TypeVar("R", bound=BaseModel)

_SAMPLES = 24
_TEXT_LENGTH = 400


class ModelAnalyst:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._prompts = Prompts("analyst", model.profile.prompts)
        self.info = model.describe(self._prompts)

    async def analyse(self, job: Job, findings: Findings) -> Analysis:
        failures = [await _failure(trial, findings) for trial in _sample(findings.trials)]
        given = {"report": plain(findings.metrics), "sample_of_failures": failures}
        return (await self._ask(job, "analysis", given, AnalysisReply)).stored(findings.metrics.scenarios)

    async def narrate(self, job: Job, before: Analysis, after: Analysis, figures: Comparison) -> Narrative:
        given = {
            "baseline_analysis": _without(before, "campaign_id", "generation"),
            "current_analysis": _without(after, "campaign_id", "generation"),
            "metric_diff": plain(figures.metric_diff),
            "paired": _without(figures.paired, "gained_ids", "lost_ids"),
        }
        return (await self._ask(job, "comparison", given, NarrativeReply)).stored(figures.metric_diff.scenarios)

    async def _ask(self, job: Job, what: str, given: object, schema: type[R]) -> R:
        shown = json.dumps(given, ensure_ascii=False, separators=(",", ":"))
        chat = Chat((Message("system", (self._prompts[what],)), Message("user", (shown,))), schema=schema)
        step = Step(job.key, "ask_analyst", lambda _: f"{self._model.name} was asked for the {what}, and replied.")
        completion = await self._model.chat(Account(job.campaign_id, "analyst", job.limits), step, chat)
        try:
            return parse(completion, schema)
        except MalformedReplyError as error:
            raise CallFailedError(f"the analyst's reply could not be parsed. {error}", reason=error.reason) from error


def _sample(trials: Sequence[Trial]) -> list[Trial]:
    """Takes the scenarios in turn, the one with most failures first. Hashes give an order that is fixed and fair."""
    failed = {trial.question_id: trial for trial in trials if not is_right(trial)}
    groups = by_scenario(sorted(failed.values(), key=lambda trial: trial.content_hash)).values()
    turns = zip_longest(*sorted(groups, key=len, reverse=True))
    return list(islice((trial for turn in turns for trial in turn if trial is not None), _SAMPLES))


async def _failure(trial: Trial, findings: Findings) -> dict[str, str]:
    question = await findings.question(trial.question_id)
    shown = {"question": question.question, "key": question.options[trial.key]}
    shown |= {"picked": question.options[trial.choice]} if trial.HasField("choice") else {"no_answer": trial.detail}
    return {"scenario": trial.scenario} | {name: text[:_TEXT_LENGTH] for name, text in shown.items()}


def _without(message: Proto, *fields: str) -> dict[str, object]:
    return {name: value for name, value in plain(message).items() if name not in fields}
