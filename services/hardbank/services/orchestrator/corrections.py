"""PublishCorrections: a bank's next version, from what reviewers have decided about its questions."""

from collections import defaultdict

from hardbank.services.orchestrator.campaign import sources
from hardbank.shared.domain import lineage
from hardbank.shared.domain.corrections import Corrected, correct
from hardbank.shared.errors import PreconditionError
from hardbank.shared.names import counted
from hardbank.shared.rpc.bank_references import find_bank, versions_of
from hardbank.shared.rpc.paging import pages
from hardbank.shared.rpc.peers import Peers
from hardbank.v1 import orchestrator_pb2 as pb
from hardbank.v1.question_pb2 import Bank, Correction
from hardbank.v1.review_pb2 import REVIEW_ACTION_APPROVE, REVIEW_STATE_DECIDED, ListReviewsRequest, Review
from hardbank.v1.verdict_store_pb2 import CorrectBankRequest


async def publish_corrections(peers: Peers, request: pb.PublishCorrectionsRequest) -> pb.PublishCorrectionsResponse:
    """It always starts from the uncorrected bank, so that a decision which was overruled since is undone."""
    asked = await find_bank(peers, request.bank_id)
    if not (asked.version and lineage.is_whole(asked)):
        raise PreconditionError(
            f"only a whole version can be corrected, and {lineage.label(asked)} is none. "
            "A campaign that has not finished applies its reviews when it goes on",
            reason="NOT_WHOLE",
        )
    base_id = asked.corrected_bank_id or asked.bank_id
    versions = [bank for bank in await versions_of(peers, asked.name) if lineage.is_whole(bank)]
    before = next((bank for bank in versions if bank.corrected_bank_id == base_id), asked)
    found = await _corrected(peers, base_id)
    response = pb.PublishCorrectionsResponse(before=before, corrections=_news(before, found))
    if not response.corrections:
        return response
    if edited := sum(each.correction in response.corrections for each in found if each.question is not None):
        response.warnings.append(
            f"No solver has been asked the {counted(edited, 'edited question')}. A question whose key was wrong is "
            "often easy: harden the new version to find out."
        )
    if versions[0].version > before.version:
        response.warnings.append(
            f"The new version follows {lineage.label(before)}, and takes the place of {lineage.label(versions[0])} as "
            f"{asked.name}@latest. To keep that one's questions, correct it too."
        )
    if not request.dry_run:
        store = CorrectBankRequest(
            bank_id=base_id,
            parent_bank_id=before.bank_id,
            corrections=[each.correction for each in found],
            edited=[each.question for each in found if each.question is not None],
        )
        response.bank.CopyFrom((await peers.verdict_store.CorrectBank(store)).bank)
    return response


async def _corrected(peers: Peers, bank_id: str) -> list[Corrected]:
    """A review of any campaign counts, an evaluation's or a deleted one's too, if it was of the same question."""
    reviews: dict[str, list[Review]] = defaultdict(list)
    faulted = set()
    async for page in pages(peers.review.ListReviews, ListReviewsRequest(state=REVIEW_STATE_DECIDED)):
        for review in page.reviews:
            reviews[review.entry.question.question_id].append(review)
            if review.decision.action != REVIEW_ACTION_APPROVE:
                faulted.add(review.entry.question.question_id)
    if not faulted:
        return []
    return [
        corrected
        async for question in sources.bank_questions(peers, bank_id)
        if question.question_id in faulted and (corrected := correct(question, reviews[question.question_id]))
    ]


def _news(before: Bank, found: list[Corrected]) -> list[Correction]:
    """The corrections that `before` lacks, and one for each of its own that no longer holds."""
    applied = {each.question_id: each for each in before.corrections}
    news = []
    for now, _ in found:
        earlier = applied.pop(now.question_id, None)
        if earlier is None or not (earlier.review_id == now.review_id or (earlier.rejected and now.rejected)):
            news.append(now)
    return news + [Correction(question_id=name, reason="A later review restored it as it was.") for name in applied]
