"""Joins a campaign to Review: asks about every question that is pending_review, and applies what people decided."""

from collections.abc import Sequence

from hardbank.services.orchestrator.campaign import sources
from hardbank.services.orchestrator.campaign.work import Work
from hardbank.services.orchestrator.harden.revisions import revised
from hardbank.shared import names
from hardbank.shared.batching import chunks
from hardbank.shared.domain.reviews import DONE, MAX_BATCH, describe_decision
from hardbank.shared.rpc.paging import pages
from hardbank.shared.rpc.peers import Peers
from hardbank.shared.telemetry.context import Subject, about
from hardbank.v1 import review_pb2 as pb
from hardbank.v1.campaign_pb2 import CAMPAIGN_STATE_CANCELLING
from hardbank.v1.decision_pb2 import DECISION_KIND_HUMAN_REVIEW, DECISION_KIND_ROUTE, Decision
from hardbank.v1.review_pb2 import ReviewDecision
from hardbank.v1.verdict_pb2 import VERDICT_KIND_PENDING_REVIEW, VERDICT_KIND_UNDECIDED, Entry
from hardbank.v1.verdict_store_pb2 import ReviseEntriesRequest, Revision

_ENTRIES_PER_CALL = 500


async def settle(work: Work) -> bool:
    """Applies the decisions, and says whether any question goes back to the gates. No shard may be out meanwhile."""
    if work.campaign.state == CAMPAIGN_STATE_CANCELLING:  # Its requests were withdrawn, and must not come back.
        return False
    # A held question is no longer pending if an upgrade has sent it back to the gates.
    decided = sorted(await _asked_about(work, pb.REVIEW_STATE_DECIDED, pb.REVIEW_PURPOSE_FLAG, pb.REVIEW_PURPOSE_HOLD))
    changed: list[Entry] = []
    for start in range(0, len(decided), _ENTRIES_PER_CALL):
        some = decided[start : start + _ENTRIES_PER_CALL]
        changed += await apply_decisions(work, await sources.entries(work.peers, work.campaign, question_ids=some))
    while pending := await sources.entries(work.peers, work.campaign, verdict=VERDICT_KIND_PENDING_REVIEW):
        applied = await apply_decisions(work, pending)
        changed += applied
        if not applied:
            held = await _asked_about(work, pb.REVIEW_STATE_OPEN, pb.REVIEW_PURPOSE_HOLD)
            ids = (entry.question.question_id for entry in pending)
            if await hold(work, [question_id for question_id in ids if question_id not in held]):
                break
    return any(entry.verdict.kind == VERDICT_KIND_UNDECIDED for entry in changed)


async def hold(work: Work, question_ids: Sequence[str]) -> bool:
    """Files a request for each, from its verdict. False when one of them turns out to be decided already."""
    requests = (
        pb.CreateReviewRequest(
            campaign_id=work.campaign.campaign_id, question_id=question_id, purpose=pb.REVIEW_PURPOSE_HOLD
        )
        for question_id in question_ids
    )
    return all(review.state == pb.REVIEW_STATE_OPEN for review in await create(work.peers, list(requests)))


async def create(peers: Peers, requests: Sequence[pb.CreateReviewRequest]) -> list[pb.Review]:
    """Files the requests. For holds and audits, that is safe to repeat."""
    reviews = []
    for chunk in chunks(requests, MAX_BATCH):
        asked = pb.BatchCreateReviewsRequest(requests=chunk)
        filed = await peers.review.BatchCreateReviews(asked)
        reviews += [response.review for response in filed.responses]
    return reviews


async def apply_decisions(work: Work, entries: Sequence[Entry]) -> list[Entry]:
    """Applies the decisions that stand for these entries' hashes, wherever they were made. Gives what changed."""
    changed: list[Entry] = []
    for chunk in chunks(entries, _ENTRIES_PER_CALL):
        revisions: list[Revision] = []
        # An edit gives a new hash, for which another decision may stand.
        while step := await _revisions(work, chunk):
            revisions += step
            chunk = [each.after for each in step if each.after.edits > each.before.edits]
        for some in chunks(revisions):
            request = ReviseEntriesRequest(campaign_id=work.campaign.campaign_id, revisions=some)
            changed += (await work.peers.verdict_store.ReviseEntries(request)).entries
    return changed


async def _revisions(work: Work, entries: Sequence[Entry]) -> list[Revision]:
    if not entries:
        return []
    request = pb.FindStandingDecisionsRequest(question_hashes=[entry.question_hash for entry in entries])
    standing = {each.question_hash: each for each in (await work.peers.review.FindStandingDecisions(request)).decisions}
    return [
        Revision(before=entry, after=after, decisions=_explain(work, after, decision))
        for entry in entries
        if (decision := standing.get(entry.question_hash)) and (after := revised(work.campaign, entry, decision))
    ]


def _explain(work: Work, after: Entry, decision: ReviewDecision) -> list[Decision]:
    """A decision that was made elsewhere has no human_review span in this trace yet."""
    trail: list[Decision] = []
    campaign_id, verdict = work.campaign.campaign_id, names.VERDICTS[after.verdict.kind]
    own = decision.campaign_id == campaign_id
    kind = DECISION_KIND_ROUTE if own else DECISION_KIND_HUMAN_REVIEW
    with (
        about(Subject(campaign_id, after.round, after.question.question_id)),
        work.audit.decision("apply_review", kind, trail, review_id=decision.review_id) as note,
    ):
        cause = f"As {decision.reviewer} {DONE[decision.action]} it, it"
        if not own:
            cause = f"The decision on review {decision.review_id} holds here too. {describe_decision(decision)} It"
        effect = "goes through the gates" if after.verdict.kind == VERDICT_KIND_UNDECIDED else f"is now {verdict}"
        note.say(f"{cause} {effect}.", verdict=verdict, reviewer=decision.reviewer, version=after.edits + 1)
    return trail


async def _asked_about(work: Work, state: pb.ReviewState.ValueType, *purposes: pb.ReviewPurpose.ValueType) -> set[str]:
    request = pb.ListReviewsRequest(campaign_id=work.campaign.campaign_id, state=state)
    found = [review async for page in pages(work.peers.review.ListReviews, request) for review in page.reviews]
    return {review.entry.question.question_id for review in found if review.purpose in purposes}
