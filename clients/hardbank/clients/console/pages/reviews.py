"""The review queue, and the page on which one request is answered and then decided."""

import re
from collections.abc import Iterator, Sequence
from copy import copy
from itertools import islice
from typing import Annotated, Literal

from fastapi import APIRouter, Query
from starlette.responses import Response

from hardbank.clients.banks.history import find_campaign
from hardbank.clients.banks.versions import corrected_by
from hardbank.clients.console.pages.corrections import pending_in_bank
from hardbank.clients.console.pages.footage import footage_of
from hardbank.clients.console.web import cookies, responses
from hardbank.clients.console.web.forms import Form
from hardbank.clients.console.web.links import PAGE_SIZE, Pager, link
from hardbank.clients.console.web.request_context import Get, Post, RequestContext
from hardbank.clients.presentation.calibrations import picks_under_review
from hardbank.shared.domain import reviews
from hardbank.shared.domain.campaigns import AT_WORK, RESUMABLE, calibrates
from hardbank.shared.domain.lineage import label
from hardbank.shared.domain.questions import LETTERS
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.hashing import digest
from hardbank.v1 import review_pb2 as pb
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.question_pb2 import Image, Question
from hardbank.v1.review_pb2 import Review

router = APIRouter()

# The queue that a reviewer is working through. Empty means all campaigns.
Within = Annotated[str, Query(alias="campaign")]
# The bank that the last decision found fault with, whose correction the next page offers.
Faulted = Annotated[str, Query(alias="correct")]

_SKIPS_KEPT = 100  # They must fit in a cookie.
_VIEWS = {
    "open": pb.ListReviewsRequest(state=pb.REVIEW_STATE_OPEN, by_deadline=True),
    "overdue": pb.ListReviewsRequest(overdue=True, by_deadline=True),
    "decided": pb.ListReviewsRequest(by_decision=True),
}


@router.get("/reviews")
def queue(
    context: Get, within: Within = "", view: Literal["open", "overdue", "decided"] = "open", faulted: Faulted = ""
) -> Response:
    pager, asked = Pager(context.request), pb.ListReviewsRequest(campaign_id=within)
    asked.MergeFrom(_VIEWS[view])
    campaign = find_campaign(context.services, within)
    if by_suspicion := _learns(campaign):
        asked.by_deadline = False
    found = pager.fetch(context.services.stubs.review.ListReviews, asked).reviews
    left = _left(context, within)
    return context.page(
        "reviews.html",
        reviews=found,
        within=within,
        campaign=campaign,
        view=view,
        pager=pager,
        left=left,
        all_claimed=left and next(_free(context, within, by_deadline=True), None) is None,
        by_suspicion=by_suspicion,
        pending=None if responses.is_scripted(context.request) else pending_in_bank(context, faulted),
        me=_me(context),
    )


@router.get("/reviews/next")
def first(context: Get, within: Within = "") -> Response:
    response = _go_on(context, within, [])
    cookies.write(context.request, response, cookies.SKIPPED, "", path="/reviews")
    return response


@router.get("/reviews/{review_id}")
def review_page(context: Get, review_id: str, within: Within = "", faulted: Faulted = "") -> Response:
    review = context.services.reviews.get(review_id)
    answer = _answer_given(context) if review.state == pb.REVIEW_STATE_OPEN else None
    revealed = answer is not None or review.state != pb.REVIEW_STATE_OPEN
    campaign = find_campaign(context.services, review.campaign_id)
    if bank := corrected_by(context.services, review):
        faulted = bank.bank_id
    return context.page(
        "review.html",
        campaign=campaign,
        effect=_effect(review, campaign),
        pending=None if responses.is_scripted(context.request) else pending_in_bank(context, faulted),
        review=review if revealed else _blinded(review),
        revealed=revealed,
        picks=picks_under_review(context.services.stubs.verdict_store, review) if revealed else None,
        answer=answer,
        footage=footage_of(context.services, review.entry),
        within=within,
        left=_left(context, within),
        me=_me(context),
    )


@router.post("/reviews/{review_id}/answer")
def give_answer(context: Post, review_id: str, within: Within = "") -> Response:
    """Records the reviewer's answer. Only the first counts, since a second is given with the key in view."""
    letters, none = set(context.form.texts("letter")), context.form.text("none")
    if bool(letters) == bool(none):
        raise InvalidInputError("pick one option, or several, or else say that none is right")
    review = context.services.reviews.claim(review_id)
    if not letters <= set(LETTERS[: len(review.entry.question.options)]):
        raise InvalidInputError("the answer names no option of the question")
    response = context.go_to(link("reviews", review_id, campaign=within))
    if _answer_given(context) is None:
        answer = f"{_mark(context)}.{''.join(sorted(letters))}"
        cookies.write(context.request, response, cookies.ANSWER, answer, path=link("reviews", review_id))
    return response


@router.post("/reviews/{review_id}/decide")
def decide(context: Post, review_id: str, within: Within = "") -> Response:
    context.require("CompleteReview")
    if (answer := _answer_given(context)) is None:
        raise InvalidInputError("answer the question before you decide on it")
    action = context.form.text("action")
    edited = (
        _edited(context.services.reviews.get(review_id).entry.question, context.form) if action == "modify" else None
    )
    review = context.services.reviews.complete(
        review_id, action, notes=context.form.text("notes"), question=edited, answer=list(answer)
    )
    notices, faulted = [f"You {reviews.DONE[review.decision.action]} {review.entry.question.question_id}."], ""
    if (bank := corrected_by(context.services, review)) and context.may("PublishCorrections"):
        faulted = bank.bank_id
    elif bank:
        notices.append(f"{label(bank)} stays as it is, until an operator publishes a corrected version.")
    elif action != "approve" and _effect(review, find_campaign(context.services, review.campaign_id)):
        notices.append("No stored bank has changed. One that holds the question offers a corrected version in Banks.")
    response = _go_on(context, within, _skipped(context), *notices, faulted=faulted)
    cookies.write(context.request, response, cookies.ANSWER, "", path=link("reviews", review_id))
    return response


@router.post("/reviews/{review_id}/skip")
def skip(context: Post, review_id: str, within: Within = "") -> Response:
    context.services.reviews.release(review_id)
    skipped = [*(each for each in _skipped(context) if each != review_id), review_id][-_SKIPS_KEPT:]
    response = _go_on(context, within, skipped, leaving=review_id)
    cookies.write(context.request, response, cookies.SKIPPED, ".".join(skipped), path="/reviews")
    return response


def _blinded(review: Review) -> Review:
    """A copy of the request without the key, or the reason and remarks that could give it away."""
    blind, question = copy(review), review.entry.question
    for field in ("entry", "mirror", "reason", "priority"):
        blind.ClearField(field)
    blind.entry.material_id = review.entry.material_id
    blind.entry.question.CopyFrom(
        Question(
            question_id=question.question_id,
            video_id=question.video_id,
            passage=question.passage,
            question=question.question,
            options=question.options,
            images=[Image(sha256=each.sha256, problem=each.problem) for each in question.images],
        )
    )
    for each in review.entry.critique.modules:
        blind.entry.critique.modules.add(module=each.module, score=each.score, checked_by=each.checked_by)
    return blind


def _edited(old: Question, form: Form) -> Question:
    """The question as edited in the form. An emptied option is dropped, and the key is its letter in the form."""
    options = {letter: text for letter, text in zip(LETTERS, form.texts("option"), strict=False) if text}
    if (key := form.text("key")) not in options:
        raise InvalidInputError("mark the right option, which must have a text")
    new = copy(old)
    new.question, new.answer = form.text("question"), LETTERS[list(options).index(key)]
    new.options[:] = options.values()
    if form.text("drop_mirror"):
        new.ClearField("mirror")
    return new


def _effect(review: Review, campaign: Campaign | None) -> str:
    """What a rejection or an edit would change, when that is not the question's verdict in its own campaign."""
    if review.purpose == pb.REVIEW_PURPOSE_AUDIT:
        return "An audit changes no verdict. A rejection or an edit can go into a corrected version of the bank."
    if campaign and campaign.HasField("harden") and campaign.state in (*AT_WORK, *RESUMABLE):
        return ""
    return "A rejection or an edit holds in later campaigns, and can go into a corrected version of the bank."


def _go_on(
    context: RequestContext, within: str, skipped: Sequence[str], *notices: str, leaving: str = "", faulted: str = ""
) -> Response:
    """To the first request that nobody else holds, and then those that were skipped, in turn. With none, the queue."""

    def first_of(campaign_id: str, *, by_deadline: bool) -> Review | None:
        free = (each for each in _free(context, campaign_id, by_deadline=by_deadline) if each.review_id != leaving)
        turns = {review_id: turn for turn, review_id in enumerate(skipped)}
        return min(islice(free, len(skipped) + 1), key=lambda each: turns.get(each.review_id, -1), default=None)

    found = first_of(within, by_deadline=True)
    if found and _learns(find_campaign(context.services, found.campaign_id)):
        found = first_of(found.campaign_id, by_deadline=False) or found
    path = ("reviews", found.review_id) if found else ("reviews",)
    return context.go_to(link(*path, campaign=within, correct=faulted), *notices)


def _free(context: RequestContext, campaign_id: str, *, by_deadline: bool) -> Iterator[Review]:
    """The open requests that nobody else has claimed."""
    asked = pb.ListReviewsRequest(
        campaign_id=campaign_id, state=pb.REVIEW_STATE_OPEN, by_deadline=by_deadline, page_size=PAGE_SIZE
    )
    while True:
        page = context.services.stubs.review.ListReviews(asked)
        yield from (each for each in page.reviews if each.claimed_by in ("", _me(context)))
        if not page.next_page_token:
            return
        asked.page_token = page.next_page_token


def _learns(campaign: Campaign | None) -> bool:
    """Whether the campaign orders its requests by suspicion, anew after each decision."""
    return campaign is not None and calibrates(campaign)


def _skipped(context: RequestContext) -> list[str]:
    """The ids of the requests that this browser skipped, the earliest first."""
    return re.findall(r"[\w-]+", cookies.read(context.request, cookies.SKIPPED), re.ASCII)[-_SKIPS_KEPT:]


def _left(context: RequestContext, within: str) -> int:
    return sum(outcomes["open"] for outcomes in context.services.reviews.counts(within).values())


def _answer_given(context: RequestContext) -> str | None:
    """The letters, which are none for "no option is right". None until this user has answered."""
    found = re.fullmatch(rf"{_mark(context)}\.([A-Z]*)", cookies.read(context.request, cookies.ANSWER))
    return found[1] if found else None


def _mark(context: RequestContext) -> str:
    return digest(_me(context), context.request.path_params["review_id"])[:12]


def _me(context: RequestContext) -> str:
    return context.caller.name or context.services.reviews.reviewer
