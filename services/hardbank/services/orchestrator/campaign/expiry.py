"""When a campaign that has stopped unfinished is due a reminder, and when it expires."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from hardbank.shared import names
from hardbank.shared.domain import reviews
from hardbank.shared.domain.campaigns import IDLE
from hardbank.v1 import campaign_pb2 as pb
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.review_pb2 import REVIEW_PURPOSE_HOLD, REVIEW_STATE_OPEN, ReviewCount


def update_times(campaign: Campaign, now: datetime) -> None:
    """Sets the idle and expiry times when a campaign stops, and clears them when it runs again."""
    if campaign.state not in IDLE:
        for field in ("idle_time", "expire_time", "reminded_days"):
            campaign.ClearField(field)
    elif not campaign.HasField("idle_time"):
        campaign.idle_time.FromDatetime(now)
        if campaign.HasField("checkpoint_lifetime"):
            campaign.expire_time.FromDatetime(now + campaign.checkpoint_lifetime.ToTimedelta())


def is_expired(campaign: Campaign, now: datetime) -> bool:
    return campaign.HasField("expire_time") and campaign.expire_time.ToDatetime(UTC) <= now


def reminder_due(campaign: Campaign, tiers: Iterable[int], now: datetime) -> int:
    """The tier to remind of, or 0. After downtime that is only the highest which has been reached."""
    if campaign.state == pb.CAMPAIGN_STATE_FAILED or not campaign.HasField("idle_time"):
        return 0
    return max((tier for tier in tiers if campaign.reminded_days < tier <= _days(campaign, now)), default=0)


def reminder(campaign: Campaign, tier: int, counts: Sequence[ReviewCount], now: datetime) -> dict[str, object]:
    """A reminder's data. The state's own reason stays out, since it can quote a model's reply."""
    holds = [each for each in counts if (each.purpose, each.state) == (REVIEW_PURPOSE_HOLD, REVIEW_STATE_OPEN)]
    by_urgency = {reviews.URGENCIES[each.urgency]: each.count for each in sorted(holds, key=lambda c: -c.urgency)}
    waits = []
    if campaign.state == pb.CAMPAIGN_STATE_PAUSED:
        waits.append(f"someone to resume it (pause cause: {names.PAUSE_CAUSES[campaign.pause_cause]})")
    if by_urgency:
        urgencies = ", ".join(f"{count:,} {urgency}" for urgency, count in by_urgency.items())
        waits.append(f"{names.counted(sum(by_urgency.values()), 'review')} ({urgencies})")
    days, expires = _days(campaign, now), campaign.HasField("expire_time")
    return {
        "campaign_id": campaign.campaign_id,
        "state": names.STATES[campaign.state],
        "pause_cause": names.PAUSE_CAUSES.get(campaign.pause_cause),
        "days": days,
        "tier": tier,
        "open_reviews": by_urgency,
        "expire_time": campaign.expire_time.ToJsonString() if expires else None,
        "summary": f"Campaign {campaign.campaign_id} has waited {names.counted(days, 'day')} "
        f"for {' and '.join(waits) or 'a server to go on with it'}."
        + (f" It expires on {campaign.expire_time.ToDatetime():%Y-%m-%d}." if expires else ""),
    }


def _days(campaign: Campaign, now: datetime) -> int:
    return (now - campaign.idle_time.ToDatetime(UTC)).days
