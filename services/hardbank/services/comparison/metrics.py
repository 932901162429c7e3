"""A campaign's metrics as a pure function of its trials, and the diff of two campaigns' metrics."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from hardbank.shared.domain.statistics import percentile
from hardbank.shared.domain.trials import is_right, was_given_up
from hardbank.v1.metrics_pb2 import Bucket, BucketDiff, Latency, MetricDiff, Metrics
from hardbank.v1.trial_pb2 import Trial
from hardbank.v1.verdict_pb2 import OUTCOME_ANSWERED, OUTCOME_ERROR


def measure(trials: Sequence[Trial], planned: Iterable[str] = ()) -> Metrics:
    """A `planned` scenario is listed even if nothing of it has been asked."""
    groups: dict[str, list[Trial]] = {name: [] for name in planned} | by_scenario(trials)
    return Metrics(overall=_bucket(trials), scenarios={name: _bucket(group) for name, group in groups.items()})


def by_scenario(trials: Iterable[Trial]) -> dict[str, list[Trial]]:
    groups: dict[str, list[Trial]] = defaultdict(list)
    for trial in trials:
        groups[trial.scenario].append(trial)
    return groups


def diff(baseline: Metrics, current: Metrics) -> MetricDiff:
    return MetricDiff(
        overall=_bucket_diff(baseline.overall, current.overall),
        scenarios={
            name: _bucket_diff(baseline.scenarios.get(name), current.scenarios.get(name))
            for name in {*baseline.scenarios, *current.scenarios}
        },
    )


def _bucket(trials: Sequence[Trial]) -> Bucket:
    answered = [trial for trial in trials if trial.outcome == OUTCOME_ANSWERED]
    right = sum(map(is_right, answered))
    times = sorted(trial.latency.ToNanoseconds() / 1e6 for trial in answered if trial.HasField("latency"))
    return Bucket(
        attempts=len(trials),
        answered=len(answered),
        right=right,
        errors=sum(trial.outcome == OUTCOME_ERROR for trial in trials),
        given_up=sum(map(was_given_up, trials)),
        pass_rate=right / len(answered) if answered else None,
        availability=len(answered) / len(trials) if trials else None,
        latency_ms=_latency(times) if times else None,
    )


def _latency(times: Sequence[float]) -> Latency:
    return Latency(mean=sum(times) / len(times), p50=percentile(times, 50), p95=percentile(times, 95))


def _bucket_diff(before: Bucket | None, after: Bucket | None) -> BucketDiff:
    change = BucketDiff(baseline=before, current=after)
    if before is None or after is None:
        return change
    if before.answered and after.answered:
        change.pass_rate_delta = after.pass_rate - before.pass_rate
    if before.attempts and after.attempts:
        change.availability_delta = after.availability - before.availability
    if before.HasField("latency_ms") and after.HasField("latency_ms"):
        old, new = before.latency_ms, after.latency_ms
        change.latency_ms_delta.CopyFrom(
            Latency(mean=new.mean - old.mean, p50=new.p50 - old.p50, p95=new.p95 - old.p95)
        )
    return change
