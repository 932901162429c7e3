"""Request ids: a repeated mutation returns its earlier result."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import sqlalchemy as sa
from google.protobuf.message import Message

from hardbank.shared import limits
from hardbank.shared.errors import InvalidInputError

M = TypeVar("M", bound=Message)


def requests_table(name: str, metadata: sa.MetaData) -> sa.Table:
    return sa.Table(
        name,
        metadata,
        sa.Column("request_id", sa.String, primary_key=True),
        sa.Column("payload_hash", sa.String, nullable=False),
        sa.Column("response", sa.LargeBinary, nullable=False),
    )


@dataclass(frozen=True)
class Request(Generic[M]):
    """One mutation. With an empty id, nothing is remembered."""

    table: sa.Table
    request_id: str
    payload_hash: str
    response_type: type[M]

    def earlier(self, connection: sa.Connection) -> M | None:
        if not self.request_id:
            return None
        if len(self.request_id) > limits.MAX_ID_LENGTH:
            raise InvalidInputError(f"request_id is longer than {limits.MAX_ID_LENGTH} characters")
        row = connection.execute(self.table.select().where(self.table.c.request_id == self.request_id)).first()
        if row is None:
            return None
        if row.payload_hash != self._hash:
            raise InvalidInputError(
                f'request_id "{self.request_id}" was already used for a different request', reason="REQUEST_ID_REUSED"
            )
        return self.response_type.FromString(row.response)

    def once(self, connection: sa.Connection, mutate: Callable[[], M]) -> M:
        """Mutates and remembers the response in the same transaction, unless that was done before."""
        if (earlier := self.earlier(connection)) is not None:
            return earlier
        response = mutate()
        if self.request_id:
            row = {"request_id": self.request_id, "payload_hash": self._hash, "response": response.SerializeToString()}
            connection.execute(self.table.insert(), row)
        return response

    @property
    def _hash(self) -> str:
        return f"{self.response_type.__name__}:{self.payload_hash}"
