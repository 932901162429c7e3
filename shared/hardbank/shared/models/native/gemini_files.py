"""Gemini's Files API, which holds a video for 48 hours."""

import asyncio
import io
import re
import time
from collections.abc import Awaitable
from dataclasses import replace
from typing import IO, TypeVar, cast

from google.genai import Client, types

from hardbank.shared.models.failure import Cause, Failure
from hardbank.shared.models.native.transport import Exchange, recorded
from hardbank.shared.models.native.vendor import Vendor
from hardbank.shared.models.types import Upload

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
        self._making_room = asyncio.Lock()

    async def upload(self, file: IO[bytes], content_type: str) -> Upload | Failure:
        size = file.seek(0, io.SEEK_END)
        file.seek(0)
        config = types.UploadFileConfig(mime_type=content_type, display_name=_OURS)
        stored = await self._tried(self._files.upload(file=cast(io.IOBase, file), config=config))
        if isinstance(stored, Failure) and _FULL.search(stored.said):
            async with self._making_room:
                return await self._make_room(size, stored)
        if isinstance(stored, Failure):
            return stored
        if not (stored.name and stored.uri):
            return Failure(Cause.OUTAGE, "it gave the upload no address")
        expires = stored.expiration_time.timestamp() if stored.expiration_time else time.time() + _KEPT_SECONDS
        return Upload(stored.name, stored.uri, content_type, expires)

    async def is_ready(self, upload: Upload) -> bool | Failure:
        found = await self._tried(self._files.get(name=upload.name))
        if isinstance(found, Failure):
            return replace(found, cause=Cause.VIDEO_GONE) if found.cause is Cause.NO_SUCH_MODEL else found
        if found.state == types.FileState.FAILED:
            why = found.error.message if found.error else None
            return Failure(Cause.REFUSED, f"it could not process the video: {why or 'no cause was given'}")
        return found.state == types.FileState.ACTIVE

    async def _make_room(self, size: int, full: Failure) -> Failure:
        """Deletes our oldest uploads, since a project holds only so much. Any that is needed again is sent again."""
        if isinstance(ours := await self._tried(self._oldest_first()), Failure):
            return ours
        for file in ours:
            deleted = await self._tried(self._files.delete(name=file.name or ""))
            # Another process may be making room too.
            if isinstance(deleted, Failure) and deleted.cause not in (Cause.VIDEO_GONE, Cause.NO_SUCH_MODEL):
                return deleted
            if (size := size - (file.size_bytes or 0)) <= 0:
                break
        return Failure(Cause.ADAPTED if ours else Cause.QUOTA, full.said)

    async def _oldest_first(self) -> list[types.File]:
        listing = await self._files.list(config={"page_size": 100})
        ours = [file async for file in listing if file.display_name == _OURS and file.create_time]
        return sorted(ours, key=lambda file: file.create_time or 0)

    async def _tried(self, work: Awaitable[T]) -> T | Failure:
        with recorded(Exchange()) as exchange:
            try:
                return await work
            except Exception as error:  # The SDK raises all kinds of errors on a reply that it does not expect.
                return self._vendor.failure(error, exchange)
