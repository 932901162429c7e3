"""Which earlier periods a period is judged against. docs/statistics.md has the method."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hardbank.shared.domain.periods import is_good, is_outage
from hardbank.v1 import analysis_pb2 as pb
from hardbank.v1.analysis_pb2 import PeriodGate
from hardbank.v1.question_pb2 import Bank

_LEVEL_PERIODS = 6  # Enough that one lucky period does not set the level.
_RECENT_PERIODS = 3
_DROPS = (pb.GATE_CAUSE_DROP, pb.GATE_CAUSE_SLIDE, pb.GATE_CAUSE_NOT_RECOVERED)


class Judged(NamedTuple):
    campaign_id: str
    bank: Bank
    availability: float
    gate: PeriodGate


class Windows(NamedTuple):
    """The periods that are pooled to find what no single one shows. Each list has the oldest first."""

    recent: list[Judged]  # Pooled with the period that is judged.
    best: list[Judged]  # The consecutive good periods with the highest pass rate.
    latest: list[Judged]
    fullest: list[Judged]  # Those with the highest availability.
    choices: int  # How many separate stretches `best` and `fullest` were picked from.


@dataclass(frozen=True)
class Series:
    """The periods with one plan fingerprint that came before some period, the oldest first."""

    periods: Sequence[Judged] = ()
    pinned_id: str = ""

    @property
    def pinned(self) -> Judged | None:
        return next((each for each in self.periods if self._is_pinned(each)), None)

    def baseline(self, preferred: Collection[str] = ()) -> Judged | None:
        """The pinned period, or else the last good one. One of `preferred` comes before a later one that is not."""
        if pinned := self.pinned:
            return pinned
        good = self._good()[::-1]
        return next((each for each in good if each.campaign_id in preferred), good[0] if good else None)

    def with_forerunners(self, others: Sequence["Series"]) -> "Series":
        """Adds the periods of the series that this one took over from, so that a slide shows across the change."""
        first = next(filter(self._is_good, self.periods))
        for other in others:
            ids = [each.campaign_id for each in other.periods]
            if first.gate.baseline_campaign_id in ids:
                before = other.periods[: ids.index(first.gate.baseline_campaign_id) + 1]
                rest = [each for each in others if each is not other]
                return Series([*before, *self.periods], self.pinned_id).with_forerunners(rest)
        return self

    def unmended(self) -> list[Judged]:
        """The periods since the last good one that failed on their pass rate."""
        since = max((at + 1 for at, each in enumerate(self.periods) if self._is_good(each)), default=0)
        return [each for each in self.periods[since:] if any(fail.cause in _DROPS for fail in each.gate.failures)]

    def windows(self) -> Windows:
        """For a series that has a baseline. A failure that was mended is in no window."""
        good, failed = self._good(), self.unmended()
        count = max(min(_RECENT_PERIODS, (len(good) + len(failed) + 1) // 2) - 1, 0)
        recent = [*good[1:], *failed][-count:] if count else []
        earlier = good[:1] if self.pinned else good[: len(good) - max(count - len(failed), 0)]
        heights = self._heights()
        return Windows(
            recent,
            best=_highest(earlier, heights),
            latest=earlier[-_LEVEL_PERIODS:],
            fullest=_highest(earlier, {each.campaign_id: each.availability for each in earlier}),
            choices=math.ceil(len(earlier) / _LEVEL_PERIODS),
        )

    def level_before(self, failed: Judged) -> list[Judged]:
        """What a failed period fell from: the level that showed its slide, or else the last good periods."""
        good = self._good()
        if self.pinned:
            return good[:1]
        slid = all(each.cause != pb.GATE_CAUSE_DROP for each in failed.gate.failures)
        level = [each for each in good if slid and each.campaign_id in failed.gate.level_campaign_ids]
        return level or good[-_LEVEL_PERIODS:]

    def _is_good(self, period: Judged) -> bool:
        return is_good(period.gate) or self._is_pinned(period)

    def _is_pinned(self, period: Judged) -> bool:
        """0.1.0 could pin an outage."""
        return period.campaign_id == self.pinned_id and not is_outage(period.gate)

    def _good(self) -> list[Judged]:
        """The good periods, from the pinned one or else the last that was accepted."""
        good = [each for each in self.periods if self._is_good(each)]
        accepted = [at for at, each in enumerate(good) if each.gate.HasField("accept_time")]
        return good[good.index(pinned) if (pinned := self.pinned) else max(accepted, default=0) :]

    def _heights(self) -> dict[str, float]:
        """Each period's paired changes added up. Unlike its pass rate, that does not move when the bank does."""
        heights: dict[str, float] = {}
        last = 0.0
        for each in filter(self._is_good, self.periods):
            last = heights[each.campaign_id] = (
                heights.get(each.gate.baseline_campaign_id, last) + each.gate.change.delta
            )
        return heights


def _highest(periods: list[Judged], values: Mapping[str, float]) -> list[Judged]:
    """The consecutive periods with the highest sum, and of equals the latest, whose bank is likeliest to pair."""
    size = min(_LEVEL_PERIODS, len(periods))
    stretches = [periods[at : at + size] for at in range(len(periods) - size, -1, -1)]
    return max(stretches, key=lambda stretch: round(sum(values[each.campaign_id] for each in stretch), 9))
