"""Reads a stored calibration in the shapes that the console, the terminal and the report show."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, groupby
from typing import TYPE_CHECKING

from hardbank.clients.presentation import plots
from hardbank.clients.presentation.labels import holdout_mean
from hardbank.clients.presentation.plots import ItemPlot, Located, item_plot
from hardbank.shared.domain.campaigns import holdout_results
from hardbank.shared.domain.identity import keyed_hash
from hardbank.shared.domain.questions import LETTERS
from hardbank.v1 import verdict_store_pb2 as pb
from hardbank.v1.calibration_pb2 import Calibration, ItemCalibration
from hardbank.v1.question_pb2 import Question
from hardbank.v1.report_pb2 import Report
from hardbank.v1.review_pb2 import Review
from hardbank.v1.verdict_pb2 import Entry

if TYPE_CHECKING:
    from hardbank.v1.verdict_store_pb2_grpc import VerdictStoreServiceStub

NO_ANSWER = "-"
_PAGE = 1000
_SUSPECTS_IN_REPORT = 100
_QUESTIONS_IN_REPORT = 300  # More only to give each point of the plot one.


@dataclass(frozen=True)
class Summary:
    plot: ItemPlot
    suspects: Sequence[str]  # Their ids, the most suspect first.
    ranked: Sequence[str]  # The ids of all that can be graded, in the same order.


@dataclass(frozen=True)
class Picks:
    """What the models made of one question."""

    item: ItemCalibration
    question: Question  # As they saw it, which a reviewer may have edited since.
    entry: Entry
    models: Sequence[str]

    def places(self) -> dict[str, list[int]]:
        """For each letter, and for NO_ANSWER, the places in the ranking of the models that gave it."""
        found = defaultdict(list)
        for place, pick in enumerate(self.item.picks, 1):
            found[pick].append(place)
        return dict(found)


@dataclass(frozen=True)
class Excerpt:
    """As much of a calibration as one file of bounded size can show."""

    summary: Summary
    suspects: Sequence[str]
    questions: dict[str, Picks]  # By id.
    numbers: dict[str, int]  # By id, for anchors. An id can hold any character.


class StoredCalibration:
    def __init__(self, store: "VerdictStoreServiceStub", calibration: Calibration) -> None:
        self.calibration = calibration
        self._store = store
        self._campaign_id = calibration.campaign_id
        self._models = [each.name for each in calibration.models]

    @classmethod
    def find(cls, store: "VerdictStoreServiceStub", campaign_id: str) -> "StoredCalibration | None":
        found = store.GetCalibration(pb.GetCalibrationRequest(campaign_id=campaign_id))
        return cls(store, found.calibration) if found.HasField("calibration") else None

    @classmethod
    def of(cls, store: "VerdictStoreServiceStub", report: Report) -> "StoredCalibration | None":
        return cls(store, report.calibration) if report.HasField("calibration") else None

    def summary(self) -> Summary:
        """Reads every item."""
        located, suspects, ranked = [], [], []
        for item in self._items():
            if item.HasField("difficulty"):
                located.append(Located(item.question_id, item.difficulty, item.discrimination, is_suspect(item)))
            if is_suspect(item):
                suspects.append(item.question_id)
            if item.HasField("suspicion"):
                ranked.append(item.question_id)
        return Summary(item_plot(located), suspects, ranked)

    def excerpt(self) -> Excerpt:
        summary = self.summary()
        suspects = summary.suspects[:_SUSPECTS_IN_REPORT]
        chosen = dict.fromkeys(chain(suspects, (point.question_ids[0] for point in summary.plot.points)))
        for question_id in summary.ranked:
            if len(chosen) < _QUESTIONS_IN_REPORT:
                chosen[question_id] = None
        return Excerpt(summary, suspects, self.picks(list(chosen)), {each: at for at, each in enumerate(chosen, 1)})

    def picks(self, question_ids: Sequence[str]) -> dict[str, Picks]:
        """For up to 1,000 ids, in their order. A question that was not calibrated is left out."""
        entries = {entry.question.question_id: entry for entry in self._entries(question_ids)}
        return self.picks_of([entries[each] for each in question_ids if each in entries])

    def picks_of(self, entries: Sequence[Entry]) -> dict[str, Picks]:
        ids = [entry.question.question_id for entry in entries]
        items = {item.question_id: item for item in self._items(ids)} if ids else {}
        return {
            question_id: Picks(item, self._as_seen(entry, item), entry, self._models)
            for question_id, entry in zip(ids, entries, strict=True)
            if (item := items.get(question_id)) is not None
        }

    def _as_seen(self, entry: Entry, item: ItemCalibration) -> Question:
        if not entry.edits or keyed_hash(entry.question) == item.keyed_hash:
            return entry.question
        asked = pb.GetEntryRequest(campaign_id=self._campaign_id, question_id=item.question_id)
        versions = [each.question for each in self._store.GetEntry(asked).earlier]
        return next((each for each in versions if keyed_hash(each) == item.keyed_hash), entry.question)

    def _items(self, question_ids: Sequence[str] = ()) -> Iterator[ItemCalibration]:
        asked = pb.ListCalibrationItemsRequest(
            campaign_id=self._campaign_id, question_ids=question_ids, by_suspicion=True, page_size=_PAGE
        )
        while True:
            page = self._store.ListCalibrationItems(asked)
            yield from page.items
            if not page.next_page_token:
                return
            asked.page_token = page.next_page_token

    def _entries(self, question_ids: Sequence[str]) -> Iterator[Entry]:
        asked = pb.ListEntriesRequest(campaign_id=self._campaign_id, question_ids=question_ids, page_size=_PAGE)
        while question_ids:  # With none it would list them all.
            page = self._store.ListEntries(asked)
            yield from page.entries
            if not page.next_page_token:
                return
            asked.page_token = page.next_page_token


def is_suspect(item: ItemCalibration) -> bool:
    """Whether something speaks against a question that can be graded."""
    return bool(item.reason) and item.HasField("suspicion")


def picks_under_review(store: "VerdictStoreServiceStub", review: Review) -> Picks | None:
    """What its campaign's models made of this very version of the question, if they were asked it."""
    stored = StoredCalibration.find(store, review.campaign_id) if review.campaign_id else None
    question = review.entry.question
    as_asked = Entry(question=question)  # With no edits, no earlier version is looked up.
    found = stored.picks_of([as_asked]).get(question.question_id) if stored else None
    return found if found and found.item.keyed_hash == keyed_hash(question) else None


def runs(places: Sequence[int]) -> str:
    """Rising numbers in short, such as "1-4, 7, 8"."""
    parts = []
    for _, run in groupby(enumerate(places), lambda each: each[1] - each[0]):
        numbers = [str(place) for _, place in run]
        parts += [f"{numbers[0]}-{numbers[-1]}"] if len(numbers) > 2 else numbers
    return ", ".join(parts)


# What calibration_parts.html needs of a template environment, beside the filters number, percent and counted.
TEMPLATE_GLOBALS = {
    "plots": plots,
    "holdout_results": holdout_results,
    "holdout_mean": holdout_mean,
    "runs": runs,
    "LETTERS": LETTERS,
}
