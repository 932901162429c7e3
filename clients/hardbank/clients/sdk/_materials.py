"""Reads a folder or zip of materials, and uploads it."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from hardbank.clients.formats.containers.file_sets import CHUNK_BYTES, Member, open_files
from hardbank.clients.formats.containers.values import BadValueError
from hardbank.clients.formats.materials import frames
from hardbank.clients.formats.materials.reader import read_materials
from hardbank.clients.formats.materials.settings import DEFAULTS, MaterialSettings
from hardbank.clients.sdk._connection import Stubs
from hardbank.clients.sdk._file_hashes import FileHashes, sha256_of
from hardbank.shared.batching import chunks
from hardbank.shared.errors import HardbankError, InvalidInputError
from hardbank.v1.materials_pb2 import FindMediaRequest, Media, UploadMaterialsRequest, UploadMediaRequest
from hardbank.v1.question_pb2 import Question

_HASHES_PER_CALL = 1000
_NAME_LENGTH = 1024
_UPLOAD_SECONDS = 900
_SLOWEST_BYTES_PER_SECOND = 100_000


class MaterialFiles:
    """A folder or zip of materials. It reads the timed text at once, to refuse a bad file before a service starts."""

    def __init__(
        self,
        path: Path,
        asked: Collection[Question | str],
        home: Path,
        warn: Callable[[str], None],
        encoding: str | None = None,
        settings: MaterialSettings = DEFAULTS,
        whole_bank: Callable[[], Iterable[Question]] = tuple,
    ) -> None:
        self._path = path
        self._home = home
        self._videos = list(read_materials(path, asked, warn, encoding, settings, whole_bank))
        self._frame_rate = settings.frame_rate or frames.DEFAULT_RATE
        self._damaged: dict[str, str] = {}  # Folders of frames, with the cause.

    def upload(self, stubs: Stubs) -> str:
        """Uploads them, and gives the material set's id. That is empty when the files hold nothing."""
        if not self._videos:
            return ""
        return stubs.materials.UploadMaterials(self._messages(self._upload_media(stubs))).material_set_id

    def _upload_media(self, stubs: Stubs) -> dict[str, str]:
        """Sends the video files that the server lacks. Returns the hash of every one, by its path."""
        paths = {video.file for video in self._videos if video.file and not video.frames}
        folders = {video.file: video.frames for video in self._videos if video.frames}
        if not paths and not folders:
            return {}
        with open_files(self._path) as members, FileHashes(self._path, self._home) as known:
            files = {member.path: member for member in members}
            if gone := paths.union(*folders.values()) - files.keys():
                raise _changed(f"{self._path}: {min(gone)}")
            hashes = {path: known.of(files[path]) for path in sorted(paths)}
            by_hash = {sha256: files[path] for path, sha256 in hashes.items()}
            for sha256 in _lacking(stubs, list(by_hash)):
                _send(stubs, sha256, by_hash[sha256])
            for folder, names in folders.items():
                try:
                    hashes[folder] = self._upload_frames(stubs, folder, [files[name] for name in names], known)
                except BadValueError as error:
                    self._damaged[folder] = f"{folder}: {error}"
        return hashes

    def _upload_frames(self, stubs: Stubs, folder: str, pictures: Sequence[Member], known: FileHashes) -> str:
        """Packs them as a video file, unless the server has the one that they gave before."""
        stamp = known.stamp_of_all(pictures, self._frame_rate)
        if (sha256 := known.noted(folder, stamp)) and not any(_lacking(stubs, [sha256])):
            return sha256
        try:
            with TemporaryDirectory(prefix="hardbank-frames-") as scratch:
                frames.pack(pictures, self._frame_rate, Path(scratch, "frames.mov"))
                with open_files(Path(scratch)) as (packed,):
                    known.note(folder, stamp, sha256 := sha256_of(packed))
                    if any(_lacking(stubs, [sha256])):
                        _send(stubs, sha256, packed)
        except OSError as error:
            message = f"{self._path}: {folder} could not be packed in the temporary folder: {error.strerror}"
            raise InvalidInputError(message, reason="UNREADABLE_FILE") from error
        return sha256

    def _messages(self, hashes: Mapping[str, str]) -> Iterator[UploadMaterialsRequest]:
        for video in self._videos:
            if problem := video.problem or self._damaged.get(video.file):
                yield UploadMaterialsRequest(video_id=video.video_id, problem=problem)
                continue
            if video.file:
                media = Media(sha256=hashes[video.file], name=video.file[-_NAME_LENGTH:])
                yield UploadMaterialsRequest(video_id=video.video_id, media=media, is_excerpt=video.is_excerpt)
            for chunk in chunks(video.cues):
                yield UploadMaterialsRequest(video_id=video.video_id, cues=chunk)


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
