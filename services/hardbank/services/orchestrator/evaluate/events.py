"""An evaluation's own events: check, then wait and ask for each offset, then analysis and comparison.

Pausing, resuming and cancelling are those of any campaign.
"""

from collections.abc import Sequence

from google.protobuf.timestamp_pb2 import Timestamp

from hardbank.services.orchestrator.campaign.lifecycle import complete, go_to, warn
from hardbank.services.orchestrator.evaluate import plans
from hardbank.v1 import campaign_pb2 as pb
from hardbank.v1.campaign_pb2 import Campaign


def checked(campaign: Campaign, warnings: list[str]) -> None:
    warn(campaign, *warnings)
    _await_next_offset(campaign)


def due(campaign: Campaign, warnings: list[str]) -> None:
    warn(campaign, *warnings)
    go_to(campaign, 1, pb.STAGE_ASK)


def asked(campaign: Campaign, now: Timestamp, warnings: Sequence[str] = ()) -> None:
    warn(campaign, *warnings)
    evaluation = campaign.evaluation
    evaluation.offsets_done += 1
    if evaluation.offsets_done < len(plans.offsets(campaign.evaluate.plan)):
        _await_next_offset(campaign)
        return
    evaluation.ClearField("due_time")
    evaluation.measured_time.CopyFrom(now)
    go_to(campaign, 1, pb.STAGE_ANALYSE)


def analysed(campaign: Campaign, warnings: list[str]) -> None:
    warn(campaign, *warnings)
    go_to(campaign, 1, pb.STAGE_COMPARE)


def compared(campaign: Campaign, warnings: list[str]) -> None:
    warn(campaign, *warnings)
    complete(campaign, "Its whole plan was asked.")


def _await_next_offset(campaign: Campaign) -> None:
    """The timer is this stored time, so neither a restart nor a pause moves it."""
    offset = plans.offsets(campaign.evaluate.plan)[campaign.evaluation.offsets_done]
    delay = round(plans.real_seconds(campaign.evaluate, offset) * 1e9)
    campaign.evaluation.due_time.FromNanoseconds(campaign.create_time.ToNanoseconds() + delay)
    go_to(campaign, 1, pb.STAGE_WAIT if offset else pb.STAGE_ASK)
