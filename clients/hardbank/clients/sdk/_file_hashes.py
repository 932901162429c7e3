"""Hashes video files, and remembers the hashes, so that a rerun need not read the files again."""

import hashlib
import json
import secrets
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Self

from hardbank.clients.formats.containers.file_sets import CHUNK_BYTES, Member
from hardbank.shared.hashing import digest
from hardbank.shared.text_files import unreadable

# File times are coarse, so a file that was just written can change again and keep its time.
_SETTLED_SECONDS = 3
_HEAD_BYTES = 16 * 1024


class FileHashes:
    """The SHA-256 of the files of the folder or zip `source`. What it learns is saved at the end of a `with` block."""

    def __init__(self, source: Path, home: Path) -> None:
        self._notes = home / "hashes" / f"{digest(str(source.resolve()))[:32]}.json"
        self._before = _load(self._notes)
        self._known = dict(self._before)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._known != self._before:
            _save(self._notes, self._known)

    def of(self, file: Member) -> str:
        stamp = _stamp(file)
        if not (sha256 := self.noted(file.path, stamp)):
            self.note(file.path, stamp, sha256 := sha256_of(file))
        return sha256

    def noted(self, path: str, stamp: str) -> str:
        """Empty unless the path had this stamp when its hash was noted."""
        noted_stamp, _, sha256 = self._known.get(path, "").partition(" ")
        return sha256 if stamp and stamp == noted_stamp else ""

    def note(self, path: str, stamp: str, sha256: str) -> None:
        self._known[path] = f"{stamp} {sha256}"

    @staticmethod
    def stamp_of_all(files: Sequence[Member], *more: object) -> str:
        """One stamp for many small files, none of which is opened."""
        statuses = list(map(_status, files))
        return digest([file.path for file in files], statuses, *more)[:32] if all(statuses) else ""


def _status(file: Member) -> tuple[int, ...]:
    """Changes with any write to the file. Empty when it cannot be trusted yet."""
    try:
        status = file.on_disk.stat()
    except OSError as error:
        raise unreadable(file.name, error) from error
    if time.time() - status.st_ctime < _SETTLED_SECONDS:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _stamp(file: Member) -> str:
    if not (status := _status(file)):
        return ""
    with closing(file.chunks(_HEAD_BYTES)) as chunks:
        head = hashlib.sha256(next(chunks, b"")).hexdigest()
    return digest(*status, head)[:32]


def sha256_of(file: Member) -> str:
    content = hashlib.sha256()
    for chunk in file.chunks(CHUNK_BYTES):
        content.update(chunk)
    return content.hexdigest()


def _load(notes: Path) -> dict[str, str]:
    try:
        return {path: str(note) for path, note in json.loads(notes.read_bytes()).items()}
    except (OSError, ValueError, AttributeError):
        return {}


def _save(notes: Path, known: dict[str, str]) -> None:
    """Stores the hashes. They only save time, so a home that cannot be written is no error."""
    part = notes.with_suffix(f".{secrets.token_hex(8)}.part")
    with suppress(OSError):
        notes.parent.mkdir(parents=True, exist_ok=True)
        try:
            part.write_text(json.dumps(known))
            part.replace(notes)
        finally:
            part.unlink(missing_ok=True)
