"""What a trial found, and whether that passes."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from tests.chaos.faults import GENTLE
from tests.chaos.workload import CONCURRENCY, KINDS


@dataclass
class WorkFindings:
    """Of one kind of work."""

    struck: Counter = field(default_factory=Counter)  # The faults that came while its model was busy, by kind.
    campaigns: int = 0
    differing: int = 0
    resumed: int = 0
    calls_needed: int = 0
    calls_repeated: int = 0
    calls_failed: int = 0
    at_once: Counter = field(default_factory=Counter)  # As in Model.

    @property
    def past_the_limit(self):
        return sum(calls for at_once, calls in self.at_once.items() if at_once > CONCURRENCY)


@dataclass
class Findings:
    waves: list
    work: dict = field(default_factory=lambda: defaultdict(WorkFindings))
    stored_calls_repeated: int = 0
    writes_acknowledged: int = 0
    reviews_acknowledged: int = 0  # They are among those writes.
    writes_lost: int = 0
    tracebacks: int = 0

    @property
    def faults(self):
        return Counter(kind for wave in self.waves for kind, _ in wave)

    def repeats_allowed(self, name):
        """The faults of a wave meet the same calls in flight."""
        return KINDS[name].in_flight * sum(any(kind not in GENTLE for kind, _ in wave) for wave in self.waves)

    @property
    def breaches(self):
        checks = {
            "no review request was acknowledged": not self.reviews_acknowledged,
            "an acknowledged write was lost": self.writes_lost,
            "a call that was stored before a fault was made again": self.stored_calls_repeated,
            "a service logged a traceback": self.tracebacks,
        }
        for name, work in self.work.items():
            checks |= {
                f"{name}: a result differs from the undisturbed run's": work.differing,
                f"{name}: more calls were repeated than allowed": work.calls_repeated > self.repeats_allowed(name),
                f"{name}: fewer calls were made than the undisturbed run needs": work.calls_repeated < 0,
                f"{name}: the replicas together passed the limit on concurrency": (
                    work.past_the_limit > KINDS[name].past_the_limit
                ),
                **{f"{name}: no {kind} struck while it was under way": not work.struck[kind] for kind in self.faults},
            }
        return [breach for breach, found in checks.items() if found]

    def __str__(self):
        works = self.work.values()
        rows = [("Faults, and how many struck", "in all", *self.work)]
        rows += [(f"  {kind}", n, *(work.struck[kind] for work in works)) for kind, n in self.faults.most_common()]
        for label, figures in {
            "Campaigns": [work.campaigns for work in works],
            "  unlike an undisturbed run": [work.differing for work in works],
            "  resumes after a full disk": [work.resumed for work in works],
            "Calls needed": [work.calls_needed for work in works],
            "  made to fail": [work.calls_failed for work in works],
            "  repeated": [work.calls_repeated for work in works],
            "  repeats allowed": [self.repeats_allowed(name) for name in self.work],
            "  begun past the concurrency": [work.past_the_limit for work in works],
        }.items():
            rows.append((label, sum(figures), *figures))
        rows.append(("  most at once", "", *(max(work.at_once, default=0) for work in works)))
        lines = [f"{label:28}" + "".join(f"{cell:>11}" for cell in cells) for label, *cells in rows]
        lines.append(f"Acknowledged writes: {self.writes_acknowledged:,}, of which {self.writes_lost} were lost")
        lines.append(f"Calls repeated though stored before the fault: {self.stored_calls_repeated}")
        return "\n".join(lines)
