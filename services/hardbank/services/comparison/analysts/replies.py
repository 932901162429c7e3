"""What a model analyst is asked to reply, and how its reply is made fit to store."""

from collections.abc import Container
from typing import Annotated, Any

import pydantic
from pydantic import BaseModel, BeforeValidator, Field

from hardbank.shared import names
from hardbank.v1 import analysis_pb2 as pb


def _choice(known: dict[int, str], default: int) -> Any:
    """The schema offers the known words. Any other reply counts as `default`."""

    def normalised(value: object) -> str:
        word = str(value).strip().lower()
        return word if word in known.values() else known[default]

    return BeforeValidator(normalised), Field(known[default], json_schema_extra={"enum": list(known.values())})


def _texts(value: object) -> list[str]:
    return [str(each) for each in (value if isinstance(value, list) else [value])]


Words = Annotated[str, pydantic.StringConstraints(strip_whitespace=True, min_length=1)]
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
