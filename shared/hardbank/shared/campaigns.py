"""What clients and the Orchestrator both need to know about a campaign's state."""

from hardbank.v1 import campaign_pb2 as pb

STOPPING = (pb.CAMPAIGN_STATE_PAUSING, pb.CAMPAIGN_STATE_CANCELLING)
AT_WORK = (pb.CAMPAIGN_STATE_RUNNING, *STOPPING)
RESUMABLE = (pb.CAMPAIGN_STATE_PAUSING, pb.CAMPAIGN_STATE_PAUSED, pb.CAMPAIGN_STATE_FAILED)


def is_finished(campaign: pb.Campaign) -> bool:
    """Whether its figures are final. An evaluation's are, while its analysis and comparison are still to come."""
    cancelled = campaign.state in (pb.CAMPAIGN_STATE_CANCELLING, pb.CAMPAIGN_STATE_CANCELLED)
    measured = campaign.evaluation.HasField("measured_time")
    return campaign.state == pb.CAMPAIGN_STATE_COMPLETED or (measured and not cancelled)
