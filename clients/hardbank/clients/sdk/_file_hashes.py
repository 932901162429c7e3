"""Hashes video files, and remembers the hashes, so that a rerun need not read the files again."""

import hashlib
import json
import secrets
import time
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path

from hardbank.clients.formats.containers.file_sets import CHUNK_BYTES, Member
from hardbank.shared.hashing import digest
from hardbank.shared.text_files import unreadable

# File times are coarse, so a file that was just written can change again and keep its time.
_SETTLED_SECONDS = 3
_HEAD_BYTES = 16 * 1024


def hash_files(source: Path, files: Iterable[Member], home: Path) -> dict[str, str]:
    """The SHA-256 of each file of the folder or zip `source`, by its path there."""
    notes = home / "hashes" / f"{digest(str(source.resolve()))[:32]}.json"
    before = _load(notes)
    known = dict(before)
    hashes = {}
    try:
        for file in files:
            stamp = _stamp(file)
            noted_stamp, _, sha256 = known.get(file.path, "").partition(" ")
            if not stamp or stamp != noted_stamp:
                sha256 = _sha256(file)
                known[file.path] = f"{stamp} {sha256}"
            hashes[file.path] = sha256
    finally:
        if known != before:
            _save(notes, known)
    return hashes


def _stamp(file: Member) -> str:
    """A mark that changes with any write to the file. Empty when it cannot be trusted yet."""
    try:
        status = file.on_disk.stat()
    except OSError as error:
        raise unreadable(file.name, error) from error
    if time.time() - status.st_ctime < _SETTLED_SECONDS:
        return ""
    with closing(file.chunks(_HEAD_BYTES)) as chunks:
        head = hashlib.sha256(next(chunks, b"")).hexdigest()
    return digest(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns, head)[:32]


def _sha256(file: Member) -> str:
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
