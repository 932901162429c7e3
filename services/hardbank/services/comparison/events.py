"""What the webhooks are told of a comparison. The narrative stays out, since a model's prose can quote a key.

Both are published before the comparison is stored. After a crash it is written again, and the ids make that a repeat.
"""

from hardbank.shared import names
from hardbank.shared.rpc import events
from hardbank.shared.rpc.peers import Peers
from hardbank.v1.analysis_pb2 import Comparison
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.event_pb2 import EVENT_TYPE_COMPARISON_COMPLETED, EVENT_TYPE_REGRESSION_FOUND


async def measured(peers: Peers, campaign: Campaign, figures: Comparison) -> None:
    """A regression is told once for a pair of campaigns, and whether or not the analyst then fails."""
    if figures.paired.regression:
        pair = f"{campaign.campaign_id}/{figures.baseline_campaign_id}"
        await events.publish(peers, EVENT_TYPE_REGRESSION_FOUND, pair, _data(campaign, figures, "fell below"))


async def completed(peers: Peers, campaign: Campaign, figures: Comparison, generation_id: str) -> None:
    data = _data(campaign, figures, "was compared with")
    await events.publish(peers, EVENT_TYPE_COMPARISON_COMPLETED, generation_id, data)


def _data(campaign: Campaign, figures: Comparison, verb: str) -> dict[str, object]:
    change, target = figures.paired.overall, campaign.evaluate.target
    whose = f' of "{target}"' if target else ""
    return {
        "summary": f"Campaign {campaign.campaign_id}{whose} {verb} {figures.baseline_campaign_id}: it gained "
        f"{change.gained:,} and lost {change.lost:,} of {names.counted(change.n, 'paired question')}.",
        "campaign_id": campaign.campaign_id,
        "baseline_campaign_id": figures.baseline_campaign_id,
        "target": target or None,
        "regression": figures.paired.regression,
        **{name: getattr(change, name) for name in ("n", "gained", "lost")},
        **{name: getattr(change, name) if change.n else None for name in ("delta", "ci_low", "ci_high", "p_value")},
    }
