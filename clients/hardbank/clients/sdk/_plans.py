"""Reads an evaluation's plan from YAML or JSON."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

import pydantic
from pydantic import Field

from hardbank.shared.config.settings import Cap, Count, Section, Texts
from hardbank.shared.errors import InvalidInputError
from hardbank.v1.evaluation_pb2 import Plan

_MAX_PROBLEMS = 5
_SYNONYMS = {
    "window": "window_seconds",
    "offset": "offset_seconds",
    "repeats": "count",
    "scenario_id": "scenario",
    "scenarios": "slices",
    "plan": "entries",
}

Values = Annotated[Texts, Field(min_length=1)]


class _Part(Section):
    @pydantic.model_validator(mode="before")
    @classmethod
    def _synonyms(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        renamed = {_SYNONYMS.get(key, key): value for key, value in values.items()}
        if len(renamed) < len(values):
            raise ValueError("a key is given twice, under two names")
        return renamed


class _Entry(_Part):
    scenario: str
    offset_seconds: Cap = 0
    count: Count = 1


class _Slice(Section):
    task_types: Values | None = None
    question_ids: Values | None = None
    video_ids: Values | None = None
    sub_patterns: Values | None = None
    difficulties: Values | None = None
    families: Values | None = None


class _Plan(_Part):
    window_seconds: Cap = 0
    entries: Annotated[list[_Entry], Field(min_length=1)] | None = None
    slices: dict[str, _Slice] = Field(default_factory=dict)


def read_plan(source: str | Path | Mapping[str, Any], read_text: Callable[[Path], str]) -> Plan:
    content = dict(source) if isinstance(source, Mapping) else _parse(Path(source), read_text(Path(source)))
    try:
        plan = _Plan.model_validate({"entries": content} if isinstance(content, list) else content)
        return Plan(**plan.model_dump(exclude_none=True))
    except pydantic.ValidationError as error:
        problems = "; ".join(map(_problem, error.errors()[:_MAX_PROBLEMS]))
    except UnicodeError:
        problems = "a name is not valid Unicode"
    raise InvalidInputError(f"{'the plan' if isinstance(source, Mapping) else source}: {problems}", reason="BAD_PLAN")


def _problem(problem: Any) -> str:
    place = ".".join(str(part + 1 if isinstance(part, int) else part) for part in problem["loc"])
    cause = "should be a map of keys" if problem["type"] == "model_type" else problem["msg"]
    return f"{place}: ".removeprefix(": ") + str(cause).removeprefix("Value error, ")


def _parse(path: Path, text: str) -> object:
    import json

    import yaml

    from hardbank.shared.yaml_text import Loader

    try:
        return json.loads(text) if path.suffix.lower() == ".json" else yaml.load(text, Loader)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        cause = " ".join(str(error).split())
        raise InvalidInputError(f"{path}: not valid YAML or JSON: {cause}", reason="BAD_PLAN") from None
