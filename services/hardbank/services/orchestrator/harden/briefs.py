"""What kinds of question a refill asks a model for: the task types that were lost, and the sub-patterns that work."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from hardbank.shared.domain.axes import AxisTable
from hardbank.shared.domain.verdicts import KEPT
from hardbank.v1.mirror_gen_pb2 import Brief
from hardbank.v1.question_pb2 import Question
from hardbank.v1.verdict_pb2 import ORIGIN_INPUT, VERDICT_KIND_PENDING_REVIEW, Entry

PLAIN = ""
_NEEDS_FRAMES = "fine_grained_visual_action"
# These test how a solver reads, and so suit a question about anything. The others are about events.
_FOR_ANY_TYPE = (PLAIN, "premature_evidence_anchoring", "semantic_rigidity", "evidence_gap_confabulation")
_ABOUT_EVENTS = re.compile(r"^$|action|activit|tempor|order|sequence|event|动作|行为|时序|顺序", re.IGNORECASE)
_EXAMPLES = 3


class Briefs:
    """Takes the gated entries so far. The same entries always give the same briefs."""

    def __init__(self, entries: Sequence[Entry], axes: AxisTable) -> None:
        self._axes = axes
        self._lacking: dict[str, Counter[str]] = defaultdict(Counter)
        self._examples: dict[str, list[str]] = defaultdict(list)
        self._about_events: set[str] = set()
        self._given: Counter[tuple[str, str]] = Counter()
        self.tried: Counter[str] = Counter()
        self.survived: Counter[str] = Counter()
        on_an_axis: Counter[str] = Counter()
        for entry in entries:
            question, original = entry.question, entry.origin == ORIGIN_INPUT
            self._lacking[question.video_id][question.task_type] += original - (entry.verdict.kind in KEPT)
            if original:
                self._examples[question.task_type].append(question.question)
                on_an_axis[question.task_type] += entry.HasField("axis") or bool(question.sub_pattern)
            if (question.sub_pattern or not original) and entry.verdict.kind != VERDICT_KIND_PENDING_REVIEW:
                self.tried[question.sub_pattern] += 1
                self.survived[question.sub_pattern] += entry.verdict.kind in KEPT
        for task_type, examples in self._examples.items():
            if _ABOUT_EVENTS.search(task_type) or 2 * on_an_axis[task_type] > len(examples):
                self._about_events.add(task_type)

    def weight(self, sub_pattern: str) -> float:
        """Its survival rate by Laplace's rule, so that an untried one stands at a half and none falls to zero."""
        return (self.survived[sub_pattern] + 1) / (self.tried[sub_pattern] + 2)

    def next(self, video_id: str, *, with_frames: bool) -> Brief:
        lacking = self._lacking[video_id]
        task_type = max(sorted(lacking), key=lacking.__getitem__)
        lacking[task_type] -= 1
        choices = self._axes.sub_patterns if task_type in self._about_events else _FOR_ANY_TYPE
        # Sainte-Laguë: each sub-pattern's share follows its weight, however few are asked for.
        sub_pattern = max(
            (name for name in choices if with_frames or name != _NEEDS_FRAMES),
            key=lambda name: self.weight(name) / (2 * self._given[task_type, name] + 1),
        )
        self._given[task_type, sub_pattern] += 1
        return Brief(
            task_type=task_type,
            sub_pattern=sub_pattern,
            axis=self._axes.axis_of(Question(sub_pattern=sub_pattern)),
            examples=self._examples[task_type][:_EXAMPLES],
        )
