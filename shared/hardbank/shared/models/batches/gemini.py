"""The Gemini API's batch mode."""

import json
import os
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

_VERSION = "v1beta"
_NO_SUCH_FILE = (403, 404)
_ENDINGS = {"SUCCEEDED": api.LEFT_OUT, "FAILED": api.LEFT_OUT, "EXPIRED": api.EXPIRED, "CANCELLED": api.CANCELLED}
# An error in a batch has a google.rpc.Code. Those that are left out are the server's own faults.
_STATUSES = {3: 400, 5: 404, 7: 403, 8: 429, 9: 400, 11: 400, 12: 501, 16: 401}


class GeminiBatches(BatchApi):
    max_bytes = 1_000_000_000  # Half of what it takes, since the file is first written to a temporary folder.

    def __init__(self, session: aiohttp.ClientSession, address: Address, root: URL, model: str) -> None:
        super().__init__(session, address, root, {"x-goog-api-key": address.key})
        self._model = model.removeprefix("models/")

    async def check(self) -> None:
        await self.document("GET", self._url("batches", pageSize=1))

    def line(self, call_id: str, request: bytes) -> bytes:
        return f'{{"key":"{call_id}","request":'.encode() + request + b"}"

    async def upload(self, batch: Batch, file: IO[bytes]) -> str:
        name = _file_name(batch)
        await self.remove(self._url(name), gone=_NO_SUCH_FILE)  # An earlier try may have taken the name.
        start = {
            "x-goog-upload-protocol": "resumable",
            "x-goog-upload-command": "start",
            "x-goog-upload-header-content-length": str(os.fstat(file.fileno()).st_size),
            "x-goog-upload-header-content-type": "application/jsonl",
        }
        opening = self.response("POST", self.url(f"upload/{_VERSION}/files"), start, json={"file": {"name": name}})
        async with opening as response:
            given = URL(response.headers.get("x-goog-upload-url", ""))
        if not given.absolute:
            raise BatchApiError(Failure(Cause.REFUSED, "it gave no address to upload the batch to"))
        whole = {"x-goog-upload-command": "upload, finalize", "x-goog-upload-offset": "0"}
        with api.from_start(file) as content:
            await self.document("POST", self._at_base_host(given), "file", whole, data=content)
        return name

    async def create(self, batch: Batch, file: IO[bytes], file_id: str) -> str:
        body = {"batch": {"displayName": batch.batch_id, "inputConfig": {"fileName": file_id}}}
        url = self._url(f"models/{self._model}:batchGenerateContent")
        return str((await self.document("POST", url, "name", json=body))["name"])

    async def status(self, vendor_id: str) -> Status:
        return _status(await self.document("GET", self._url(vendor_id), "name"))

    async def find(self, batch: Batch) -> Status | None:
        token = ""
        while True:
            page = await self.document("GET", self._url("batches", pageSize=100, pageToken=token))
            for listed in page.get("operations") or ():
                if as_map(listed.get("metadata")).get("displayName") == batch.batch_id:
                    return await self.status(listed["name"])
            if not (token := page.get("nextPageToken") or ""):
                return None

    async def results(self, status: Status) -> AsyncIterator[Result]:
        for name in status.result_files:
            async for line in self._download(name):
                error = as_map(line.get("error"))
                yield str(line.get("key")), Reply(200, line["response"]) if "response" in line else _as_reply(error)

    async def cancel(self, vendor_id: str) -> None:
        await self.document("POST", self._url(f"{vendor_id}:cancel"))

    async def delete(self, batch: Batch) -> None:
        """The API refuses to delete a file of results by its name, which is longer than its own limit."""
        await self.remove(self._url(_file_name(batch)), gone=_NO_SUCH_FILE)
        if batch.vendor_id:
            await self.remove(self._url(batch.vendor_id))

    async def _download(self, name: str) -> AsyncIterator[dict[str, Any]]:
        """Google serves a file under /download, and may redirect there."""
        url = self._url(f"{name}:download", alt="media")
        try:
            async for line in self.lines(url):
                yield line
        except BatchApiError as error:
            if not error.location:
                raise
            async for line in self.lines(self._at_base_host(url.join(URL(error.location)))):
                yield line

    def _at_base_host(self, given: URL) -> URL:
        """An address that the server gave, at the base URL's host, since the key goes with the request."""
        return self.root.origin().with_path(given.path).with_query(given.query)

    def _url(self, path: str, **query: str | int) -> URL:
        return self.url(f"{_VERSION}/{path}", **query)


def _file_name(batch: Batch) -> str:
    return f"files/{batch.batch_id}"


def _as_reply(error: dict[str, Any]) -> Reply:
    status = _STATUSES.get(error.get("code") or 0, 500)
    return Reply(status, {"error": error | {"code": status}})


def _status(operation: dict[str, Any]) -> Status:
    batch = as_map(operation.get("metadata"))
    state, counts = str(batch.get("state")).rpartition("_")[2], as_map(batch.get("batchStats"))
    failure = _ENDINGS.get(state, api.LEFT_OUT)
    if state == "FAILED" and operation.get("error"):
        reply = _as_reply(as_map(operation["error"]))
        failure = classify(reply.status, {}, json.dumps(reply.body).encode(), ())
    results = as_map(batch.get("output")).get("responsesFile")
    return Status(
        vendor_id=str(operation["name"]),
        ended=state in _ENDINGS,
        calls_done=int(counts.get("successfulRequestCount") or 0) + int(counts.get("failedRequestCount") or 0),
        result_files=(str(results),) if results else (),
        failure=failure,
    )
