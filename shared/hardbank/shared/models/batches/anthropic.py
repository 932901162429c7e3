"""Anthropic's Message Batches."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import aclosing
from datetime import datetime
from typing import IO, Any

import aiohttp
from yarl import URL

from hardbank.shared.models.address import Address
from hardbank.shared.models.batches import api
from hardbank.shared.models.batches.api import BatchApi, BatchApiError, Reply, Result, Status
from hardbank.shared.models.openai.response import as_map
from hardbank.v1.batch_pb2 import Batch

_BATCHES = "v1/messages/batches"
_OPENING, _CLOSING = b'{"requests":[', b"]}"
_CHUNK_BYTES = 1024 * 1024
_UNMADE = {"expired": api.EXPIRED, "canceled": api.CANCELLED}
_STATUSES = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "overloaded_error": 529,
}


class AnthropicBatches(BatchApi):
    max_bytes = 256_000_000 - len(_OPENING + _CLOSING)

    def __init__(self, session: aiohttp.ClientSession, address: Address, root: URL) -> None:
        super().__init__(session, address, root, {"x-api-key": address.key, "anthropic-version": "2023-06-01"})

    async def check(self) -> None:
        await self.document("GET", self.url(_BATCHES, limit=1), "data")

    def line(self, call_id: str, request: bytes) -> bytes:
        return f'{{"custom_id":"{call_id}","params":'.encode() + request + b"}"

    async def create(self, batch: Batch, file: IO[bytes], file_id: str) -> str:
        size = os.fstat(file.fileno()).st_size - 1  # Without the last newline.

        async def as_list() -> AsyncIterator[bytes]:
            yield _OPENING
            for at in range(0, size, _CHUNK_BYTES):
                chunk = await asyncio.to_thread(os.pread, file.fileno(), min(_CHUNK_BYTES, size - at), at)
                yield chunk.replace(b"\n", b",")
            yield _CLOSING

        headers = {"content-type": "application/json", "content-length": str(len(_OPENING + _CLOSING) + size)}
        return str((await self.document("POST", self.url(_BATCHES), "id", headers, data=as_list()))["id"])

    async def status(self, vendor_id: str) -> Status:
        return _status(await self.document("GET", self.url(f"{_BATCHES}/{vendor_id}"), "id"))

    async def find(self, batch: Batch) -> Status | None:
        """A batch takes no label. One of the right size and time may be ours, which its results show at its end."""
        maybe, latest = None, batch.create_time.seconds + 2 * api.CLOCK_SKEW_SECONDS  # Sending may take an hour too.
        async for listed in self._since(batch):
            if sum(as_map(listed.get("request_counts")).values()) != batch.reserved.calls:
                continue
            if (status := _status(listed)).ended:
                if (await self._first_call_id(status)).rpartition("-")[0] == batch.batch_id:
                    return status
            elif _created(listed) < latest:  # Or a busy account's later batches would keep it waiting for ever.
                maybe = Status(vendor_id="")
        return maybe

    async def results(self, status: Status) -> AsyncIterator[Result]:
        async for line in self.lines(self._results_url(status)):
            result, call_id = as_map(line.get("result")), str(line.get("custom_id"))
            if (kind := str(result.get("type"))) == "succeeded":
                yield call_id, Reply(200, result.get("message"))
            else:
                error = as_map(result.get("error"))
                code = _STATUSES.get(str(as_map(error.get("error")).get("type")), 500)
                yield call_id, _UNMADE.get(kind) or Reply(code, error)

    async def cancel(self, vendor_id: str) -> None:
        await self.document("POST", self.url(f"{_BATCHES}/{vendor_id}/cancel"))

    async def delete(self, batch: Batch) -> None:
        if batch.vendor_id:
            await self.remove(self.url(f"{_BATCHES}/{batch.vendor_id}"))

    def _results_url(self, status: Status) -> URL:
        """Not the batch's `results_url`, which would take the key past a gateway."""
        return self.url(f"{_BATCHES}/{status.vendor_id}/results")

    async def _first_call_id(self, status: Status) -> str:
        try:
            async with aclosing(self.lines(self._results_url(status))) as lines:
                first: dict[str, Any] = await anext(lines, {})
                return str(first.get("custom_id"))
        except BatchApiError as error:
            if error.status != 404:
                raise
            return ""  # Its owner has just deleted it.

    async def _since(self, batch: Batch) -> AsyncIterator[dict[str, Any]]:
        after, earliest = "", batch.create_time.seconds - api.CLOCK_SKEW_SECONDS
        while True:
            page = await self.document("GET", self.url(_BATCHES, limit=100, after_id=after), "data")
            for listed in page["data"]:
                if _created(listed) < earliest:
                    return
                yield listed
            if not (page.get("has_more") and (after := page.get("last_id") or "")):
                return


def _created(document: dict[str, Any]) -> float:
    return datetime.fromisoformat(document["created_at"]).timestamp()


def _status(document: dict[str, Any]) -> Status:
    counts = as_map(document.get("request_counts"))
    return Status(
        vendor_id=str(document["id"]),
        ended=document.get("processing_status") == "ended",
        calls_done=int(counts.get("succeeded") or 0) + int(counts.get("errored") or 0),
    )
