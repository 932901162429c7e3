"""The check that opens a round: which questions are gated, which are invalid, and what deserves a warning."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from hardbank.services.orchestrator.campaign.settings import axis_table
from hardbank.services.orchestrator.campaign.unshown import Unshown
from hardbank.shared import names
from hardbank.shared.config.settings import suggestion
from hardbank.shared.domain import images
from hardbank.shared.domain.material_ids import listed_id
from hardbank.shared.domain.questions import (
    cites_past,
    grading_error,
    of_task_types,
    repeated_options,
    stands_on_its_passage,
    task_type_key,
)
from hardbank.shared.domain.verdicts import decided, shortfall, urgency
from hardbank.shared.errors import InvalidInputError
from hardbank.v1 import verdict_pb2 as pb
from hardbank.v1.campaign_pb2 import HardenSettings
from hardbank.v1.materials_pb2 import Material
from hardbank.v1.question_pb2 import Question
from hardbank.v1.verdict_pb2 import Critique, Entry, Verdict

_EXAMPLES = 5
_LATE_TEXT = "Videos that end before most of their timed text starts, which may be in milliseconds or a longer video's"
_VIDEOS_NAMED = 20
_NO_MATERIAL = Material()
_HELD = {
    pb.CRITIQUE_RESULT_LOW_CONFIDENCE: pb.VERDICT_KIND_LOW_CONFIDENCE,
    pb.CRITIQUE_RESULT_NEEDS_REVIEW: pb.VERDICT_KIND_PENDING_REVIEW,
}


class Intake:
    """Makes an entry of each of a bank's questions, in order, and gathers the warnings."""

    def __init__(self, settings: HardenSettings, materials: Mapping[str, Material], *, flips: bool = True) -> None:
        self.gated = 0
        self.to_ask: list[str] = []
        self.videos: set[str] = set()
        self.most_images = 0
        self.has_passages = False  # Whether new questions can be written from some passage.
        self.unshown = Unshown()  # Only admission fills it.
        self._settings = settings
        self._materials = materials
        self._flips = flips
        self._axes = axis_table(settings)
        self._task_types: Counter[str] = Counter()
        self._first_defect = ""
        self._notes: dict[tuple[str, int], dict[str, None]] = defaultdict(dict)

    @property
    def full(self) -> bool:
        return 0 < self._settings.limit <= self.gated

    @property
    def taken(self) -> int:
        return self._task_types.total()

    @property
    def has_video(self) -> bool:
        return any(self._materials.get(video_id, _NO_MATERIAL).has_video for video_id in self.videos)

    def take(self, question: Question, position: int = 0, number: int = 1, critique: Critique | None = None) -> Entry:
        material = self._materials.get(listed_id(question, self._materials), _NO_MATERIAL)
        entry = Entry(
            question=question,
            round=number,
            origin=pb.ORIGIN_INPUT if number == 1 else pb.ORIGIN_GENERATED,
            position=position,
            material_id=material.material_id,
            material_problem=material.problem,
            critique=critique,
            axis=self._axes.axis_of(question),
        )
        entry.verdict.CopyFrom(self._verdict(entry))
        return entry

    def note(self, warning: str, example: str, most_examples: int = _EXAMPLES) -> None:
        self._notes[warning, most_examples][example] = None

    def warnings(self) -> list[str]:
        present = set(map(task_type_key, self._task_types))
        absent = [name for name in self._settings.filter_task_types if task_type_key(name) not in present]
        found = [f'No question has the task type "{name}". {suggestion(name, self._task_types)}' for name in absent]
        return found + [
            f"{warning} ({len(examples):,}): {names.some(examples, most)}."
            for (warning, most), examples in self._notes.items()
        ]

    def require_work(self) -> None:
        """Refuses a bank that would leave the solver nothing to answer."""
        if not self.gated:
            present = ", ".join(f"{name or '(none)'} ({count:,})" for name, count in self._task_types.most_common(50))
            raise InvalidInputError(
                f"no question has the task type {' or '.join(self._settings.filter_task_types)}. "
                f"The types in the bank are: {present}",
                reason="NO_MATCHING_TASK_TYPE",
            )
        if not self.to_ask:
            raise InvalidInputError(
                f"none of the {names.counted(self.gated, 'question')} can be graded. {self._first_defect}",
                reason="NO_VALID_QUESTION",
            )

    def _verdict(self, entry: Entry) -> Verdict:
        question = entry.question
        self._task_types[question.task_type] += 1
        is_gated = of_task_types(question, self._settings.filter_task_types)
        if not (is_gated or question.unreadable):  # An unreadable row's type is unknown, and it must not be kept.
            verdict = decided(pb.VERDICT_KIND_NOT_GATED, f'Its task type, "{question.task_type}", is not gated.')
            verdict.kept = self._settings.keep_ungated
            return verdict
        self.gated += is_gated
        if entry.critique.result in _HELD:
            held = Verdict(review_urgency=urgency(entry.critique))
            return decided(_HELD[entry.critique.result], f"Its draft {shortfall(entry.critique)}.", held)
        if fault := grading_error(question):
            reason = f"Row {question.row} is invalid: {fault}."
            self._first_defect = self._first_defect or reason
            self.note("Invalid questions, which are left out", f"row {question.row} ({fault})")
            return decided(pb.VERDICT_KIND_INVALID, reason)
        self._note_problems(entry)
        return decided(pb.VERDICT_KIND_UNDECIDED, "It has not been through the gates yet.")

    def _note_problems(self, entry: Entry) -> None:
        question = entry.question
        self.to_ask.append(question.question_id)
        if question.video_id:
            self.videos.add(listed := listed_id(question, self._materials))
            if entry.material_problem:
                self.note("Videos that cannot be used", entry.material_problem, _VIDEOS_NAMED)
            elif self._materials and not entry.material_id:
                self.note("Videos that the materials do not cover", question.video_id, _VIDEOS_NAMED)
            elif listed in self._materials and self._materials[listed].text_is_late:
                self.note(_LATE_TEXT, question.video_id, _VIDEOS_NAMED)
            if (video := self._materials.get(listed)) and video.has_video and cites_past(question, video.duration):
                self.note("Questions that cite a time past the end of their video", question.question_id)
        self.has_passages |= stands_on_its_passage(question)
        self.most_images = max(self.most_images, len(question.images))
        if images.problem(question):
            self.note("Questions with an image that cannot be shown", question.question_id)
        if repeated_options(question.options):
            self.note("Questions that repeat a distractor", question.question_id)
        if not self._flips:
            return
        if question.sub_pattern and question.sub_pattern not in self._axes.sub_patterns:
            self.note("Unknown sub-patterns, whose axis is taken from the wording", question.sub_pattern)
        if question.HasField("mirror") and not entry.HasField("axis"):
            self.note("Questions whose mirror goes unused, since they have no known axis", question.question_id)
