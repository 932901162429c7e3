"""Sends a calibration's suspects to Review, and reorders those that wait as people decide."""

import asyncio
from collections.abc import Iterable, Mapping

from hardbank.services.orchestrator.calibrate import panel
from hardbank.services.orchestrator.calibrate.panel import Calibrated
from hardbank.services.orchestrator.campaign import sources
from hardbank.services.orchestrator.campaign.work import Work
from hardbank.services.orchestrator.harden import reviews
from hardbank.shared import names
from hardbank.shared.domain.campaigns import LEAST_TO_FIND_BAD_KEYS
from hardbank.shared.domain.reviews import priority_of
from hardbank.shared.memo import Memo
from hardbank.shared.rpc.paging import MAX_PAGE_SIZE, pages
from hardbank.shared.rpc.peers import Peers
from hardbank.v1 import review_pb2 as pb
from hardbank.v1.calibration_pb2 import ItemCalibration
from hardbank.v1.orchestrator_pb2 import GetCampaignRequest


async def send_to_review(work: Work, found: Calibrated, wanted: int) -> list[str]:
    """Flags the most suspect of the questions that nobody has decided, and gives warnings.

    One that waits already counts among them, so a repeat asks for no more.
    """
    peers, campaign_id = work.peers, work.campaign.campaign_id
    flawed = await _decisions(peers, found, (entry.question_hash for entry in found.entries))
    suspicions = await _relearn(found, flawed)
    waiting = {review.entry.question_hash for review in await _reviews(peers, state=pb.REVIEW_STATE_OPEN)}
    undecided = [each for each in zip(found.items, found.entries, strict=True) if each[0].question_id not in flawed]
    if len(found.calibration.models) < LEAST_TO_FIND_BAD_KEYS:
        undecided = [(item, entry) for item, entry in undecided if item.reason]
    chosen = sorted(undecided, key=lambda each: -suspicions[each[0].question_id])[:wanted]
    requests = [
        pb.CreateReviewRequest(
            campaign_id=campaign_id,
            question_id=item.question_id,
            reason=_reason(item),
            priority=priority_of(suspicions[item.question_id]),
        )
        for item, entry in chosen
        if entry.question_hash not in waiting
    ]
    await reviews.create(peers, requests)
    warnings = []
    if len(chosen) < wanted:
        warnings.append(f"Only {names.counted(len(chosen), 'question')} could be sent to review, of {wanted:,}.")
    if already := len(chosen) - len(requests):
        warnings.append(f"{already:,} of the most suspect questions were waiting for review already.")
    return warnings


class Reorderer:
    """Gives a campaign's open reviews the priorities that the decisions so far suggest."""

    def __init__(self, peers: Peers) -> None:
        self._peers = peers
        self._calibrations = Memo(self._load, size=2)  # People decide many questions of one campaign in a row.

    async def reorder(self, campaign_id: str, run: int) -> None:
        every = await _reviews(self._peers, campaign_id=campaign_id)
        waiting = [review for review in every if review.state == pb.REVIEW_STATE_OPEN and review.priority]
        if not waiting or (found := await self._calibrations.get((campaign_id, run))) is None:
            return
        decided = (review.entry.question_hash for review in every if review.state == pb.REVIEW_STATE_DECIDED)
        suspicions = await _relearn(found, await _decisions(self._peers, found, decided))
        ids = {entry.question_hash: entry.question.question_id for entry in found.entries}
        changed = [
            (review.review_id, priority)
            for review in waiting
            if (question_id := ids.get(review.entry.question_hash))
            and (priority := priority_of(suspicions[question_id])) != review.priority
        ]
        for start in range(0, len(changed), MAX_PAGE_SIZE):
            request = pb.ReorderReviewsRequest(priorities=dict(changed[start : start + MAX_PAGE_SIZE]))
            await self._peers.review.ReorderReviews(request)

    async def _load(self, key: tuple[str, int]) -> Calibrated | None:
        campaign = (await self._peers.orchestrator.GetCampaign(GetCampaignRequest(campaign_id=key[0]))).campaign
        return await panel.load(self._peers, campaign, await sources.entries(self._peers, campaign))


def _reason(item: ItemCalibration) -> str:
    return item.reason or f"It is among the most suspect: {item.right} of {item.answered} models picked the key."


async def _reviews(peers: Peers, **filters: object) -> list[pb.Review]:
    """The holds and flags that match. An audit's decision is only counted."""
    listing = pages(peers.review.ListReviews, pb.ListReviewsRequest(**filters))  # type: ignore[arg-type]
    return [each async for page in listing for each in page.reviews if each.purpose != pb.REVIEW_PURPOSE_AUDIT]


async def _decisions(peers: Peers, found: Calibrated, hashes: Iterable[str]) -> dict[str, bool]:
    """By question id, whether a person rejected or edited it, for those of these hashes that were decided."""
    asked, flawed = sorted(set(hashes)), {}
    for start in range(0, len(asked), MAX_PAGE_SIZE):
        request = pb.FindStandingDecisionsRequest(question_hashes=asked[start : start + MAX_PAGE_SIZE])
        for decision in (await peers.review.FindStandingDecisions(request)).decisions:
            flawed[decision.question_hash] = decision.action != pb.REVIEW_ACTION_APPROVE
    return {
        each.question.question_id: flawed[each.question_hash] for each in found.entries if each.question_hash in flawed
    }


async def _relearn(found: Calibrated, flawed: Mapping[str, bool]) -> Mapping[str, float]:
    from hardbank.shared.calibration.suspicion import relearn

    questions = [entry.question for entry in found.entries]
    return await asyncio.to_thread(relearn, found.calibration, found.items, questions, flawed)
