"""Paged lists. A token is opaque, and holds only for the filter that it came from."""

import base64
import json
from bisect import bisect_left
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence, Sized
from itertools import accumulate
from typing import TYPE_CHECKING, Any, TypeVar, TypeVarTuple

from google.protobuf.message import Message

from hardbank.shared.batching import MESSAGE_BUDGET
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.hashing import digest

if TYPE_CHECKING:
    from sqlalchemy import ColumnElement, Connection, Select, Table

Columns = TypeVarTuple("Columns")
M = TypeVar("M", bound=Message)
R = TypeVar("R")

DEFAULT_PAGE_SIZE = 100
MAX_PAGE_SIZE = 1000


class Page:
    """What a List request asks for: up to `size` items that come after the cursor `after`."""

    def __init__(self, request: Any) -> None:
        if request.page_size < 0:
            raise InvalidInputError("page_size cannot be negative", reason="BAD_PAGE")
        self.size: int = min(request.page_size or DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE)
        self.fetch = self.size + 1  # One more shows whether a next page exists.
        filters = {field.name: value for field, value in request.ListFields() if not field.name.startswith("page_")}
        self._filter = digest(request.DESCRIPTOR.name, filters)[:12]
        self.after = self._cursor(request.page_token) if request.page_token else None

    def narrow(
        self, query: "Select[*Columns]", cursor: "ColumnElement[int]", *, newest_first: bool = False
    ) -> "Select[*Columns]":
        """Narrows a query to this page, in the order of `cursor`."""
        if self.after is not None:
            query = query.where(cursor < self.after if newest_first else cursor > self.after)
        return query.order_by(cursor.desc() if newest_first else cursor).limit(self.fetch)

    def read(
        self,
        connection: "Connection",
        query: "Select[int, bytes]",
        cursor: "ColumnElement[int]",
        kind: type[M],
        *,
        newest_first: bool = False,
    ) -> tuple[list[M], str]:
        """Reads this page from a query for each row's cursor and serialized message."""
        rows = connection.execute(self.narrow(query, cursor, newest_first=newest_first)).all()
        count, token = self.fit(rows, (len(body) for _, body in rows))
        return [kind.FromString(body) for _, body in rows[:count]], token

    def cut(self, rows: Sequence[tuple[int, M]]) -> tuple[list[M], str]:
        """Takes up to `fetch` items, each after its cursor. Gives those that fit, and the next page's token."""
        count, token = self.fit(rows, (item.ByteSize() for _, item in rows))
        return [item for _, item in rows[:count]], token

    def fit(self, rows: Sequence[Sequence[Any]], sizes: Iterable[int]) -> tuple[int, str]:
        """How many of the rows fit in this page, and the next page's token. Each row starts with its cursor."""
        count = min(bisect_left(list(accumulate(sizes)), MESSAGE_BUDGET) + 1, self.size)
        if count >= len(rows):
            return len(rows), ""
        return count, base64.urlsafe_b64encode(json.dumps([self._filter, rows[count - 1][0]]).encode()).decode()

    def _cursor(self, token: str) -> int:
        try:
            issued_for, cursor = json.loads(base64.urlsafe_b64decode(token))
        except (ValueError, TypeError):
            issued_for = cursor = None
        if issued_for != self._filter or not isinstance(cursor, int) or not 0 <= cursor < 2**63:
            raise InvalidInputError("page_token does not come from this list with these filters", reason="BAD_PAGE")
        return cursor


def matching(table: "Table", request: Any, *fields: str) -> "list[ColumnElement[bool]]":
    """For each of these fields that the request sets, the condition that the column of its name equals it."""
    return [table.c[name] == wanted for name in fields if (wanted := getattr(request, name))]


async def pages(call: Callable[[Any], Awaitable[R]], request: Any) -> AsyncIterator[R]:
    """Every page of a list."""
    request.page_size = request.page_size or MAX_PAGE_SIZE
    while True:
        page: Any = await call(request)
        yield page
        if not page.next_page_token:
            return
        request.page_token = page.next_page_token


def require_batch(items: Sized, most: int = MAX_PAGE_SIZE) -> None:
    if len(items) > most:
        raise InvalidInputError(f"a batch can hold {most} items, not {len(items)}", reason="TOO_LARGE")
