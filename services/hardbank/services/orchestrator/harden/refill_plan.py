"""Plans a refill: how it is spread over videos and passages, what it asks for, and how drafts are named."""

import heapq
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from hardbank.shared import limits
from hardbank.shared.domain.axes import AxisTable, axis_words
from hardbank.shared.domain.option_references import refer_to_each_other
from hardbank.shared.domain.questions import LETTERS, key_index, stands_on_its_passage
from hardbank.shared.domain.repairs import REPAIRABLE
from hardbank.shared.domain.verdicts import FILLS_THE_BANK, KEPT
from hardbank.shared.hashing import digest
from hardbank.v1 import verdict_pb2 as pb
from hardbank.v1.mirror_gen_pb2 import Brief, JudgedQuestion
from hardbank.v1.question_pb2 import Mirror, Question
from hardbank.v1.verdict_pb2 import ORIGIN_INPUT, VERDICT_KIND_NOT_GATED, VERDICT_KIND_PENDING_REVIEW, Entry

_NUMBERED = re.compile(r"(.*?)([0-9]{1,9})", re.DOTALL)
PLAIN = ""
_NEEDS_FRAMES = "fine_grained_visual_action"
# These test how a solver reads, and so suit a question about anything. The others are about events.
_FOR_ANY_TYPE = (PLAIN, "premature_evidence_anchoring", "semantic_rigidity", "evidence_gap_confabulation")
_ABOUT_EVENTS = re.compile(r"^$|action|activit|tempor|order|sequence|event|动作|行为|时序|顺序", re.IGNORECASE)
_EXAMPLES = 3
_DID_NOT_SURVIVE = (*REPAIRABLE, pb.VERDICT_KIND_LOW_CONFIDENCE, pb.VERDICT_KIND_REJECTED)


def source_of(question: Question) -> str:
    """What names the video or passage that more questions like it would be written from."""
    return f"passage {digest(question.passage)}" if stands_on_its_passage(question) else question.video_id


def as_judged(entry: Entry) -> JudgedQuestion:
    question, verdict = entry.question, entry.verdict
    wording = Mirror(question=question.question, options=question.options, answer=question.answer)
    return JudgedQuestion(wording=wording, verdict=verdict.kind, reason=verdict.reason, pick=verdict.pick)


class RefillPlan:
    """The same bank and verdicts always give the same plan, so a refill that is repeated writes the same questions."""

    def __init__(
        self, bank: Iterable[Question], entries: Sequence[Entry], axes: AxisTable, *, from_passages: bool = False
    ) -> None:
        self._axes = axes
        self.earlier: dict[str, list[Question]] = defaultdict(list)
        self._last_number: dict[str, int] = {}
        self._ids: set[str] = set()
        for question in (*bank, *(entry.question for entry in entries if entry.origin != ORIGIN_INPUT)):
            self._remember(question)

        gated = [entry for entry in entries if entry.verdict.kind != VERDICT_KIND_NOT_GATED]
        self.kept = sum(entry.verdict.kind in FILLS_THE_BANK for entry in gated)
        self.materials = {entry.question.video_id: entry.material_id for entry in gated if entry.material_id}
        questions = (
            entry.question for entry in gated if from_passages and entry.verdict.kind != pb.VERDICT_KIND_INVALID
        )
        self.passages = {source_of(each): each.passage for each in questions if stands_on_its_passage(each)}
        self.materials |= dict.fromkeys(self.passages, "")
        self._keys = Counter(entry.question.answer for entry in gated if entry.verdict.kept)
        self._lacking: Counter[str] = Counter()
        self._task_types: dict[object, Counter[str]] = defaultdict(Counter)
        for entry in gated:
            fills = entry.verdict.kind in FILLS_THE_BANK
            self._lacking[source_of(entry.question)] += (entry.origin == ORIGIN_INPUT) - fills
            for group in self._groups(entry.question):
                self._task_types[group][entry.question.task_type] += 1
        counts = Counter(len(entry.question.options) for entry in gated if 2 <= len(entry.question.options) <= 26)
        self.option_count = counts.most_common(1)[0][0]

    def quotas(self, wanted: int, most_each: int) -> dict[str, int]:
        """Each question goes to the source that has lost the most, of those that can still give one."""
        queue = [(-self._lacking[video_id], video_id) for video_id in self.materials]
        heapq.heapify(queue)
        quotas: Counter[str] = Counter()
        for _ in range(wanted):
            if queue:
                surplus, video_id = heapq.heappop(queue)
                quotas[video_id] += 1
                if quotas[video_id] < most_each:
                    heapq.heappush(queue, (surplus + 1, video_id))
        return dict(sorted(quotas.items()))

    def exhaust(self, video_id: str) -> None:
        del self.materials[video_id]

    def adopt(self, draft: Question, *, keep_task_type: bool = False) -> None:
        """Gives a draft the task type of the gated questions most like it, and the next id of their sequence."""
        if not keep_task_type:
            closest = next(self._task_types[group] for group in self._groups(draft) if group in self._task_types)
            draft.task_type = closest.most_common(1)[0][0]
        self._balance(draft, len(draft.options))
        self._enter(draft, *self._sequence(draft))

    def adopt_repair(self, draft: Question, parent: Entry) -> None:
        """Gives a repair the next id of its parent's sequence, so that ids that are numbers stay so."""
        if parent.verdict.kind == pb.VERDICT_KIND_FILTERED_SHORTCUT:  # The key's place may be the shortcut.
            # Few questions have its added places, so every key would go there. A harness may not even offer them.
            self._balance(draft, min(len(draft.options), len(parent.question.options)))
        name = parent.question.question_id[: limits.MAX_ID_LENGTH - 12]
        found = _NUMBERED.fullmatch(name)
        self._enter(draft, *((found[1], _width(found[2])) if found else (f"{name}_r", 1)))

    def _enter(self, draft: Question, prefix: str, width: int) -> None:
        number = self._last_number.get(prefix, 0) + 1
        while (name := f"{prefix}{number:0{width}d}") in self._ids:
            number += 1
        draft.question_id = name
        self._lacking[source_of(draft)] -= 1
        self._remember(draft)

    def _balance(self, draft: Question, places: int) -> None:
        """Turns its options until its key is where the bank has the fewest, since a solver could learn a favourite."""
        if (key := key_index(draft)) is None or len(draft.options) > len(LETTERS) or refer_to_each_other(draft.options):
            return
        options = list(draft.options)
        place = min(range(places), key=lambda at: (self._keys[LETTERS[at]], (at - key) % len(options)))
        shift = (key - place) % len(options)
        draft.options[:], draft.answer = options[shift:] + options[:shift], LETTERS[place]
        if draft.HasField("mirror"):  # A repair's mirror has the same options.
            draft.mirror.answer = LETTERS[(LETTERS.index(draft.mirror.answer) - shift) % len(options)]
            draft.mirror.options[:] = draft.options
        self._keys[draft.answer] += 1

    def _remember(self, question: Question) -> None:
        self._ids.add(question.question_id)
        if not question.repaired_from or question.row:  # This campaign's repairs ask nothing new.
            self.earlier[source_of(question)].append(question)
        if found := _NUMBERED.fullmatch(question.question_id):
            self._last_number[found[1]] = max(self._last_number.get(found[1], 0), int(found[2]))

    def _groups(self, question: Question) -> list[object]:
        """The groups that it belongs to, the closest first: pole, axis, source."""
        axis = self._axes.axis_of(question)
        if axis is None:
            return [("source", source_of(question))]
        poles = tuple(word.early for word in axis_words(question.question, axis))
        return [("pole", axis.name, poles), ("axis", axis.name), ("source", source_of(question))]

    def _sequence(self, draft: Question) -> tuple[str, int]:
        """The prefix and digit count of the source's ids, with the draft's own task type where ids name theirs."""
        siblings = sorted(self.earlier[source_of(draft)], key=lambda other: other.task_type != draft.task_type)
        for other in siblings:
            if found := _NUMBERED.fullmatch(other.question_id):
                prefix = found[1]
                if len(other.task_type) > 1 and other.task_type in prefix.removeprefix(draft.video_id):
                    start = len(draft.video_id) if prefix.startswith(draft.video_id) else 0
                    prefix = prefix[:start] + prefix[start:].replace(other.task_type, draft.task_type, 1)
                return prefix, _width(found[2])
        return "_".join(filter(None, (draft.video_id or "new", draft.task_type))) + "_", 4


def _width(digits: str) -> int:
    return len(digits) if digits.startswith("0") else 1


class Briefs:
    """Chooses what a refill asks for: the task types that were lost, and the sub-patterns that survived the gates.

    Each shows the latest few questions of its type that survived, and that did not. The same entries always give the
    same briefs.
    """

    def __init__(self, entries: Sequence[Entry], axes: AxisTable) -> None:
        self._axes = axes
        self._lacking: dict[str, Counter[str]] = defaultdict(Counter)
        self._examples: dict[str, list[str]] = defaultdict(list)
        self._survivors: dict[str, list[Entry]] = defaultdict(list)
        self._dropped: dict[str, list[Entry]] = defaultdict(list)
        self._about_events: set[str] = set()
        self._given: Counter[tuple[str, str]] = Counter()
        self.tried: Counter[str] = Counter()
        self.survived: Counter[str] = Counter()
        on_an_axis: Counter[str] = Counter()
        inputs: Counter[str] = Counter()
        for entry in entries:
            question, original = entry.question, entry.origin == ORIGIN_INPUT
            self._lacking[source_of(question)][question.task_type] += original - (entry.verdict.kind in KEPT)
            if entry.verdict.kind in (*KEPT, *_DID_NOT_SURVIVE) and not entry.critique.safety_finding:
                (self._survivors if entry.verdict.kept else self._dropped)[question.task_type].append(entry)
            if original and entry.verdict.kept:
                self._examples[question.task_type].append(question.question)
            if original:
                inputs[question.task_type] += 1
                on_an_axis[question.task_type] += entry.HasField("axis") or bool(question.sub_pattern)
            counts = (question.sub_pattern or not original) and not entry.HasField("repair")
            if counts and entry.verdict.kind != VERDICT_KIND_PENDING_REVIEW:
                self.tried[question.sub_pattern] += 1
                self.survived[question.sub_pattern] += entry.verdict.kind in KEPT
        for task_type, count in inputs.items():
            if _ABOUT_EVENTS.search(task_type) or 2 * on_an_axis[task_type] > count:
                self._about_events.add(task_type)

    def weight(self, sub_pattern: str) -> float:
        """Its survival rate by Laplace's rule, so that an untried one stands at a half and none falls to zero."""
        return (self.survived[sub_pattern] + 1) / (self.tried[sub_pattern] + 2)

    def count_in(self, repair: Question) -> None:
        """So that no new question is asked for to fill the same place."""
        self._lacking[source_of(repair)][repair.task_type] -= 1

    def next(self, source: str, *, with_frames: bool, of_video: bool = True) -> Brief:
        lacking = self._lacking[source]
        task_type = max(sorted(lacking), key=lacking.__getitem__)
        lacking[task_type] -= 1
        choices = self._axes.sub_patterns if of_video and task_type in self._about_events else _FOR_ANY_TYPE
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
            judged=map(as_judged, (*self._survivors[task_type][-_EXAMPLES:], *self._dropped[task_type][-_EXAMPLES:])),
        )
