"""The SDK's results as plain dicts, for printing and for data frames."""

from collections.abc import Callable, Iterable
from typing import Any

from google.protobuf.message import Message

from hardbank.clients.sdk._arguments import ArgumentError
from hardbank.shared.documents import campaigns, periods, reviews
from hardbank.shared.documents.native import to_native
from hardbank.shared.domain.images import reference
from hardbank.shared.plain import plain
from hardbank.v1.analysis_pb2 import Comparison
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.decision_pb2 import Decision
from hardbank.v1.evaluation_pb2 import Schedule
from hardbank.v1.orchestrator_pb2 import EstimateCampaignResponse
from hardbank.v1.question_pb2 import Bank, Question
from hardbank.v1.report_pb2 import Report
from hardbank.v1.review_pb2 import Review
from hardbank.v1.verdict_pb2 import Entry


def _entry(entry: Entry) -> dict[str, Any]:
    """The question beside its verdict. Its options have no labels, so that a row reads as a bank's would."""
    question = entry.question
    wording = {"question": question.question, "options": list(question.options), "answer": question.answer or None}
    first = {"question_id": question.question_id, **wording, "video_id": question.video_id or None}
    if question.images:
        first["images"] = list(map(reference, question.images))
    return first | campaigns.verdict_document(entry)


_DOCUMENTS: dict[type, Callable[[Any], dict[str, Any]]] = {
    Bank: campaigns.bank_document,
    Campaign: campaigns.campaign_document,
    Comparison: periods.comparison_document,
    Decision: campaigns.decision_document,
    Entry: _entry,
    EstimateCampaignResponse: campaigns.estimate_document,
    Question: to_native,
    Report: campaigns.report_document,
    Review: reviews.review_document,
    Schedule: periods.schedule_document,
}


def record(result: Message) -> dict[str, Any]:
    """One result, such as a report, as the JSON that its command prints. States and verdicts are words."""
    if not isinstance(result, Message):
        hint = " For several, use records()" if isinstance(result, Iterable) else ""
        raise ArgumentError(f"record() takes a result such as a Report, not a {type(result).__name__}.{hint}")
    return _DOCUMENTS[type(result)](result) if type(result) in _DOCUMENTS else plain(result)


def records(results: Iterable[Message | dict[str, Any]]) -> list[dict[str, Any]]:
    """A dict for each result, as in `pandas.DataFrame(records(client.entries(campaign_id)))`."""
    if not isinstance(results, Iterable) or isinstance(results, str):
        hint = " For one, use record()" if isinstance(results, Message) else ""
        kind = type(results).__name__
        raise ArgumentError(f"records() takes results such as client.entries(campaign_id), not a {kind}.{hint}")
    return [each if isinstance(each, dict) else record(each) for each in results]
