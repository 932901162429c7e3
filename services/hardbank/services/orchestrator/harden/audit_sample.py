"""A random sample of the kept questions goes to people, so that the bank's error rate is measured."""

import math
from collections.abc import Callable
from functools import partial

from hardbank.services.orchestrator.campaign import sources
from hardbank.services.orchestrator.harden import reviews
from hardbank.shared.domain.statistics import rate
from hardbank.shared.domain.verdicts import KEPT
from hardbank.shared.hashing import digest
from hardbank.shared.rpc.paging import pages
from hardbank.shared.rpc.peers import Peers
from hardbank.v1 import campaign_pb2
from hardbank.v1 import review_pb2 as pb
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.findings_pb2 import AuditResult
from hardbank.v1.gates_pb2 import PRESET_STRICT

_DEFAULT_SIZE = 30
_DEFAULT_SHARE = 0.1
_ROUNDS_ARE_OVER = (campaign_pb2.CAMPAIGN_STATE_COMPLETED, campaign_pb2.CAMPAIGN_STATE_WAITING_FOR_REVIEW)
_REASON = "It was kept, and was drawn at random to measure the bank's error rate."


def is_sampled(campaign: Campaign) -> bool:
    settings = campaign.harden.settings
    return settings.audit_sample > 0 if settings.HasField("audit_sample") else settings.preset == PRESET_STRICT


async def draw_at_the_end(peers: Peers, campaign: Campaign, event: Callable[[Campaign], None]) -> None:
    """Draws it if the event ends the campaign's rounds, and before that is stored, so that a crash cannot skip it."""
    if is_sampled(campaign):
        after = Campaign()
        after.CopyFrom(campaign)
        event(after)
        if after.state in _ROUNDS_ARE_OVER:
            await _draw(peers, campaign)


async def _draw(peers: Peers, campaign: Campaign) -> None:
    """Safe to repeat: the draw is fixed by the campaign's id, and a sample that is full is left as it is."""
    entries = await sources.entries(peers, campaign)
    kept = [entry.question.question_id for entry in entries if entry.verdict.kind in KEPT]
    size = campaign.harden.settings.audit_sample or min(_DEFAULT_SIZE, math.ceil(len(kept) * _DEFAULT_SHARE))
    if (await result(peers, campaign)).asked >= min(size, len(kept)):
        return
    drawn = sorted(kept, key=lambda question_id: digest(campaign.campaign_id, question_id))[:size]
    asked = partial(pb.CreateReviewRequest, reason=_REASON, purpose=pb.REVIEW_PURPOSE_AUDIT, sampled=True)
    await reviews.create(peers, [asked(campaign_id=campaign.campaign_id, question_id=each) for each in drawn])


async def result(peers: Peers, campaign: Campaign) -> AuditResult:
    """The sample's error rate. A question that was rejected or edited counts as an error."""
    request = pb.ListReviewsRequest(campaign_id=campaign.campaign_id, purpose=pb.REVIEW_PURPOSE_AUDIT)
    drawn = [each async for page in pages(peers.review.ListReviews, request) for each in page.reviews if each.sampled]
    errors = [each.decision.action != pb.REVIEW_ACTION_APPROVE for each in drawn if each.HasField("decision")]
    return AuditResult(asked=len(drawn), error_rate=rate(errors))
