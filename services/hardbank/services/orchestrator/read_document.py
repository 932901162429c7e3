"""ReadDocument: the commands' JSON documents, built from the same RPCs and by the same code as theirs."""

from collections.abc import AsyncIterator
from typing import Any

from hardbank.services.orchestrator.calibrate import panel
from hardbank.shared.documents import campaigns, periods, reviews
from hardbank.shared.documents.answers import answer_records
from hardbank.shared.documents.calibrations import item_document
from hardbank.shared.documents.native import to_native
from hardbank.shared.documents.text import IndentedList, indented, json_line, utf8, verdict_line
from hardbank.shared.domain.campaigns import calibrates
from hardbank.shared.errors import InvalidInputError, NotFoundError
from hardbank.shared.rpc.latest import resolve_latest
from hardbank.shared.rpc.paging import pages
from hardbank.shared.rpc.peers import Peers
from hardbank.v1 import orchestrator_pb2 as pb
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.comparison_pb2 import GetMetricsRequest, ListPeriodsRequest
from hardbank.v1.verdict_store_pb2 import (
    GetEntryRequest,
    ListCalibrationItemsRequest,
    ListDecisionsRequest,
    ListQuestionsRequest,
)

_PIECE = 256 * 1024  # Characters, of which none takes more than six bytes.


async def read_document(peers: Peers, request: pb.ReadDocumentRequest) -> AsyncIterator[pb.ReadDocumentResponse]:
    if (kind := request.WhichOneof("document")) is None:
        raise InvalidInputError("the request names no document", reason="NO_DOCUMENT")
    asked = getattr(request, kind)
    await resolve_latest(peers, asked)
    async for text in _text(peers, kind, asked):
        for start in range(0, len(text), _PIECE):
            yield pb.ReadDocumentResponse(text=utf8(text[start : start + _PIECE]).decode())


async def _text(peers: Peers, kind: str, asked: Any) -> AsyncIterator[str]:
    """A mistyped campaign id must not look like an empty list, so the lists look their campaign up first."""
    listing = IndentedList()
    page: Any
    if kind == "verdicts":
        await _hardening(peers, asked.campaign_id)
        async for page in pages(peers.verdict_store.ListEntries, asked):
            yield "".join(map(verdict_line, page.entries))
    elif kind == "answers":
        async for page in pages(peers.comparison.ListAnswers, asked):
            yield "".join(map(json_line, answer_records(page)))
    elif kind == "items":
        if (calibration := await panel.summary(peers, await _campaign(peers, asked.campaign_id))) is None:
            raise NotFoundError(f"campaign {asked.campaign_id} has no calibration", reason="NO_DOCUMENT")
        models = [each.name for each in calibration.models]
        async for page in pages(peers.verdict_store.ListCalibrationItems, asked):
            yield "".join(json_line(item_document(item, models)) for item in page.items)
    elif kind == "final_bank":
        if bank_id := (await _hardening(peers, asked.campaign_id)).output_bank.bank_id:
            async for page in pages(peers.verdict_store.ListQuestions, ListQuestionsRequest(bank_id=bank_id)):
                yield listing.items(list(map(to_native, page.questions)))
        yield listing.end()
    elif kind == "reviews":
        if asked.campaign_id:
            await _campaign(peers, asked.campaign_id)
        async for page in pages(peers.review.ListReviews, asked):
            yield listing.items(list(map(reviews.review_document, page.reviews)))
        yield listing.end()
    else:
        yield indented(await _short_document(peers, kind, asked))


async def _short_document(peers: Peers, kind: str, asked: Any) -> dict[str, Any]:
    if kind == "report":
        return campaigns.report_document((await peers.orchestrator.GetReport(asked)).report)
    if kind == "explanation":
        return await _explanation(peers, asked)
    if kind == "analysis":
        analysis = (await peers.comparison.GetAnalysis(asked)).analysis
        metrics = (await peers.comparison.GetMetrics(GetMetricsRequest(campaign_id=asked.campaign_id))).metrics
        return periods.measured_analysis_document(analysis, metrics)
    if kind == "comparison":
        return periods.comparison_document((await peers.comparison.GetComparison(asked)).comparison)
    if kind == "history":
        return await _history(peers, asked)
    return reviews.full_review_document((await peers.review.GetReview(asked)).review)


async def _explanation(peers: Peers, asked: GetEntryRequest) -> dict[str, Any]:
    campaign = await _campaign(peers, asked.campaign_id)
    found = await peers.verdict_store.GetEntry(asked)
    trail = ListDecisionsRequest(campaign_id=asked.campaign_id, question_id=asked.question_id, only_own=True)
    decisions = [each async for page in pages(peers.verdict_store.ListDecisions, trail) for each in page.decisions]
    item = None
    if calibrates(campaign) and (calibration := await panel.summary(peers, campaign)):
        own = ListCalibrationItemsRequest(campaign_id=asked.campaign_id, question_ids=[asked.question_id])
        for each in (await peers.verdict_store.ListCalibrationItems(own)).items:
            item = item_document(each, [model.name for model in calibration.models])
    return campaigns.explanation_document(campaign.trace_id, found.entry, found.earlier, decisions, item)


async def _history(peers: Peers, asked: ListPeriodsRequest) -> dict[str, Any]:
    found = [each async for page in pages(peers.comparison.ListPeriods, asked) for each in page.periods]
    any_campaign = pb.ListCampaignsRequest(target=asked.target.strip(), page_size=1)
    if not found and not (await peers.orchestrator.ListCampaigns(any_campaign)).campaigns:
        raise NotFoundError(f'there is no target "{asked.target}"', reason="NO_SUCH_TARGET")
    return periods.history_document(asked.target, found[::-1])


async def _campaign(peers: Peers, campaign_id: str) -> Campaign:
    return (await peers.orchestrator.GetCampaign(pb.GetCampaignRequest(campaign_id=campaign_id))).campaign


async def _hardening(peers: Peers, campaign_id: str) -> Campaign:
    if not (campaign := await _campaign(peers, campaign_id)).HasField("harden"):
        kind = "an evaluation" if campaign.HasField("evaluate") else "a calibration"
        raise NotFoundError(f"campaign {campaign_id} is {kind}, which has no such file", reason="NO_DOCUMENT")
    return campaign
