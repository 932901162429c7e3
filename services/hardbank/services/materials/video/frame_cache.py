"""Frames on disk. Any of its files may be deleted at any time."""

import logging
import secrets
import zlib
from contextlib import suppress
from pathlib import Path

from hardbank.v1.materials_pb2 import Frame

_log = logging.getLogger(__name__)
_VERSION = 1  # Raise it with any change to which frame is chosen, or to how it is drawn.


class FrameCache:
    """One video's frames at one size, by the time that was asked for."""

    def __init__(self, root: Path, sha256: str, max_side: int) -> None:
        self._folder = root / sha256[:2] / sha256 / f"v{_VERSION}-{max_side}"

    def get(self, time: int) -> Frame | None:
        try:
            stored = (self._folder / str(time)).read_bytes()
        except OSError:
            return None
        # Files are not synced, so a power cut can leave a torn one.
        body = stored[4:]
        return Frame.FromString(body) if body and stored[:4] == _checksum(body) else None

    def put(self, time: int, frame: Frame) -> None:
        body = frame.SerializeToString()
        part = self._folder / f"{secrets.token_hex(8)}.part"
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            part.write_bytes(_checksum(body) + body)
            part.replace(self._folder / str(time))
        except OSError as error:
            _log.warning("a frame was not cached in %s: %s", self._folder, error.strerror)
            with suppress(OSError):
                part.unlink()


def _checksum(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(4)
