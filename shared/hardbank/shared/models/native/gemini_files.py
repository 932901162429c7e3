"""Gemini's Files API, which holds a video for 48 hours."""

import io
import re
import time
from collections.abc import Awaitable
from typing import IO, TypeVar, cast

from google.genai import Client, types

from hardbank.shared.models.native.transport import Exchange, recorded
from hardbank.shared.models.native.vendor import Vendor
from hardbank.shared.models.provider import Cause, Failure
from hardbank.shared.models.types import Upload, UploadState

T = TypeVar("T")

# Gemini answers 403 for a file that has expired or was deleted, which says nothing about the key.
GONE = re.compile(r"\bFile \S+ (?:or it may not exist|not found|is not in an ACTIVE state|not exist)", re.IGNORECASE)
_FULL = re.compile(r"file[_ ]?storage", re.IGNORECASE)
_OURS = "hardbank"  # The display name. A file's own name could give an answer away.
_KEPT_SECONDS = 48 * 3600


class Files:
    def __init__(self, vendor: Vendor, client: Client) -> None:
        self._vendor = vendor
        self._files = client.aio.files

    async def upload(self, file: IO[bytes], content_type: str) -> Upload | Failure:
        size = file.seek(0, io.SEEK_END)
        file.seek(0)
        config = types.UploadFileConfig(mime_type=content_type, display_name=_OURS)
        stored = await self._tried(self._files.upload(file=cast(io.IOBase, file), config=config))
        if isinstance(stored, Failure) and _FULL.search(stored.said):
            freed = await self._tried(self._make_room(size))
            return Failure(Cause.ADAPTED if freed is True else Cause.QUOTA, stored.said)
        if isinstance(stored, Failure):
            return stored
        if not (stored.name and stored.uri):
            return Failure(Cause.OUTAGE, "it gave the upload no address")
        expires = stored.expiration_time.timestamp() if stored.expiration_time else time.time() + _KEPT_SECONDS
        return Upload(stored.name, stored.uri, content_type, expires)

    async def state(self, upload: Upload) -> UploadState | Failure:
        found = await self._tried(self._files.get(name=upload.name))
        if isinstance(found, Failure):
            return "gone" if found.cause in (Cause.VIDEO_GONE, Cause.NO_SUCH_MODEL) else found
        if found.state == types.FileState.FAILED:
            return "gone"
        return "ready" if found.state == types.FileState.ACTIVE else "processing"

    async def _make_room(self, size: int) -> bool:
        """Deletes our oldest uploads, since a project holds only so much. Any that is needed again is sent again."""
        listing = await self._files.list(config={"page_size": 100})
        ours = [file async for file in listing if file.display_name == _OURS and file.create_time]
        for file in sorted(ours, key=lambda file: file.create_time or 0):
            await self._files.delete(name=file.name or "")
            if (size := size - (file.size_bytes or 0)) <= 0:
                break
        return bool(ours)

    async def _tried(self, work: Awaitable[T]) -> T | Failure:
        with recorded(Exchange()) as exchange:
            try:
                return await work
            except Exception as error:  # The SDK raises all kinds of errors on a reply that it does not expect.
                return self._vendor.failure(error, exchange)
