"""How often the gate fails a simulated agent that does not change, and how soon one that slides.

Run: python -m tests.benchmarks.gate. The agent is simulated, and the rule is the one that the service runs.
"""

import argparse
import random
import statistics
from collections import Counter
from dataclasses import dataclass

from hardbank.services.comparison import gate, paired
from hardbank.services.comparison.series import Judged, Series
from hardbank.shared import names
from hardbank.v1.metrics_pb2 import Bucket
from hardbank.v1.question_pb2 import Bank
from hardbank.v1.trial_pb2 import Trial
from tests.benchmarks.workload import conclude

MOST_FALSE_ALARMS = 0.05
BANK = Bank(name="bank", version=1)


class Weeks:
    """A series that is judged period by period. A period is a list of True, False or None for no answer."""

    def __init__(self, per_video=0, scenarios=4):
        self.judged, self.pinned_id = [], ""
        self._answers, self._questions = {}, []
        self._per_video, self._scenarios = per_video, scenarios

    def add(self, period, least=0.9):
        for at in range(len(self._questions), len(period)):
            video = f"v{at // self._per_video}" if self._per_video else ""
            self._questions.append((Trial(question_id=f"q{at}", video_id=video), {f"s{at % self._scenarios}"}))
        answers = {
            trial.question_id: paired.Asked(trial, scenarios, 1, int(right is not None), int(bool(right)))
            for (trial, scenarios), right in zip(self._questions, period, strict=False)
        }
        answered = sum(right is not None for right in period)
        overall = Bucket(attempts=len(period), answered=answered, availability=answered / len(period))
        series = Series(self.judged, self.pinned_id)
        verdict = gate.judge(gate.Period(BANK, overall, answers, least), series, [], self._answers.__getitem__)
        self._answers[name := f"week{len(self.judged) + 1}"] = answers
        self.judged.append(Judged(name, BANK, overall.availability, verdict))
        return verdict


@dataclass
class Agent:
    """Right on about 70%. It is sure of most questions, and about 15% of its answers change between two periods."""

    chance: random.Random
    questions: int
    errors: float = 0.02
    per_video: int = 0  # With videos, it has a good or a bad day on each.

    def __post_init__(self):
        self.odds = [self.chance.betavariate(0.39, 0.167) for _ in range(self.questions)]

    def period(self, drop=0.0):
        draw, keep = self.chance.random, 1 - drop / statistics.fmean(self.odds)
        luck = [draw() for _ in range(self.questions)]
        if size := self.per_video:
            luck = [luck[at - at % size] if draw() < 0.7 else each for at, each in enumerate(luck)]
        return [
            None if draw() < self.errors else each < odds * keep for each, odds in zip(luck, self.odds, strict=True)
        ]


def false_alarms(questions, series, weeks, *, best_of=1, per_video=0, seed=0):
    """The share of judged weeks that fail, and the causes. The first period is the luckiest of `best_of`."""
    chance, causes, failed = random.Random(seed), Counter(), 0
    for _ in range(series):
        agent, run = Agent(chance, questions, per_video=per_video), Weeks(per_video)
        run.add(
            max((agent.period() for _ in range(best_of)), key=lambda each: each.count(True) / (1 + each.count(False)))
        )
        for _ in range(weeks - 1):
            verdict = run.add(agent.period())
            failed += not verdict.passed
            causes.update(names.GATE_CAUSES[each.cause] for each in verdict.failures)
    return failed / (series * (weeks - 1)), dict(causes)


def slides(questions, series, *, steady=1, further=0, seed=0):
    """For each series that loses a point a week: the week of its first failure, and the failures in `further` more."""
    chance, found = random.Random(seed), []
    for _ in range(series):
        agent, run = Agent(chance, questions), Weeks()
        for _ in range(steady):
            run.add(agent.period())
        week = next(week for week in range(1, 60) if not run.add(agent.period(week / 100)).passed)
        found.append((week, sum(not run.add(agent.period((week + more + 1) / 100)).passed for more in range(further))))
    return found


def power(questions, series, *, seed=0):
    """The drop that the gate says it would show, how often one of that size fails, and how often again on a rerun."""
    chance, sizes, failed, again = random.Random(seed), [], 0, 0
    for _ in range(series):
        agent, run = Agent(chance, questions), Weeks()
        first = agent.period()
        run.add(first)
        sizes.append(size := run.add(agent.period()).detectable_drop)
        (run := Weeks()).add(first)
        if not run.add(agent.period(size)).passed:
            failed += 1
            again += not run.add(agent.period(size)).passed
    return statistics.median(sizes), failed / series, again / failed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="times as many series")
    scale = parser.parse_args().scale
    rates = []
    print("An unchanged agent: questions, series x weeks, kind, weeks that fail, causes")
    for questions, series, weeks, kind in [
        (100, 100, 52, {}),
        (300, 50, 52, {}),
        (1000, 25, 52, {}),
        (5000, 10, 52, {}),
        (300, 10, 260, {}),
        (300, 50, 52, {"best_of": 20}),
        (300, 50, 52, {"per_video": 8}),
    ]:
        rate, causes = false_alarms(questions, count := max(round(series * scale), 1), weeks, **kind)
        rates.append(rate)
        print(f"{questions:6,} {count:4} x {weeks:3} {kind or ''!s:18} {rate:6.1%}  {causes}", flush=True)
    print("A point a week: questions, steady weeks before, median week caught, 90% by, latest, red in the next 4")
    for questions in (100, 300, 1000, 5000):
        for steady in (1, 12):
            found = slides(questions, max(round((50 if questions < 5000 else 10) * scale), 2), steady=steady, further=4)
            weeks, red = sorted(week for week, _ in found), statistics.fmean(more for _, more in found) / 4
            figures = f"{statistics.median(weeks):5g} {weeks[len(weeks) * 9 // 10]:4} {weeks[-1]:4} {red:6.0%}"
            print(f"{questions:6,} {steady:3} {figures}", flush=True)
    print("A drop of the size that the gate states: questions, size, fails, fails again when rerun")
    for questions in (100, 300, 1000, 5000):
        size, failed, again = power(questions, max(round(200 * scale), 10))
        print(f"{questions:6,} {size:6.1%} {failed:6.0%} {again:6.0%}", flush=True)
    sentence = f"an unchanged agent fails at most {max(rates):.1%} of its weeks; the limit is {MOST_FALSE_ALARMS:.0%}"
    conclude((sentence, max(rates) <= MOST_FALSE_ALARMS))


if __name__ == "__main__":
    main()
