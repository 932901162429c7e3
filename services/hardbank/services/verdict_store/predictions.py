"""The answers of recorded solvers, stored by content."""

from collections.abc import Sequence

import sqlalchemy as sa

from hardbank.services.verdict_store import tables
from hardbank.shared.errors import InvalidInputError, NotFoundError
from hardbank.shared.hashing import digest
from hardbank.v1.verdict_pb2 import Prediction

_columns = tables.predictions.c
_ROWS_AT_ONCE = 2000
_SQLITE_ADD = "INSERT INTO predictions (predictions_id, question_id, body) VALUES (?, ?, ?)"
_SQLITE_FIND = "SELECT body FROM predictions WHERE predictions_id = ? AND question_id IN ({marks})"
_names = sa.bindparam("names", type_=sa.ARRAY(sa.String))
_bodies = sa.bindparam("bodies", type_=sa.ARRAY(sa.LargeBinary))
_POSTGRESQL_ADD = tables.predictions.insert().from_select(
    ["predictions_id", "question_id", "body"],
    sa.select(sa.bindparam("id", type_=sa.String), sa.func.unnest(_names), sa.func.unnest(_bodies)),
)
_POSTGRESQL_FIND = sa.select(_columns.body).where(
    _columns.predictions_id == sa.bindparam("id"), _columns.question_id == sa.any_(_names)
)


def identify(predictions: Sequence[Prediction]) -> str:
    """Checks an upload, and gives the id of its content."""
    by_id: dict[str, dict[int, object]] = {}
    for number, prediction in enumerate(predictions, 1):
        if not (question_id := prediction.question_id):
            raise InvalidInputError(f"prediction {number} has no question_id", reason="BAD_PREDICTION")
        # What `digest` makes of a message, without its call back into Python for each.
        fields = {field.number: content for field, content in prediction.ListFields()}
        if by_id.setdefault(question_id, fields) != fields:
            raise InvalidInputError(f'"{question_id}" has two different predictions', reason="REPEATED_ID")
    if not by_id:
        raise InvalidInputError("the upload holds no predictions", reason="BAD_PREDICTION")
    return "p-" + digest(by_id)[:20]


def add(connection: sa.Connection, predictions_id: str, predictions: Sequence[Prediction]) -> None:
    """SQLAlchemy's work for each row would cost more than the database's, so the rows go to the driver at once."""
    if _exists(connection, predictions_id):
        return
    bodies = {each.question_id: each.SerializeToString() for each in predictions}
    names = sorted(bodies)
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql(_SQLITE_ADD, [(predictions_id, name, bodies[name]) for name in names])
        return
    for start in range(0, len(names), _ROWS_AT_ONCE):
        part = names[start : start + _ROWS_AT_ONCE]
        arrays = {"id": predictions_id, "names": part, "bodies": [bodies[name] for name in part]}
        connection.execute(_POSTGRESQL_ADD, arrays)


def find(connection: sa.Connection, predictions_id: str, question_ids: Sequence[str]) -> list[Prediction]:
    names = question_ids[:]
    if connection.dialect.name == "sqlite":
        query = _SQLITE_FIND.format(marks=",".join("?" * len(names)))
        rows = connection.exec_driver_sql(query, (predictions_id, *names))
    else:
        rows = connection.execute(_POSTGRESQL_FIND, {"id": predictions_id, "names": list(names)})
    found = list(map(Prediction.FromString, rows.scalars().all()))
    if not found and not _exists(connection, predictions_id):
        raise NotFoundError(
            f'there are no predictions "{predictions_id}". A server reads no files: upload them with '
            "UploadPredictions, and name the id that it returns",
            reason="NO_SUCH_PREDICTIONS",
        )
    return found


def _exists(connection: sa.Connection, predictions_id: str) -> bool:
    return bool(connection.scalar(sa.select(sa.exists().where(_columns.predictions_id == predictions_id))))
