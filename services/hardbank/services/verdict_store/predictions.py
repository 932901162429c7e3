"""The answers of recorded solvers, stored by content."""

from collections.abc import Sequence

import sqlalchemy as sa

from hardbank.services.verdict_store import tables
from hardbank.shared.database.engine import insert_new
from hardbank.shared.errors import InvalidInputError, NotFoundError
from hardbank.shared.hashing import digest
from hardbank.v1.verdict_pb2 import Prediction

_columns = tables.predictions.c


def identify(predictions: Sequence[Prediction]) -> str:
    """Checks an upload, and gives the id of its content."""
    by_id: dict[str, Prediction] = {}
    for number, prediction in enumerate(predictions, 1):
        if not prediction.question_id:
            raise InvalidInputError(f"prediction {number} has no question_id", reason="BAD_PREDICTION")
        if by_id.setdefault(prediction.question_id, prediction) != prediction:
            raise InvalidInputError(f'"{prediction.question_id}" has two different predictions', reason="REPEATED_ID")
    if not by_id:
        raise InvalidInputError("the upload holds no predictions", reason="BAD_PREDICTION")
    return "p-" + digest(by_id)[:20]


def add(connection: sa.Connection, predictions_id: str, predictions: Sequence[Prediction]) -> None:
    if not _exists(connection, predictions_id):
        rows = [tables.row(each, "question_id", predictions_id=predictions_id) for each in predictions]
        insert_new(connection, tables.predictions, rows)


def find(connection: sa.Connection, predictions_id: str, question_ids: Sequence[str]) -> list[Prediction]:
    query = sa.select(_columns.body).where(
        _columns.predictions_id == predictions_id, _columns.question_id.in_(question_ids)
    )
    found = [Prediction.FromString(body) for body in connection.scalars(query)]
    if not found and not _exists(connection, predictions_id):
        raise NotFoundError(
            f'there are no predictions "{predictions_id}". A server reads no files: upload them with '
            "UploadPredictions, and name the id that it returns",
            reason="NO_SUCH_PREDICTIONS",
        )
    return found


def _exists(connection: sa.Connection, predictions_id: str) -> bool:
    return bool(connection.scalar(sa.select(sa.exists().where(_columns.predictions_id == predictions_id))))
