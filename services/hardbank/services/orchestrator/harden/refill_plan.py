"""How a refill is spread over the videos, and how its questions are named."""

import heapq
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from hardbank.shared.domain.axes import AxisTable, axis_words
from hardbank.shared.domain.questions import LETTERS, key_index, refer_to_each_other
from hardbank.shared.domain.verdicts import FILLS_THE_BANK
from hardbank.v1.question_pb2 import Question
from hardbank.v1.verdict_pb2 import ORIGIN_INPUT, VERDICT_KIND_NOT_GATED, Entry

_NUMBERED = re.compile(r"(.*?)([0-9]{1,9})", re.DOTALL)


class RefillPlan:
    """The same bank and verdicts always give the same plan, so a refill that is repeated writes the same questions."""

    def __init__(self, bank: Iterable[Question], entries: Sequence[Entry], axes: AxisTable) -> None:
        self._axes = axes
        self.earlier: dict[str, list[Question]] = defaultdict(list)
        self._last_number: dict[str, int] = {}
        for question in (*bank, *(entry.question for entry in entries if entry.origin != ORIGIN_INPUT)):
            self._remember(question)

        gated = [entry for entry in entries if entry.verdict.kind != VERDICT_KIND_NOT_GATED]
        self.kept = sum(entry.verdict.kind in FILLS_THE_BANK for entry in gated)
        self.materials = {entry.question.video_id: entry.material_id for entry in gated if entry.material_id}
        self._keys = Counter(entry.question.answer for entry in gated if entry.verdict.kept)
        self._lacking: Counter[str] = Counter()
        self._task_types: dict[object, Counter[str]] = defaultdict(Counter)
        for entry in gated:
            fills = entry.verdict.kind in FILLS_THE_BANK
            self._lacking[entry.question.video_id] += (entry.origin == ORIGIN_INPUT) - fills
            for group in self._groups(entry.question):
                self._task_types[group][entry.question.task_type] += 1
        counts = Counter(len(entry.question.options) for entry in gated if 2 <= len(entry.question.options) <= 26)
        self.option_count = counts.most_common(1)[0][0]

    def quotas(self, wanted: int, most_each: int) -> dict[str, int]:
        """Each question goes to the video that has lost the most, of those that can still give one."""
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
        self._balance(draft)
        prefix, width = self._sequence(draft)
        draft.question_id = f"{prefix}{self._last_number.get(prefix, 0) + 1:0{width}d}"
        self._lacking[draft.video_id] -= 1
        self._remember(draft)

    def _balance(self, draft: Question) -> None:
        """Turns its options until its key is where the bank has the fewest, since a solver could learn a favourite."""
        if (key := key_index(draft)) is None or len(draft.options) > len(LETTERS) or refer_to_each_other(draft.options):
            return
        options = list(draft.options)
        place = min(range(len(options)), key=lambda at: (self._keys[LETTERS[at]], (at - key) % len(options)))
        shift = (key - place) % len(options)
        draft.options[:], draft.answer = options[shift:] + options[:shift], LETTERS[place]
        self._keys[draft.answer] += 1

    def _remember(self, question: Question) -> None:
        self.earlier[question.video_id].append(question)
        if found := _NUMBERED.fullmatch(question.question_id):
            self._last_number[found[1]] = max(self._last_number.get(found[1], 0), int(found[2]))

    def _groups(self, question: Question) -> list[object]:
        """The groups that it belongs to, the closest first: pole, axis, video."""
        axis = self._axes.axis_of(question)
        if axis is None:
            return [("video", question.video_id)]
        poles = tuple(word.early for word in axis_words(question.question, axis))
        return [("pole", axis.name, poles), ("axis", axis.name), ("video", question.video_id)]

    def _sequence(self, draft: Question) -> tuple[str, int]:
        """The prefix and digit count of the video's ids, with the draft's own task type where ids name theirs."""
        siblings = sorted(self.earlier[draft.video_id], key=lambda other: other.task_type != draft.task_type)
        for other in siblings:
            if found := _NUMBERED.fullmatch(other.question_id):
                prefix = found[1]
                if len(other.task_type) > 1 and other.task_type in prefix.removeprefix(draft.video_id):
                    start = len(draft.video_id) if prefix.startswith(draft.video_id) else 0
                    prefix = prefix[:start] + prefix[start:].replace(other.task_type, draft.task_type, 1)
                return prefix, len(found[2]) if found[2].startswith("0") else 1
        return "_".join(filter(None, (draft.video_id, draft.task_type))) + "_", 4
