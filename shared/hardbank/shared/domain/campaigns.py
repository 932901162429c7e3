"""What clients and the Orchestrator both need to know about a campaign's state."""

from hardbank.shared.errors import PreconditionError
from hardbank.v1 import campaign_pb2 as pb
from hardbank.v1.model_pb2 import ModelInfo
from hardbank.v1.question_pb2 import Bank

LEAST_TO_FIND_BAD_KEYS = 3  # Models. Of two that agree against a key, both may well be wrong.

STOPPING = (pb.CAMPAIGN_STATE_PAUSING, pb.CAMPAIGN_STATE_CANCELLING)
AT_WORK = (pb.CAMPAIGN_STATE_RUNNING, *STOPPING)
IDLE = (pb.CAMPAIGN_STATE_PAUSED, pb.CAMPAIGN_STATE_WAITING_FOR_REVIEW, pb.CAMPAIGN_STATE_FAILED)
RESUMABLE = (pb.CAMPAIGN_STATE_PAUSING, *IDLE)
ABANDONED = (pb.CAMPAIGN_STATE_CANCELLING, pb.CAMPAIGN_STATE_CANCELLED, pb.CAMPAIGN_STATE_EXPIRED)


def is_finished(campaign: pb.Campaign) -> bool:
    """Whether its figures are final. An evaluation's are, while its analysis and comparison are still to come."""
    cancelled = campaign.state in (pb.CAMPAIGN_STATE_CANCELLING, pb.CAMPAIGN_STATE_CANCELLED)
    measured = campaign.evaluation.HasField("measured_time")
    return campaign.state == pb.CAMPAIGN_STATE_COMPLETED or (measured and not cancelled)


def models_of(campaign: pb.Campaign) -> list[ModelInfo]:
    """In a fixed order. One that the campaign does not have is empty."""
    return [campaign.solver, campaign.writer, campaign.captioner, campaign.checker, campaign.holdout, *campaign.panel]


def published_bank(campaign: pb.Campaign) -> Bank:
    if not campaign.HasField("output_bank"):
        raise PreconditionError(f"campaign {campaign.campaign_id} has published no bank", reason="NO_BANK_YET")
    return campaign.output_bank
