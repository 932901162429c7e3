"""The frames and converted clips that are kept on disk, within a limit."""

import logging
import os
import secrets
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from threading import Lock

_log = logging.getLogger(__name__)
_BLOCK_BYTES = 4096


class FrameCache:
    """Files by video and name. Any may be deleted at any time, and what is not found is decoded again.

    The folder is measured before the first write, and again after each tenth of the limit. So each further process
    that writes to it can take it a tenth past the limit.
    """

    def __init__(self, root: Path, max_bytes: int) -> None:
        self._root = root
        self._max_bytes = max_bytes
        self._room = 0
        self._writing = Lock()

    def get(self, sha256: str, name: str) -> bytes | None:
        path = self._path(sha256, name)
        try:
            stored = path.read_bytes()
        except OSError:
            return None
        with suppress(OSError):
            os.utime(path)
        # Files are not synced, so a power cut can leave a torn one.
        body = stored[4:]
        return body if body and stored[:4] == _checksum(body) else None

    def put(self, sha256: str, name: str, body: bytes) -> None:
        path, stored = self._path(sha256, name), _checksum(body) + body
        if (size := _on_disk(len(stored))) > self._max_bytes:
            return
        part = path.with_name(f"{secrets.token_hex(8)}.part")
        with self._writing:
            if size > self._room:
                self._room = max(size, self._max_bytes // 10)
                self._shrink_to(self._max_bytes - self._room)
            self._room -= size
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                part.write_bytes(stored)
                part.replace(path)
            except OSError as error:
                _log.warning("a frame was not cached in %s: %s", path.parent, error.strerror)
                with suppress(OSError):
                    part.unlink()

    def _path(self, sha256: str, name: str) -> Path:
        return self._root / sha256[:2] / sha256 / name

    def _shrink_to(self, most: int) -> None:
        """Deletes the least recently used files, and the folders that this empties."""
        kept = 0
        for _, size, name in sorted(self._files(), reverse=True):
            if (kept := kept + size) > most:
                with suppress(OSError):
                    (path := Path(name)).unlink()
                    for folder in path.relative_to(self._root).parents[:-1]:
                        (self._root / folder).rmdir()

    def _files(self) -> Iterator[tuple[int, int, str]]:
        for folder, _, names in os.walk(self._root):
            for path in (f"{folder}/{name}" for name in names):
                with suppress(OSError):
                    found = os.lstat(path)
                    yield found.st_mtime_ns, _on_disk(found.st_size), path


def _on_disk(size: int) -> int:
    return size + -size % _BLOCK_BYTES


def _checksum(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(4)
