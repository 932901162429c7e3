"""OpenAI's Batch API, for chat completions and for Responses. Some compatible servers have it too."""

import json
from collections.abc import AsyncIterator
from typing import IO, Any

import aiohttp
from yarl import URL

from hardbank.shared.models.address import Address
from hardbank.shared.models.batches import api
from hardbank.shared.models.batches.api import BatchApi, BatchApiError, Reply, Result, Status
from hardbank.shared.models.failure import Cause, Failure
from hardbank.shared.models.openai.failures import classify
from hardbank.shared.models.openai.response import as_map
from hardbank.v1.batch_pb2 import Batch

_LABEL = "hardbank_batch"
_ENDINGS = {"completed": api.LEFT_OUT, "failed": api.LEFT_OUT, "expired": api.EXPIRED, "cancelled": api.CANCELLED}
_UNMADE = {"batch_expired": api.EXPIRED, "batch_cancelled": api.CANCELLED}


class OpenAIBatches(BatchApi):
    max_bytes = 200_000_000

    def __init__(self, session: aiohttp.ClientSession, address: Address, root: URL, endpoint: str) -> None:
        super().__init__(session, address, root, {"authorization": address.key and f"Bearer {address.key}"})
        self._endpoint = endpoint

    async def check(self) -> None:
        await self.document("GET", self.url("batches", limit=1), "data")
        await self.document("GET", self.url("files", purpose="batch", limit=1), "data")

    def line(self, call_id: str, request: bytes) -> bytes:
        return f'{{"custom_id":"{call_id}","method":"POST","url":"{self._endpoint}","body":'.encode() + request + b"}"

    async def upload(self, batch: Batch, file: IO[bytes]) -> str:
        with api.from_start(file) as content:
            form = aiohttp.FormData({"purpose": "batch"})
            form.add_field("file", content, filename=_file_name(batch), content_type="application/jsonl")
            return str((await self.document("POST", self.url("files"), "id", data=form))["id"])

    async def create(self, batch: Batch, file: IO[bytes], file_id: str) -> str:
        body = {
            "input_file_id": file_id,
            "endpoint": self._endpoint,
            "completion_window": "24h",
            "metadata": {_LABEL: batch.batch_id},
        }
        return str((await self.document("POST", self.url("batches"), "id", json=body))["id"])

    async def status(self, vendor_id: str) -> Status:
        return _status(await self.document("GET", self.url(f"batches/{vendor_id}"), "id"))

    async def find(self, batch: Batch) -> Status | None:
        async for listed in self._since(batch, "batches", limit=100):
            if as_map(listed.get("metadata")).get(_LABEL) == batch.batch_id:
                return _status(listed)
        return None

    async def results(self, status: Status) -> AsyncIterator[Result]:
        for file_id in status.result_files:
            async for line in self.lines(self.url(f"files/{file_id}/content")):
                if isinstance(code := (response := as_map(line.get("response"))).get("status_code"), int):
                    yield str(line.get("custom_id")), Reply(code, response.get("body"))
                else:
                    error = as_map(line.get("error"))
                    yield str(line.get("custom_id")), _UNMADE.get(str(error.get("code"))) or Reply(500, line)

    async def cancel(self, vendor_id: str) -> None:
        await self.document("POST", self.url(f"batches/{vendor_id}/cancel"))

    async def delete(self, batch: Batch) -> None:
        """The batch itself cannot be deleted, and holds nothing of the bank."""
        uploads = self._since(batch, "files", purpose="batch")
        files = {str(each.get("id")) async for each in uploads if each.get("filename") == _file_name(batch)}
        try:
            files.update((await self.status(batch.vendor_id)).result_files if batch.vendor_id else ())
        except BatchApiError as error:
            if error.status != 404:
                raise
        for file_id in files:
            await self.remove(self.url(f"files/{file_id}"))

    async def _since(self, batch: Batch, path: str, **query: str | int) -> AsyncIterator[dict[str, Any]]:
        """A listing, which has the newest first, as far back as the batch."""
        after, earliest = "", batch.create_time.seconds - api.CLOCK_SKEW_SECONDS
        while True:
            page = await self.document("GET", self.url(path, after=after, **query), "data")
            listed = [as_map(each) for each in page["data"] or ()]
            for each in listed:
                yield each
            if not (listed and page.get("has_more")) or (listed[-1].get("created_at") or earliest) < earliest:
                return
            after = str(listed[-1].get("id"))


def _file_name(batch: Batch) -> str:
    return f"{batch.batch_id}.jsonl"


def _status(document: dict[str, Any]) -> Status:
    state, counts = str(document.get("status")), as_map(document.get("request_counts"))
    failure = _ENDINGS.get(state, api.LEFT_OUT)
    if state == "failed" and (errors := as_map(document.get("errors")).get("data")):
        error = as_map(errors[0])
        failure = classify(400, {}, json.dumps({"error": error}).encode(), ())
        if error.get("code") == "token_limit_exceeded":
            failure = Failure(Cause.THROTTLED, str(error.get("message")))
    return Status(
        vendor_id=str(document["id"]),
        ended=state in _ENDINGS,
        calls_done=int(counts.get("completed") or 0) + int(counts.get("failed") or 0),
        result_files=tuple(str(document[name]) for name in ("output_file_id", "error_file_id") if document.get(name)),
        failure=failure,
    )
