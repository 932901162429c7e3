"""Reads a folder or zip of materials, and uploads it."""

from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path

from hardbank.clients.formats.containers.file_sets import CHUNK_BYTES, Member, open_files
from hardbank.clients.formats.materials.reader import read_materials
from hardbank.clients.sdk._connection import Stubs
from hardbank.clients.sdk._file_hashes import hash_files
from hardbank.shared.batching import chunks
from hardbank.shared.errors import HardbankError, InvalidInputError
from hardbank.v1.materials_pb2 import FindMediaRequest, Media, UploadMaterialsRequest, UploadMediaRequest

_HASHES_PER_CALL = 1000
_NAME_LENGTH = 1024
_UPLOAD_SECONDS = 900
_SLOWEST_BYTES_PER_SECOND = 100_000


class MaterialFiles:
    """A folder or zip of materials. It reads the timed text at once, to refuse a bad file before a service starts."""

    def __init__(
        self,
        path: Path,
        video_ids: Collection[str],
        home: Path,
        warn: Callable[[str], None],
        encoding: str | None = None,
    ) -> None:
        self._path = path
        self._home = home
        self._videos = list(read_materials(path, video_ids, warn, encoding))

    def upload(self, stubs: Stubs) -> str:
        """Uploads them, and gives the material set's id. That is empty when the files hold nothing."""
        if not self._videos:
            return ""
        return stubs.materials.UploadMaterials(self._messages(self._upload_media(stubs))).material_set_id

    def _upload_media(self, stubs: Stubs) -> dict[str, str]:
        """Sends the video files that the server lacks. Returns the hash of every one, by its path."""
        paths = {video.file for video in self._videos if video.file}
        if not paths:
            return {}
        with open_files(self._path) as members:
            files = {member.path: member for member in members if member.path in paths}
            if gone := paths - files.keys():
                raise _changed(f"{self._path}: {min(gone)}")
            hashes = hash_files(self._path, files.values(), self._home)
            by_hash = {sha256: files[path] for path, sha256 in hashes.items()}
            for sha256 in _lacking(stubs, list(by_hash)):
                _send(stubs, sha256, by_hash[sha256])
        return hashes

    def _messages(self, hashes: Mapping[str, str]) -> Iterator[UploadMaterialsRequest]:
        for video_id, cues, file in self._videos:
            if file:
                media = Media(sha256=hashes[file], name=file[-_NAME_LENGTH:])
                yield UploadMaterialsRequest(video_id=video_id, media=media)
            for chunk in chunks(cues):
                yield UploadMaterialsRequest(video_id=video_id, cues=chunk)


def _lacking(stubs: Stubs, hashes: list[str]) -> Iterator[str]:
    for start in range(0, len(hashes), _HASHES_PER_CALL):
        asked = hashes[start : start + _HASHES_PER_CALL]
        stored = set(stubs.materials.FindMedia(FindMediaRequest(sha256s=asked)).sha256s)
        yield from (sha256 for sha256 in asked if sha256 not in stored)


def _send(stubs: Stubs, sha256: str, file: Member) -> None:
    failures: list[InvalidInputError] = []

    def messages() -> Iterator[UploadMediaRequest]:
        yield UploadMediaRequest(sha256=sha256, size=file.size)
        try:
            for chunk in file.chunks(CHUNK_BYTES):
                yield UploadMediaRequest(data=chunk)
        except InvalidInputError as error:  # gRPC would print its traceback, and report an unknown error.
            failures.append(error)

    try:
        stubs.materials.UploadMedia(messages(), timeout=_UPLOAD_SECONDS + file.size / _SLOWEST_BYTES_PER_SECOND)
    except HardbankError as error:
        if error.reason == "MEDIA_MISMATCH":
            raise (failures[0] if failures else _changed(file.name)) from error
        raise


def _changed(name: str) -> InvalidInputError:
    return InvalidInputError(f"{name}: it changed while it was being read; try again", reason="UNREADABLE_FILE")
