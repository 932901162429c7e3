"""Reads recorded predictions from VerdictStore."""

from collections.abc import Sequence

from hardbank.shared.rpc.paging import MAX_PAGE_SIZE
from hardbank.shared.rpc.peers import Peers
from hardbank.v1.verdict_pb2 import Prediction
from hardbank.v1.verdict_store_pb2 import BatchGetPredictionsRequest


async def fetch_predictions(peers: Peers, predictions_id: str, question_ids: Sequence[str]) -> list[Prediction]:
    """Those that exist. Long replies may take several messages. It fails if there is no such recording."""
    predictions: list[Prediction] = []
    left = list(question_ids)
    while True:
        request = BatchGetPredictionsRequest(predictions_id=predictions_id, question_ids=left[:MAX_PAGE_SIZE])
        found = await peers.verdict_store.BatchGetPredictions(request)
        predictions += found.predictions
        if not (left := [*found.unread_question_ids, *left[MAX_PAGE_SIZE:]]):
            return predictions
