"""The gate: whether a period passes, given those before it. docs/statistics.md has the method and its error rates."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from hardbank.services.comparison import paired
from hardbank.services.comparison.paired import Answers, overall_change, pair_answers
from hardbank.services.comparison.series import Judged, Series
from hardbank.shared.domain.periods import answered_enough, versioned_name
from hardbank.shared.names import counted
from hardbank.v1 import analysis_pb2 as pb
from hardbank.v1.analysis_pb2 import GateFailure, PeriodGate
from hardbank.v1.metrics_pb2 import Bucket, Change, Paired
from hardbank.v1.question_pb2 import Bank

# Two-sided levels. The test of a drop takes most of the 5% of periods that may fail by chance, so these are strict.
_SLIDE_LEVEL = 0.005
_FALL_LEVEL = 0.002
_HIDDEN_LEVEL = 0.02
_CLEAR_FALL = 0.02  # On a large bank, a few failed calls are significant too.
_CLEAR_FALL_IN_A_SCENARIO = 0.2
_LARGE_DROP = 1 / 3
_LARGE_DROP_LEVEL = 0.01
_OTHER_SERIES_TRIED = 5
_UNMEASURED = (pb.GATE_CAUSE_LOW_AVAILABILITY, pb.GATE_CAUSE_NOTHING_PAIRED, pb.GATE_CAUSE_CUT_SHORT)


@dataclass(frozen=True)
class Period:
    """The period that is judged."""

    bank: Bank
    overall: Bucket
    answers: Answers
    min_availability: float


def judge(period: Period, series: Series, others: Sequence[Series], answers_of: Callable[[str], Answers]) -> PeriodGate:
    """`others` are the target's other series, the last used first. `answers_of` reads an earlier campaign."""
    return _Judgement(period, answers_of).against(series, others)


class _Judgement:
    def __init__(self, period: Period, answers_of: Callable[[str], Answers]) -> None:
        self._period = period
        self._now = period.answers
        self._answers_of = answers_of
        self._gate = PeriodGate(min_availability=period.min_availability)

    def against(self, series: Series, others: Sequence[Series]) -> PeriodGate:
        gate, overall = self._gate, self._period.overall
        own, carried = series, None
        if own.baseline() is not None:
            series = own.with_forerunners(others)
        elif carried := self._carried_over(others):
            series = Series([*carried.with_forerunners(others).periods, *own.periods], carried.pinned_id)
        if not series.pinned:
            gate.notes.extend(_passed_over_pin(own))
        if baseline := series.baseline():
            gate.baseline_campaign_id, gate.baseline_bank = baseline.campaign_id, versioned_name(baseline.bank)
            gate.baseline_pinned = series.pinned is not None
        if not answered_enough(overall, gate.min_availability):
            message = f"It answered {overall.answered:,} of {counted(overall.attempts, 'attempt')}"
            message += (
                f" ({overall.availability:.1%}), under {gate.min_availability * 100:g}%." if overall.answered else "."
            )
            gate.failures.add(cause=pb.GATE_CAUSE_LOW_AVAILABILITY, message=message)
        elif baseline:
            gate.failures.extend(self._failures(series, baseline, is_carried=carried is not None))
        elif any(failure.cause not in _UNMEASURED for each in series.periods for failure in each.gate.failures):
            message = (
                "Earlier periods failed, and those that passed were deleted or reset, so nothing shows a recovery."
            )
            gate.failures.add(cause=pb.GATE_CAUSE_NOTHING_PAIRED, message=message)
        else:
            self._note_power(overall_change(self._now, self._now))
        if overall.given_up and answered_enough(overall, gate.min_availability):
            left = f"{overall.given_up:,} of {counted(overall.attempts, 'attempt')}"
            message = f"The solver stopped answering, so {left} got no further call."
            gate.failures.add(cause=pb.GATE_CAUSE_CUT_SHORT, message=message)
        gate.passed = not gate.failures
        return gate

    def _carried_over(self, others: Sequence[Series]) -> Series | None:
        """The series that a new one is held to, so that a renamed bank or a new task type lets no drop through."""
        found = [(each, baseline) for each in others if (baseline := each.baseline())][:_OTHER_SERIES_TRIED]
        if not found:
            return None
        bank, asked = self._period.bank, len(self._now)
        sharing = (each for each, old in found if paired.is_enough(len(self._pooled([old])), asked))
        smaller = (
            each
            for each, old in found
            if paired.is_enough(len(self._pooled([old])), len(self._answers_of(old.campaign_id)))
        )
        unsettled = (
            each
            for each, old in found
            if old.bank.name == bank.name and (old.bank.version != bank.version or each.unmended())
        )
        carried = next(chain(sharing, smaller, unsettled), None)
        self._gate.notes.append(
            "Its bank's name, plan or sample is new to this target, so it starts a new series. "
            + ("It is judged against the series before." if carried else "It shares too few questions with the others.")
        )
        return carried

    def _failures(self, series: Series, baseline: Judged, *, is_carried: bool) -> Iterator[GateFailure]:
        before = self._answers_of(baseline.campaign_id)
        change = pair_answers(before, self._now)
        self._gate.change.CopyFrom(change.overall)
        # Another series may ask a part of this one. Within a series, a bank that was cut short must not be a baseline.
        sizes = len(before), len(self._now)
        if not paired.is_enough(change.overall.n, min(sizes) if is_carried else max(sizes)):
            message = (
                f"Of its {counted(len(self._now), 'question')} and its baseline's {len(before):,}, "
                f"{change.overall.n:,} are unchanged and answered in both, which is too few to judge by."
            )
            yield GateFailure(cause=pb.GATE_CAUSE_NOTHING_PAIRED, message=message)
            return
        self._note_power(change.overall)
        if left_out := change.removed + change.edited:
            self._gate.notes.append(f"The baseline has {counted(left_out, 'question')} that it lacks or has edited.")
        if fall := self._fall(series, baseline, before, change):
            yield GateFailure(cause=pb.GATE_CAUSE_AVAILABILITY_FELL, message=fall)
        if drop := next(_drops(change), None):
            yield GateFailure(cause=pb.GATE_CAUSE_DROP, message=f"The pass rate {_fell(*drop)}.")
        elif self._is_large_drop(change.overall):
            message = f"The pass rate {_fell('', change.overall)}. So large a drop fails even where the questions or "
            yield GateFailure(cause=pb.GATE_CAUSE_DROP, message=message + "videos are too few to make it significant.")
        elif lasting := self._lasting_drop(series):
            yield GateFailure(cause=pb.GATE_CAUSE_NOT_RECOVERED, message=lasting)
        elif slide := self._slide(series):
            yield GateFailure(cause=pb.GATE_CAUSE_SLIDE, message=slide)

    def _fall(self, series: Series, baseline: Judged, before: Answers, change: Paired) -> str | None:
        """A clear fall in availability. The pass rate cannot show one, since it leaves out what was not answered."""
        overall = self._period.overall
        if overall.answered == overall.attempts:
            return None
        answered = pair_answers(before, self._now, paired.availability)
        for name, each in _drops(answered):
            if each.adjusted_p_value < _FALL_LEVEL and -each.delta >= (
                _CLEAR_FALL_IN_A_SCENARIO if name else _CLEAR_FALL
            ):
                return f"Availability {_fell(name, each)}."
        if -answered.overall.delta >= _CLEAR_FALL / 2 and not change.regression:
            right = overall_change(before, self._now, paired.right_of_attempts)
            if right.delta < 0 and right.adjusted_p_value < _HIDDEN_LEVEL:
                return f"It answered less, and the share of attempts that got the right answer {_fell('', right)}."
        windows = series.windows()
        fullest = windows.fullest
        if sum(each.availability for each in fullest) / len(fullest) - overall.availability >= _CLEAR_FALL:
            slow = overall_change(self._pooled(fullest), self._now, paired.availability, pooled=True)
            if -slow.delta >= _CLEAR_FALL and slow.adjusted_p_value < _FALL_LEVEL / windows.choices:
                return f"Since {_span(fullest)}, availability {_fell('', slow)}."
        return None

    def _is_large_drop(self, change: Change) -> bool:
        """With a few questions or videos, even a collapse is not significant, and it would become the baseline."""
        could_show = self._gate.HasField("detectable_drop")
        return -change.delta > _LARGE_DROP and (change.p_value < _LARGE_DROP_LEVEL or not could_show)

    def _lasting_drop(self, series: Series) -> str | None:
        """Without this, a drop near the limit of what shows would pass when run again, and become the baseline."""
        if not (failed := series.unmended()[-2:]):
            return None
        level = series.level_before(failed[-1])
        before = self._pooled(level)
        together = pair_answers(before, self._pooled(failed, self._now), pooled=True)
        *then, now = (
            _by_name(pair_answers(before, answers, pooled=True))
            for answers in (*(self._pooled([each]) for each in failed), self._now)
        )
        for name, change in _drops(together):
            least_drop = max(each.get(name, Change()).delta for each in then)
            if now[name].delta < least_drop / 2 < 0:
                self._note_level(level, together.overall)
                return (
                    f"It has not recovered. From {_span(level)} to this period and the {len(failed)} that failed "
                    f"before it, the pass rate {_fell(name, change)}."
                )
        return None

    def _slide(self, series: Series) -> str | None:
        windows = series.windows()
        if not windows.recent:
            return None
        before = self._pooled(level := windows.best)
        if 2 * len(before) < len(self._now):  # The bank has changed much since.
            before = self._pooled(level := windows.latest)
        change = overall_change(before, self._pooled(windows.recent, self._now), pooled=True)
        self._note_level(level, change)
        if not (change.delta < 0 and change.adjusted_p_value < _SLIDE_LEVEL / windows.choices):
            return None
        if overall_change(before, self._now, pooled=True).delta > change.delta / 2:
            return None  # This period has made up most of it.
        return f"From {_span(level)} to the last {len(windows.recent) + 1} periods, the pass rate {_fell('', change)}."

    def _pooled(self, periods: Sequence[Judged], *more: Answers) -> Answers:
        def each_period() -> Iterator[Answers]:  # One at a time, since a large bank's take much memory.
            yield from (self._answers_of(each.campaign_id) for each in periods)
            yield from more

        return paired.pool(each_period(), self._now)

    def _note_power(self, change: Change) -> None:
        if (drop := paired.detectable_drop(change)) is not None:
            self._gate.detectable_drop = drop

    def _note_level(self, level: Sequence[Judged], change: Change) -> None:
        self._gate.level_campaign_ids[:] = [each.campaign_id for each in level]
        self._gate.level_change.CopyFrom(change)


def _passed_over_pin(series: Series) -> Iterator[str]:
    last = series.periods[-1].gate if series.periods else PeriodGate()
    known = {each.campaign_id for each in series.periods}
    if series.pinned_id in known:
        yield f"The pinned period {series.pinned_id} answered too little, so it is passed over."
    elif last.baseline_pinned and last.baseline_campaign_id not in known:
        yield f"The pinned period {last.baseline_campaign_id} no longer counts for this series."


def _by_name(change: Paired) -> dict[str, Change]:
    """The overall change, under an empty name, and then each scenario's."""
    return {"": change.overall, **dict(sorted(change.scenarios.items()))}


def _drops(change: Paired) -> Iterator[tuple[str, Change]]:
    return ((name, each) for name, each in _by_name(change).items() if each.significant and each.delta < 0)


def _fell(scenario: str, change: Change) -> str:
    where = f' in "{scenario}"' if scenario else ""
    return (
        f"fell by {-change.delta * 100:.1f} points{where}, on {counted(change.n, 'paired question')} "
        f"(p = {change.adjusted_p_value:.2g})"
    )


def _span(periods: Sequence[Judged]) -> str:
    first = periods[0].campaign_id
    return first if len(periods) == 1 else f"the {len(periods)} periods that began with {first}"
