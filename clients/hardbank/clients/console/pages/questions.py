"""A campaign's table of questions, and the page of one question."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated

from fastapi import APIRouter, Query
from starlette.responses import Response

from hardbank.clients.console.pages.answers import answers_table, answers_to
from hardbank.clients.console.pages.calibrations import picks_for, rows_of
from hardbank.clients.console.pages.footage import footage_of
from hardbank.clients.console.web import live
from hardbank.clients.console.web.links import Pager, link, local
from hardbank.clients.console.web.request_context import Get, Post
from hardbank.clients.sdk import Stubs, pages
from hardbank.shared import names
from hardbank.shared.domain.questions import MIRROR_SUFFIX
from hardbank.shared.errors import InvalidInputError
from hardbank.v1 import verdict_store_pb2 as store
from hardbank.v1.decision_pb2 import Decision
from hardbank.v1.verdict_pb2 import Attempt, VerdictKind

router = APIRouter()

_STEP = "solver_step"


@router.get("/campaigns/{campaign_id}/questions")
def table(
    context: Get,
    campaign_id: str,
    search: str = "",
    verdict: str = "",
    task_type: Annotated[str, Query(alias="type")] = "",
    number: Annotated[int, Query(alias="round", ge=0, lt=2**31)] = 0,
    only: str = "",
    baseline: str = "",
) -> Response:
    """`type` is "=" and then the task type, since the empty one can be asked for too. `verdict` may be "kept"."""
    campaign, pager = context.services.campaign(campaign_id), Pager(context.request)
    if live.has_seen(context.request, campaign):
        return Response(status_code=204)
    if kept := verdict == "kept":
        verdict = ""
    if verdict and verdict not in names.VERDICTS.values():
        raise InvalidInputError(f'there is no verdict "{verdict}"')
    if campaign.HasField("evaluate") or only or baseline:
        return answers_table(context, campaign, only=only, baseline=baseline, search=search, task_type=task_type)
    asked = store.ListEntriesRequest(
        campaign_id=campaign_id,
        search=search.strip(),
        verdict=VerdictKind.Value(f"VERDICT_KIND_{verdict.upper() or 'UNSPECIFIED'}"),
        task_type=task_type.removeprefix("=") if task_type else None,
        round=number,
        kept=kept,
        with_total=True,
    )
    found = pager.fetch(context.services.stubs.verdict_store.ListEntries, asked)
    cells = context.services.stubs.verdict_store.GetTally(store.GetTallyRequest(campaign_id=campaign_id)).cells
    return context.page(
        "calibration_questions.html" if campaign.HasField("calibrate") else "questions.html",
        rows=rows_of(context, campaign, found.entries) if campaign.HasField("calibrate") else None,
        campaign=campaign,
        entries=found.entries,
        cells=cells,
        asked=asked,
        total=found.total,
        pager=pager,
    )


@router.get("/campaigns/{campaign_id}/question")
def question_page(
    context: Get, campaign_id: str, question_id: Annotated[str, Query(alias="id")], baseline: str = "", back: str = ""
) -> Response:
    """`back` is the list that led here, with its filters and page."""
    services = context.services
    campaign, explanation = services.campaign(campaign_id), services.explain(campaign_id, question_id)
    attempts = [
        each
        for shown in (question_id, question_id + MIRROR_SUFFIX)
        for each in _attempts(services.stubs, campaign_id, shown)
    ]
    is_period = campaign.HasField("evaluate") or baseline
    compared = answers_to(services, campaign_id, question_id, baseline) if is_period else None
    own = [decision for decision in explanation.decisions if decision.question_id]
    return context.page(
        "question.html",
        campaign=campaign,
        back=local(back) if back else link("campaigns", campaign_id, "questions", baseline=baseline),
        entry=explanation.entry,
        earlier={each.edits: each for each in explanation.earlier if each.edits < explanation.entry.edits}.values(),
        trail=[decision for decision in own if decision.name != _STEP],
        trajectories=_trajectories(own),
        attempts=attempts,
        compared=compared,
        picks=picks_for(context, campaign, explanation.entry),
        footage=footage_of(services, explanation.entry),
        reviews=list(services.reviews.list(campaign_id=campaign_id, question_id=question_id, state=None)),
    )


@router.post("/campaigns/{campaign_id}/flag")
def flag(context: Post, campaign_id: str, question_id: Annotated[str, Query(alias="id")], back: str = "") -> Response:
    reason, urgency = context.form.text("reason"), context.form.text("urgency")
    context.services.reviews.request(question_id, reason, campaign_id=campaign_id, urgency=urgency)
    page = link("campaigns", campaign_id, "question", id=question_id, back=back)
    return context.go_to(page, "It is in the review queue.")


def _attempts(stubs: Stubs, campaign_id: str, question_id: str) -> list[Attempt]:
    asked = store.ListAttemptsRequest(campaign_id=campaign_id, question_id=question_id)
    return [attempt for page in pages(stubs.verdict_store.ListAttempts, asked) for attempt in page.attempts]


def _trajectories(decisions: Sequence[Decision]) -> list[tuple[Decision | None, list[Decision]]]:
    """The steps of each attempt, with the span of that attempt. One that was cut short has none."""
    steps = defaultdict(list)
    for decision in decisions:
        if decision.name == _STEP:
            steps[decision.parent_span_id].append(decision)
    spans = {decision.span_id: decision for decision in decisions}
    return [(spans.get(parent), each) for parent, each in steps.items()]
