"""Video files, stored by content in a folder that replicas can share."""

import asyncio
import hashlib
import os
import re
import secrets
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from hardbank.shared import limits
from hardbank.shared.config.settings import HardbankSection
from hardbank.shared.errors import InvalidInputError, PreconditionError
from hardbank.v1.materials_pb2 import UploadMediaRequest

_SHA256 = re.compile(r"[0-9a-f]{64}")
_ABANDONED_SECONDS = 24 * 3600


class MediaFolder:
    """The folder of video files. A file gets its name only once it is verified and durable, so no lock is needed."""

    def __init__(self, config: HardbankSection) -> None:
        self._root = (config.media_folder or config.home / "media").absolute()
        self._incoming = self._root / "incoming"

    def path(self, sha256: str) -> Path:
        if not _SHA256.fullmatch(sha256):
            raise InvalidInputError(f'"{sha256[:80]}" is not a SHA-256 in lower-case hex', reason="BAD_MEDIA")
        return self._root / sha256[:2] / sha256

    def holds(self, sha256: str) -> bool:
        return self.path(sha256).is_file()

    def stored(self) -> list[str]:
        """The hashes. A file that was not put here by us is passed over."""
        found = [path for path in self._root.glob("??/*") if _SHA256.fullmatch(path.name)]
        return sorted(path.name for path in found if path == self.path(path.name) and path.is_file())

    def read(self, sha256: str, offset: int, length: int) -> tuple[bytes, int]:
        """A range of the file, and the size of the whole."""
        with self.path(sha256).open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(min(offset, size))
            return file.read(length), size

    async def receive(self, messages: AsyncIterator[UploadMediaRequest]) -> str:
        """Stores one file, and returns its hash."""
        first = await anext(messages, None)
        if first is None:
            raise InvalidInputError("the upload is empty", reason="EMPTY_UPLOAD")
        target = self.path(first.sha256)
        if first.size > limits.MAX_VIDEO_BYTES:
            raise InvalidInputError(f"a video can have {limits.MAX_VIDEO_BYTES >> 30} GiB", reason="TOO_LARGE")
        with self._part() as part:
            await _copy(first, messages, part)
            await asyncio.to_thread(self._publish, part, target)
        return first.sha256

    def sweep(self) -> None:
        """Removes what killed processes left. A younger part may be another replica's upload."""
        for part in self._incoming.glob("*.part"):
            with suppress(OSError):
                if part.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                    part.unlink()

    @contextmanager
    def _part(self) -> Iterator[BinaryIO]:
        path = self._incoming / f"{secrets.token_hex(16)}.part"
        try:
            self._incoming.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as part:
                yield part
        except OSError as error:
            message = f"the video could not be stored in {self._root}: {error.strerror}"
            raise PreconditionError(message, reason="MEDIA_NOT_STORED") from error
        finally:
            with suppress(OSError):
                path.unlink()

    def _publish(self, part: BinaryIO, target: Path) -> None:
        part.flush()
        os.fsync(part.fileno())
        target.parent.mkdir(exist_ok=True)
        Path(part.name).replace(target)
        for folder in (target.parent, self._root):
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


async def _copy(first: UploadMediaRequest, others: AsyncIterator[UploadMediaRequest], part: BinaryIO) -> None:
    """A stream that breaks off can look like one that ended, so only the hash shows that the file is whole."""
    content = hashlib.sha256()

    def write(data: bytes) -> None:
        content.update(data)
        part.write(data)

    size = 0
    message: UploadMediaRequest | None = first
    while message is not None and (size := size + len(data := message.data)) <= first.size:
        await asyncio.to_thread(write, data)
        message = await anext(others, None)
    if size != first.size or content.hexdigest() != first.sha256:
        raise InvalidInputError("the bytes do not have the stated size and SHA-256", reason="MEDIA_MISMATCH")
