"""What clients and the Orchestrator both need to know about a campaign's state."""

from hardbank.v1 import campaign_pb2 as pb

STOPPING = (pb.CAMPAIGN_STATE_PAUSING, pb.CAMPAIGN_STATE_CANCELLING)
AT_WORK = (pb.CAMPAIGN_STATE_RUNNING, *STOPPING)
RESUMABLE = (pb.CAMPAIGN_STATE_PAUSING, pb.CAMPAIGN_STATE_PAUSED, pb.CAMPAIGN_STATE_FAILED)
