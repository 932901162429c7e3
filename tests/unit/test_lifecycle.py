from hardbank.services.orchestrator.campaign import lifecycle
from hardbank.shared.errors import UnavailableError
from hardbank.v1 import campaign_pb2 as pb


def test_the_end_of_an_outage_resumes_a_campaign_unless_somebody_has_paused_it():
    left, held = pb.Campaign(), pb.Campaign()
    for campaign in (left, held):
        lifecycle.start(campaign)
        lifecycle.on_failure(campaign, UnavailableError("AgentGate is down"))

    lifecycle.pause(held)
    for campaign in (left, held):
        lifecycle.auto_resume(campaign, pb.PAUSE_CAUSE_UNAVAILABLE)

    assert (left.state, held.state) == (pb.CAMPAIGN_STATE_RUNNING, pb.CAMPAIGN_STATE_PAUSED)
