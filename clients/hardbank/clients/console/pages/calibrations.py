"""What a calibration found: the ranking, the plot, the suspects, and the questions at one point of the plot."""

import threading
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Query
from starlette.responses import Response

from hardbank.clients.console.web.links import Pager
from hardbank.clients.console.web.request_context import Get, RequestContext
from hardbank.clients.presentation.calibrations import Picks, StoredCalibration, Summary
from hardbank.shared.domain.campaigns import calibrates
from hardbank.shared.errors import NotFoundError
from hardbank.v1.calibration_pb2 import Calibration
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.review_pb2 import Review
from hardbank.v1.verdict_pb2 import Entry

router = APIRouter()

_TOP_SUSPECTS = 10
_SUMMARIES_KEPT = 4
# By campaign and time of storing. The caller has just read that very calibration with the user's token.
_summaries: OrderedDict[tuple[str, int], Summary] = OrderedDict()
_lock = threading.Lock()


@dataclass(frozen=True)
class Row:
    entry: Entry
    picks: Picks | None  # None until the models have answered.
    review: Review | None  # Only in a calibration campaign. Under the preset, the verdict says where it stands.


@dataclass(frozen=True)
class Findings:
    calibration: Calibration
    summary: Summary
    top: Sequence[Row]


@router.get("/campaigns/{campaign_id}/calibration")
def show(context: Get, campaign_id: str) -> Response:
    campaign = _calibrating(context, campaign_id)
    return context.page("calibration.html", campaign=campaign, findings=findings_of(context, campaign))


@router.get("/campaigns/{campaign_id}/suspects")
def suspects(context: Get, campaign_id: str) -> Response:
    campaign, pager = _calibrating(context, campaign_id), Pager(context.request)
    if (stored := _stored(context, campaign)) is None:
        return context.page("calibration.html", campaign=campaign, findings=None)
    ids = _summary(stored).suspects
    rows = _rows(context, campaign, stored, pager.cut(ids))
    return context.page("suspects.html", campaign=campaign, point=None, total=len(ids), rows=rows, pager=pager)


@router.get("/campaigns/{campaign_id}/point")
def at_point(context: Get, campaign_id: str, number: Annotated[int, Query(ge=1)]) -> Response:
    campaign, pager = _calibrating(context, campaign_id), Pager(context.request)
    stored = _stored(context, campaign)
    if stored is None or number > len(points := _summary(stored).plot.points):
        raise NotFoundError("the plot has no such point")
    point = points[number - 1]
    rows = _rows(context, campaign, stored, pager.cut(point.question_ids))
    total = len(point.question_ids)
    return context.page("suspects.html", campaign=campaign, point=point, total=total, rows=rows, pager=pager)


def findings_of(context: RequestContext, campaign: Campaign) -> Findings | None:
    if (stored := _stored(context, campaign)) is None:
        return None
    summary = _summary(stored)
    return Findings(stored.calibration, summary, _rows(context, campaign, stored, summary.suspects[:_TOP_SUSPECTS]))


def picks_for(context: RequestContext, campaign: Campaign, entry: Entry) -> Picks | None:
    """None also for an invalid question, which no model was asked."""
    stored = _stored(context, campaign) if calibrates(campaign) else None
    found = stored.picks_of([entry]).get(entry.question.question_id) if stored else None
    return found if found and found.item.picks else None


def rows_of(context: RequestContext, campaign: Campaign, entries: Sequence[Entry]) -> list[Row]:
    stored, reviews = _stored(context, campaign), _reviews(context, campaign)
    picks = stored.picks_of(entries) if stored else {}
    return [Row(each, picks.get(each.question.question_id), reviews.get(each.question.question_id)) for each in entries]


def _rows(context: RequestContext, campaign: Campaign, stored: StoredCalibration, ids: Sequence[str]) -> list[Row]:
    reviews = _reviews(context, campaign)
    return [Row(each.entry, each, reviews.get(question_id)) for question_id, each in stored.picks(ids).items()]


def _reviews(context: RequestContext, campaign: Campaign) -> dict[str, Review]:
    """By question id, the newest request."""
    if not campaign.HasField("calibrate"):
        return {}
    found = context.services.reviews.list(campaign_id=campaign.campaign_id, state=None)
    by_age = sorted(found, key=lambda each: each.create_time.ToNanoseconds())
    return {each.entry.question.question_id: each for each in by_age}


def _calibrating(context: RequestContext, campaign_id: str) -> Campaign:
    if not calibrates(campaign := context.services.campaign(campaign_id)):
        raise NotFoundError(f"campaign {campaign.campaign_id} calibrates nothing")
    return campaign


def _stored(context: RequestContext, campaign: Campaign) -> StoredCalibration | None:
    return StoredCalibration.find(context.services.stubs.verdict_store, campaign.campaign_id)


def _summary(stored: StoredCalibration) -> Summary:
    """Reading every item takes seconds for a large bank, and a stored calibration never changes."""
    key = stored.calibration.campaign_id, stored.calibration.create_time.ToNanoseconds()
    with _lock:
        found = _summaries.get(key)
    found = found or stored.summary()
    with _lock:
        _summaries[key] = found
        _summaries.move_to_end(key)
        if len(_summaries) > _SUMMARIES_KEPT:
            _summaries.popitem(last=False)
    return found
