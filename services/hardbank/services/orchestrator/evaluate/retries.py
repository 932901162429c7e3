"""When a repeated request is given an earlier evaluation, and when that is too old to pass as this period's."""

from datetime import UTC, datetime, timedelta

from hardbank.services.orchestrator.campaign.lifecycle import warn
from hardbank.services.orchestrator.evaluate import plans
from hardbank.shared.domain.periods import min_availability
from hardbank.v1.campaign_pb2 import Campaign

_RESULT_KEPT = timedelta(hours=1)
_OVERDUE = timedelta(hours=12)  # Under a day, so that a nightly job does not take up last night's.
_OVERDUE_IN_BATCHES = timedelta(days=3)  # A batch may take a day, and is paid for already.


def serves(earlier: Campaign, asked: Campaign, now: datetime, *, superseded: bool = False) -> bool:
    """Whether an evaluation with the request's identity, which nobody has acknowledged, answers the request.

    `superseded` says that a later one has completed, whose answers are newer.
    """
    if earlier.evaluation.HasField("measured_time"):
        is_old = now - earlier.evaluation.measured_time.ToDatetime(UTC) > _RESULT_KEPT
        if is_old or superseded or min_availability(earlier) != min_availability(asked):  # Its verdict is settled.
            return False
    return not (asked.evaluate.recent_only and (superseded or _is_overdue(earlier, now)))


def take_up(campaign: Campaign, asked: Campaign, now: datetime) -> None:
    """Gives an unfinished evaluation the settings of the request that goes on with it."""
    spec = campaign.evaluate
    spec.solver.CopyFrom(asked.evaluate.solver)
    spec.analyst.CopyFrom(asked.evaluate.analyst)
    spec.min_availability = min_availability(asked)
    if _is_overdue(campaign, now):
        began = f"{campaign.create_time.ToDatetime():%Y-%m-%d %H:%M} UTC"
        warn(campaign, f"This evaluation began on {began}, so some of its answers are that old.")


def _is_overdue(campaign: Campaign, now: datetime) -> bool:
    last_offset = plans.real_seconds(campaign.evaluate, plans.offsets(campaign.evaluate.plan)[-1])
    allowed = _OVERDUE_IN_BATCHES if campaign.limits.batch else _OVERDUE
    return now - campaign.create_time.ToDatetime(UTC) > timedelta(seconds=last_offset) + allowed
