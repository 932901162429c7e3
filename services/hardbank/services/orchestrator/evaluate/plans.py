"""An evaluation's plan: its defaults and bounds, its scenarios, its timing and its fingerprint."""

from collections import Counter
from collections.abc import Iterable

from hardbank.shared import limits
from hardbank.shared.config.settings import suggestion
from hardbank.shared.domain.trials import ALL, type_scenario
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.hashing import digest
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.evaluation_pb2 import LINE_ACCELERATED, EvaluateSpec, Plan, PlanEntry
from hardbank.v1.question_pb2 import Question

_ACCELERATED_WINDOW_SECONDS = 5
_MAX_WINDOW_SECONDS = 366 * 24 * 3600
_MAX_ENTRIES = 10_000
_MAX_COUNT = 1_000
_MAX_TRIALS = 1_000_000
MAX_SAMPLE = 100_000
_SLICED_BY = {
    "task_types": "task_type",
    "question_ids": "question_id",
    "video_ids": "video_id",
    "sub_patterns": "sub_pattern",
    "difficulties": "difficulty",
    "families": "family",
}


class Scenarios:
    """Says which scenarios a question is in. A slice hides a task type of the same name."""

    def __init__(self, plan: Plan) -> None:
        self._slices = {
            name: {_SLICED_BY[field.name]: set(values) for field, values in wanted.ListFields()}
            for name, wanted in plan.slices.items()
        }
        self._named = {entry.scenario for entry in plan.entries} or set(plan.slices)

    def cover(self, question: Question) -> bool:
        """Whether the plan asks it. A plan that names no scenario asks all."""
        return not self._named or bool(self._named & self.of(question))

    def of(self, question: Question) -> set[str]:
        sliced = {
            name
            for name, wanted in self._slices.items()
            if all(getattr(question, field) in values for field, values in wanted.items())
        }
        return sliced | ({type_scenario(question), ALL} - self._slices.keys())


def check_bounds(plan: Plan) -> None:
    """What can be refused without reading the bank."""
    if max(len(plan.entries), len(plan.slices)) > _MAX_ENTRIES:
        raise _bad(f"a plan can hold {_MAX_ENTRIES:,} entries, and as many slices")
    if not 0 <= plan.window_seconds <= _MAX_WINDOW_SECONDS:
        raise _bad(f"the window must be from 0 to {_MAX_WINDOW_SECONDS:,} seconds")
    if not all(0 < len(name.strip()) <= limits.MAX_ID_LENGTH for name in plan.slices):
        raise _bad(f"a slice needs a name of 1 to {limits.MAX_ID_LENGTH} characters")
    latest = plan.window_seconds or _MAX_WINDOW_SECONDS
    for number, entry in enumerate(plan.entries, 1):
        if not 0 <= entry.offset_seconds <= latest:
            raise _bad(f"entry {number} has the offset {entry.offset_seconds:,}, outside the window of {latest:,} s")
        if not 0 <= entry.count <= _MAX_COUNT:
            raise _bad(f"the count of entry {number} must be from 1 to {_MAX_COUNT:,}")


def require_scenarios(given: Plan, sizes: Counter[str]) -> None:
    """Refuses a scenario with nothing to ask. `sizes` counts each scenario's gradable questions."""
    for _, scenario, _ in _distinct(given, ()):
        if not sizes[scenario] and scenario in given.slices:
            raise _bad(f'the slice "{scenario}" holds no question that can be graded', "EMPTY_SCENARIO")
        if not sizes[scenario]:
            raise _bad(f'there is no scenario "{scenario}". {suggestion(scenario, sorted(sizes))}', "UNKNOWN_SCENARIO")


def completed(given: Plan, sizes: Counter[str], task_types: Iterable[str]) -> Plan:
    """Fills in the defaults and orders the entries by time. `sizes` counts each scenario's questions to ask."""
    distinct = _distinct(given, task_types)
    if (trials := sum(sizes[scenario] * count for _, scenario, count in distinct)) > _MAX_TRIALS:
        raise _bad(f"the plan asks {trials:,} times, and the limit is {_MAX_TRIALS:,}", "TOO_LARGE")
    plan = Plan(window_seconds=given.window_seconds or distinct[-1][0], slices=given.slices)
    for offset, scenario, count in distinct:
        plan.entries.add(scenario=scenario, offset_seconds=offset, count=count)
    check_bounds(plan)
    return plan


def _distinct(given: Plan, task_types: Iterable[str]) -> list[tuple[int, str, int]]:
    entries = given.entries or [PlanEntry(scenario=name) for name in given.slices or task_types]
    return sorted({(entry.offset_seconds, entry.scenario, entry.count or 1) for entry in entries})


def fingerprint(target: str, bank_name: str, plan: Plan) -> str:
    entries = sorted({(entry.scenario, entry.offset_seconds, entry.count) for entry in plan.entries})
    return digest(target, bank_name, entries, plan.window_seconds)


def sample_fingerprint(spec: EvaluateSpec, bank_name: str) -> str:
    """Of the plan as it was given, since the task types that a sample happens to hold must not end its series."""
    entries = _distinct(spec.plan, ())
    window = spec.plan.window_seconds or max((offset for offset, _, _ in entries), default=0)
    return digest(spec.target, bank_name, entries, window, {"sample": spec.sample})


def identity(campaign: Campaign) -> str:
    """What makes a request the same evaluation as an unfinished one."""
    spec = campaign.evaluate
    return digest(
        campaign.evaluation.plan_fingerprint,
        campaign.evaluation.schedule_id,
        campaign.input_bank.content_hash,
        campaign.solver.fingerprint,
        spec.material_set_id,
        spec.plan.slices,
        spec.line,
        *([campaign.transcriber.fingerprint] if campaign.HasField("transcriber") else []),
    )


def offsets(plan: Plan) -> list[int]:
    return sorted({entry.offset_seconds for entry in plan.entries})


def real_seconds(spec: EvaluateSpec, offset: int) -> float:
    """How long after the campaign's start an offset is due."""
    window = spec.plan.window_seconds
    compressed = spec.line == LINE_ACCELERATED and window > _ACCELERATED_WINDOW_SECONDS
    return offset * _ACCELERATED_WINDOW_SECONDS / window if compressed else offset


def _bad(message: str, reason: str = "BAD_PLAN") -> InvalidInputError:
    return InvalidInputError(message, reason=reason)
