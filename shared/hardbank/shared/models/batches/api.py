"""What a vendor's batch API implements: sending a file of requests, finding it again, and reading its results."""

import json
import os
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import IO, Any, ClassVar

import aiohttp
from yarl import URL

from hardbank.shared.http import read_body
from hardbank.shared.models.address import Address
from hardbank.shared.models.failure import Cause, Failure
from hardbank.shared.models.openai.failures import classify
from hardbank.v1.batch_pb2 import Batch

CLOCK_SKEW_SECONDS = 3600  # Allowed for between our clock and a vendor's, when a batch is looked for by its time.
EXPIRED = Failure(Cause.OUTAGE, "its batch expired before the call was made")
CANCELLED = Failure(Cause.OUTAGE, "its batch was cancelled before the call was made")
LEFT_OUT = Failure(Cause.OUTAGE, "its batch ended with no result for the call")

_MAX_REPLY_BYTES = 32 * 1024 * 1024
_TIMEOUT = aiohttp.ClientTimeout(total=3600, sock_connect=60, sock_read=600)


class BatchApiError(Exception):
    """A request about a batch failed. `status` is 0 when no reply came, and `location` is that of a redirect."""

    def __init__(self, failure: Failure, status: int = 0, location: str = "") -> None:
        super().__init__(failure.said)
        self.failure = failure
        self.status = status
        self.location = location


@dataclass(frozen=True)
class Status:
    """Where a batch stands at the vendor."""

    vendor_id: str  # Empty while it cannot be told from another batch.
    ended: bool = False
    calls_done: int = 0
    result_files: tuple[str, ...] = ()
    failure: Failure = LEFT_OUT  # Of each call that has no result. THROTTLED if the vendor would not queue so much.


@dataclass(frozen=True)
class Reply:
    """What the vendor would have answered to a direct call."""

    status: int
    body: Any


Result = tuple[str, Reply | Failure]  # After the call's id.


def call_id(batch_id: str, position: int) -> str:
    return f"{batch_id}-{position}"


class BatchApi(ABC):
    """Each method raises BatchApiError when it fails, and makes no second try."""

    max_bytes: ClassVar[int]

    def __init__(self, session: aiohttp.ClientSession, address: Address, root: URL, headers: Mapping[str, str]) -> None:
        self.root = root
        self._session = session
        self._proxy = address.proxy
        self._headers = {name.lower(): value for name, value in (*headers.items(), *address.headers) if value}

    @abstractmethod
    async def check(self) -> None:
        """Fails unless the server has this API. It costs nothing."""

    @abstractmethod
    def line(self, call_id: str, request: bytes) -> bytes:
        """A request as one line of the file, without the newline."""

    async def upload(self, batch: Batch, file: IO[bytes]) -> str:
        """Uploads the file, for a vendor that takes it before the batch, and gives its id there. Safe to repeat."""
        return ""

    @abstractmethod
    async def create(self, batch: Batch, file: IO[bytes], file_id: str) -> str:
        """Starts the batch, and gives the vendor's id for it. A repeat would be paid for again."""

    @abstractmethod
    async def status(self, vendor_id: str) -> Status: ...

    @abstractmethod
    async def find(self, batch: Batch) -> Status | None:
        """Looks for a batch whose id at the vendor was never stored. None when the vendor does not have it."""

    @abstractmethod
    def results(self, status: Status) -> AsyncIterator[Result]:
        """Those of a batch that has ended, in any order."""

    @abstractmethod
    async def cancel(self, vendor_id: str) -> None: ...

    @abstractmethod
    async def delete(self, batch: Batch) -> None:
        """Deletes its requests and results, also if it was never started. Safe to repeat."""

    def url(self, path: str, **query: str | int) -> URL:
        """Keeps the base URL's own query."""
        given = {name: value for name, value in query.items() if value}
        return (self.root / path).with_query({**self.root.query, **given})

    @asynccontextmanager
    async def response(
        self, method: str, url: URL, headers: Mapping[str, str] | None = None, **body: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """A successful response."""
        options = {"headers": {**self._headers, **(headers or {})}, "proxy": self._proxy, "timeout": _TIMEOUT}
        try:
            async with self._session.request(method, url, allow_redirects=False, **options, **body) as response:  # type: ignore[arg-type]
                if response.status >= 300:
                    said = await read_body(response, _MAX_REPLY_BYTES) or b""
                    failure = classify(response.status, response.headers, said, ())
                    raise BatchApiError(failure, response.status, response.headers.get("location", ""))
                yield response
        except (aiohttp.ClientError, TimeoutError) as error:
            raise BatchApiError(Failure(Cause.OUTAGE, str(error) or type(error).__name__)) from error

    async def document(
        self, method: str, url: URL, needs: str = "", headers: Mapping[str, str] | None = None, **body: Any
    ) -> dict[str, Any]:
        """The JSON object that a request is answered with, which must have the field `needs`."""
        async with self.response(method, url, headers, **body) as response:
            document = _decoded(await read_body(response, _MAX_REPLY_BYTES) or b"")
        if document is None or (needs and needs not in document):
            raise BatchApiError(
                Failure(Cause.OUTAGE, f"HTTP {response.status}, but not a batch API's reply"), response.status
            )
        return document

    async def lines(self, url: URL) -> AsyncGenerator[dict[str, Any], None]:
        """The objects of a JSONL file, read as it arrives. A line that is none is passed over."""
        async with self.response("GET", url) as response:
            rest = b""
            async for chunk in response.content.iter_any():
                *whole, rest = (rest + chunk).split(b"\n")
                for document in filter(None, map(_decoded, whole)):
                    yield document
                if len(rest) > _MAX_REPLY_BYTES:
                    raise BatchApiError(Failure(Cause.REFUSED, f"a result is over {_MAX_REPLY_BYTES >> 20} MiB"))
            if last := _decoded(rest):
                yield last

    async def remove(self, url: URL, *, gone: tuple[int, ...] = (404,)) -> None:
        """Deletes something that may be gone already."""
        try:
            async with self.response("DELETE", url):
                pass
        except BatchApiError as error:
            if error.status not in gone:
                raise


def from_start(file: IO[bytes]) -> IO[bytes]:
    """The file under another handle, since aiohttp closes what it has sent."""
    again = os.fdopen(os.dup(file.fileno()), "rb")
    again.seek(0)
    return again


def _decoded(text: bytes) -> dict[str, Any] | None:
    with suppress(ValueError, RecursionError):
        if isinstance(document := json.loads(text.decode(errors="replace")), dict):
            return document
    return None
