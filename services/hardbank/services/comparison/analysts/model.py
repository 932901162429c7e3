"""A language model as the analyst: the replies that it is asked for, and one call for an analysis or a narrative."""

import json
from collections.abc import Container, Sequence
from itertools import islice, zip_longest
from typing import Annotated, Any, TypeVar

import pydantic
from google.protobuf.message import Message as Proto
from pydantic import BaseModel, BeforeValidator, Field

from hardbank.services.comparison.analysts.base import Findings, Job
from hardbank.services.comparison.metrics import by_scenario
from hardbank.shared import names
from hardbank.shared.domain.trials import is_right
from hardbank.shared.errors import CallFailedError
from hardbank.shared.models.errors import MalformedReplyError
from hardbank.shared.models.metered import Account, Model, Step
from hardbank.shared.models.prompts import Prompts
from hardbank.shared.models.typed import parse
from hardbank.shared.models.types import Chat, Message
from hardbank.shared.plain import plain
from hardbank.v1 import analysis_pb2 as pb
from hardbank.v1.analysis_pb2 import Analysis, Comparison, Narrative
from hardbank.v1.trial_pb2 import Trial

Words = Annotated[str, pydantic.StringConstraints(strip_whitespace=True, min_length=1)]
R = TypeVar("R", bound=BaseModel)
_SAMPLES = 24
_TEXT_LENGTH = 400


def _choice(known: dict[int, str], default: int) -> Any:
    """The schema offers the known words. Any other reply counts as `default`."""

    def normalised(value: object) -> str:
        word = str(value).strip().lower()
        return word if word in known.values() else known[default]

    return BeforeValidator(normalised), Field(known[default], json_schema_extra={"enum": list(known.values())})


def _texts(value: object) -> list[str]:
    return [str(each) for each in (value if isinstance(value, list) else [value])]


ScenarioIds = Annotated[list[str], BeforeValidator(_texts)]
_TREND = _choice(names.TRENDS, pb.TREND_STABLE)
_PROBLEM = _choice(names.PROBLEM_STATUSES, pb.PROBLEM_STATUS_PERSISTING)
_SUGGESTION = _choice(names.SUGGESTION_STATUSES, pb.SUGGESTION_STATUS_UNADDRESSED)


class _Part(BaseModel):
    @pydantic.model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, values: Any) -> Any:
        return (
            {key: value for key, value in values.items() if value is not None} if isinstance(values, dict) else values
        )


class ProblemReply(_Part):
    title: Words
    detail: str = ""
    scenario_ids: ScenarioIds = []

    def stored(self, scenarios: Container[str]) -> pb.Problem:
        known = [name for name in dict.fromkeys(self.scenario_ids) if name in scenarios]
        return pb.Problem(title=self.title, detail=self.detail, scenario_ids=known)


class SuggestionReply(_Part):
    text: Words
    problem: str = Field("", description="The title of the problem that it answers.")


class AnalysisReply(_Part):
    conclusion: Words
    problems: list[ProblemReply] = []
    suggestions: list[SuggestionReply] = []

    @pydantic.field_validator("suggestions", mode="before")
    @classmethod
    def _bare_texts(cls, value: object) -> object:
        if not isinstance(value, list):
            return value
        return [{"text": each} if isinstance(each, str) else each for each in value]

    def stored(self, scenarios: Container[str]) -> pb.Analysis:
        titles = {each.title for each in self.problems}
        return pb.Analysis(
            conclusion=self.conclusion,
            problems=[each.stored(scenarios) for each in self.problems],
            suggestions=[
                pb.Suggestion(text=each.text, problem=each.problem if each.problem in titles else "")
                for each in self.suggestions
            ],
        )


class EvolutionReply(ProblemReply):
    status: Annotated[str, _PROBLEM[0]] = _PROBLEM[1]


class TrackingReply(_Part):
    text: Words
    status: Annotated[str, _SUGGESTION[0]] = _SUGGESTION[1]
    note: str = ""


class NarrativeReply(_Part):
    trend: Annotated[str, _TREND[0]] = _TREND[1]
    summary: Words
    problem_evolution: list[EvolutionReply] = []
    suggestion_tracking: list[TrackingReply] = []

    def stored(self, scenarios: Container[str]) -> pb.Narrative:
        return pb.Narrative(
            trend=pb.Trend.Value(f"TREND_{self.trend.upper()}"),
            summary=self.summary,
            problem_evolution=[
                pb.EvolvedProblem(
                    status=pb.ProblemStatus.Value(f"PROBLEM_STATUS_{each.status.upper()}"),
                    problem=each.stored(scenarios),
                )
                for each in self.problem_evolution
            ],
            suggestion_tracking=[
                pb.TrackedSuggestion(
                    status=pb.SuggestionStatus.Value(f"SUGGESTION_STATUS_{each.status.upper()}"),
                    text=each.text,
                    note=each.note,
                )
                for each in self.suggestion_tracking
            ],
        )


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
