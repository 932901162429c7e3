"""A backup: a zip of tables and video files, with a manifest that gives each one's SHA-256."""

import hashlib
import os
import re
import secrets
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

import pydantic

from hardbank.shared import names
from hardbank.shared.errors import InvalidInputError

CHUNK_BYTES = 1024 * 1024
MEDIA = "media/"

# Each store's service. Materials' is last, so that no other snapshot stays open while the videos are sent.
STORES = {
    "orchestrator": names.ORCHESTRATOR,
    "access": names.ORCHESTRATOR,
    "review": names.REVIEW,
    "comparison": names.COMPARISON,
    "verdict_store": names.VERDICT_STORE,
    "materials": names.MATERIALS,
}

_FORMAT = 1
_MANIFEST = "manifest.json"
_MAX_MANIFEST_BYTES = 256 * 1024 * 1024
_MEMBER = re.compile(r"tables/(?P<store>\w+)/(?P<table>\w+)\.jsonl|media/[0-9a-f]{64}", re.ASCII)
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, ValueError, OSError)


class Member(pydantic.BaseModel):
    size: int
    sha256: str


class Manifest(pydantic.BaseModel):
    format: int
    hardbank: str
    time: datetime
    with_videos: bool
    revisions: dict[str, dict[str, str]] = {}  # By store.
    members: dict[str, Member] = {}

    def tables(self, store: str) -> dict[str, str]:
        """The name of each table's member."""
        found = filter(None, map(_MEMBER.fullmatch, self.members))
        return {each["table"]: each[0] for each in found if each["store"] == store}

    def videos(self) -> dict[str, Member]:
        return {name: member for name, member in self.members.items() if name.startswith(MEDIA)}


def table_member(store: str, table: str) -> str:
    return f"tables/{store}/{table}.jsonl"


class Writer:
    """Makes the zip a piece at a time, and never seeks. Each call gives the bytes that have become ready."""

    def __init__(self, *, with_videos: bool) -> None:
        version, now = names.hardbank_version(), datetime.now(UTC)
        self.manifest = Manifest(format=_FORMAT, hardbank=version, time=now, with_videos=with_videos)
        self.damaged: list[str] = []  # Videos whose content is not what their name says. No restore reads them.
        self._ready = _Ready()
        self._zip = zipfile.ZipFile(self._ready, "w", compresslevel=1)  # type: ignore[call-overload]
        self._name, self._size, self._hash = "", 0, hashlib.sha256()
        self._member: IO[bytes] | None = None

    def add(self, name: str, data: bytes) -> bytes:
        if self._member is None or name != self._name:
            self._end_member()
            self._zip.compression = zipfile.ZIP_STORED if name.startswith(MEDIA) else zipfile.ZIP_DEFLATED
            self._member = self._zip.open(name, "w", force_zip64=True)
            self._name, self._size, self._hash = name, 0, hashlib.sha256()
        self._member.write(data)
        self._hash.update(data)
        self._size += len(data)
        return self._ready.take()

    def finish(self) -> bytes:
        self._end_member()
        self._zip.writestr(_MANIFEST, self.manifest.model_dump_json(indent=1), zipfile.ZIP_DEFLATED)
        self._zip.close()
        return self._ready.take()

    def _end_member(self) -> None:
        if self._member is None:
            return
        self._member.close()
        if self._name.startswith(MEDIA) and self._name != MEDIA + self._hash.hexdigest():
            self.damaged.append(self._name.removeprefix(MEDIA))
        else:
            self.manifest.members[self._name] = Member(size=self._size, sha256=self._hash.hexdigest())

    def __del__(self) -> None:
        if self._member:  # ZipFile complains when it is collected with a member open.
            self._member.close()


class _Ready:
    def __init__(self) -> None:
        self._parts: list[bytes] = []

    def write(self, data: bytes) -> int:
        self._parts.append(bytes(data))
        return len(data)

    def flush(self) -> None:
        pass

    def take(self) -> bytes:
        parts, self._parts = self._parts, []
        return b"".join(parts)


class Reader:
    """Nothing is ever extracted, so a member's name never becomes a path."""

    def __init__(self, file: IO[bytes], label: str) -> None:
        self._label = label
        try:
            self._zip = zipfile.ZipFile(file)
            with self._zip.open(_MANIFEST) as member:
                text = member.read(_MAX_MANIFEST_BYTES)
            if _Versioned.model_validate_json(text).format > _FORMAT:
                raise InvalidInputError(f"{label} was made by a newer hardbank; upgrade first", reason="NEWER_BACKUP")
            self.manifest = Manifest.model_validate_json(text)
        except (KeyError, *_DAMAGE):
            raise InvalidInputError(f"{label} is no hardbank backup, or is cut short", reason="BAD_BACKUP") from None
        revisions = self.manifest.revisions
        if lacking := STORES.keys() - revisions.keys() - {"access"}:
            raise self._damaged(f"it lacks the {min(lacking)} tables")
        for name, listed in self.manifest.members.items():
            found = _MEMBER.fullmatch(name)
            if not (found and (found["store"] in revisions.keys() & STORES.keys() or name == MEDIA + listed.sha256)):
                raise self._damaged(f"its manifest lists {name[:100]!a}, which is no table or video")

    def chunks(self, name: str) -> Iterator[bytes]:
        """Raises at the end, if they are not what the manifest says."""
        listed, content, size = self.manifest.members[name], hashlib.sha256(), 0
        try:
            with self._zip.open(name) as member:
                while (chunk := member.read(CHUNK_BYTES)) and (size := size + len(chunk)) <= listed.size:
                    content.update(chunk)
                    yield chunk
        except (KeyError, *_DAMAGE):
            raise self._damaged(f"{name} cannot be read") from None
        if (size, content.hexdigest()) != (listed.size, listed.sha256):
            raise self._damaged(f"{name} does not match the manifest")

    def every_chunk(self) -> Iterator[bytes]:
        """To read these to the end verifies the backup."""
        for name in self.manifest.members:
            yield from self.chunks(name)

    def _damaged(self, how: str) -> InvalidInputError:
        return InvalidInputError(f"{self._label} is damaged: {how}", reason="BAD_BACKUP")


class _Versioned(pydantic.BaseModel):
    format: int


@contextmanager
def saving(path: Path) -> Iterator[IO[bytes]]:
    """The file gets its name once the block has ended well and it is durable. Only this user can read it."""
    part = path.with_name(f".{secrets.token_hex(4)}.hardbank-backup.part")
    try:
        with open(part, "x+b", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        part.replace(path)
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
    finally:
        with suppress(OSError):
            part.unlink()
