"""A campaign's questions with the solver's answers, beside its baseline's."""

from starlette.responses import Response

from hardbank.clients.console.web.links import Pager
from hardbank.clients.console.web.request_context import RequestContext
from hardbank.clients.sdk import Client, InvalidInputError, PreconditionError
from hardbank.shared import names
from hardbank.v1.answers_pb2 import AnswerFilter
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.comparison_pb2 import ListAnswersRequest, ListAnswersResponse
from hardbank.v1.verdict_store_pb2 import GetTallyRequest, ListEntriesRequest


def answers_table(
    context: RequestContext, campaign: Campaign, *, only: str, baseline: str, search: str, task_type: str
) -> Response:
    stubs, pager = context.services.stubs, Pager(context.request)
    if only and only not in names.ANSWER_FILTERS.values():
        raise InvalidInputError(f'there is no filter "{only}"')
    asked = ListAnswersRequest(
        campaign_id=campaign.campaign_id,
        baseline_campaign_id=baseline,
        only=AnswerFilter.Value(f"ANSWER_FILTER_{only.upper() or 'UNSPECIFIED'}"),
        search=search.strip(),
        task_type=task_type.removeprefix("=") if task_type else None,
    )
    try:
        found = pager.fetch(stubs.comparison.ListAnswers, asked)
    except PreconditionError as error:
        if baseline or error.reason != "NO_BASELINE":
            raise
        found = ListAnswersResponse()
    cells = stubs.verdict_store.GetTally(GetTallyRequest(campaign_id=campaign.campaign_id)).cells
    total: int | None
    if not (asked.search or only):
        total = sum(cell.count for cell in cells if cell.round == 1 and task_type in ("", f"={cell.task_type}"))
    elif not (pager.next or pager.previous):
        total = len(found.questions)
    elif only:
        total = None if asked.search or task_type else found.total
    else:
        total = _count_found(context, asked)
    return context.page(
        "answers.html",
        campaign=campaign,
        baseline=context.services.campaign(found.baseline_campaign_id) if found.baseline_campaign_id else None,
        found=found.questions,
        cells=cells,
        total=total,
        pager=pager,
    )


def _count_found(context: RequestContext, asked: ListAnswersRequest) -> int:
    request = ListEntriesRequest(
        campaign_id=asked.campaign_id,
        through_round=1,
        search=asked.search,
        task_type=asked.task_type if asked.HasField("task_type") else None,
        page_size=1,
        with_total=True,
    )
    return context.services.stubs.verdict_store.ListEntries(request).total


def answers_to(services: Client, campaign_id: str, question_id: str, baseline: str) -> ListAnswersResponse:
    asked = ListAnswersRequest(campaign_id=campaign_id, baseline_campaign_id=baseline, question_id=question_id)
    return services.stubs.comparison.ListAnswers(asked)
