"""Lists the files of a folder or a zip alike. A zip is read in place, so its paths never reach the disk."""

import os
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple, NoReturn

from hardbank.clients.formats.containers.values import printable
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.text_files import check_size, read_bytes, unreadable

_ZIP_ERRORS = (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error)
_UTF8_NAME = 0x800
_ENCRYPTED = 0x1
CHUNK_BYTES = 1024 * 1024


class Member(NamedTuple):
    path: str  # Inside the folder or zip, with forward slashes.
    name: str  # For messages.
    size: int
    read: Callable[[], bytes]
    chunks: Callable[[int], Generator[bytes, None, None]]  # Of so many bytes, for a file too large to read at once.
    on_disk: Path  # The file itself, or its zip.
    open: Callable[[], IO[bytes]]


@contextmanager
def open_files(path: Path) -> Iterator[list[Member]]:
    """The visible files, by path. Any other single file is a set of one."""
    try:
        members = list(_in_folder(path)) if path.is_dir() else [_on_disk(path, path.name)]
        is_zip = path.is_file() and (path.suffix.lower() == ".zip" or zipfile.is_zipfile(path))
        archive = zipfile.ZipFile(path) if is_zip else None
    except _ZIP_ERRORS as error:
        raise unreadable(printable(str(getattr(error, "filename", None) or path)), error) from error
    if archive is None:
        yield sorted(members, key=lambda member: member.path)
        return
    with archive:
        yield sorted(_in_zip(archive, path), key=lambda member: member.path)


def _is_hidden(part: str) -> bool:
    return part == "__MACOSX" or (part.startswith(".") and part not in (".", ".."))


def _in_folder(root: Path) -> Iterator[Member]:
    seen = set()
    for folder, folders, files in os.walk(root, onerror=_raise, followlinks=True):
        real = Path(folder).resolve()
        if real in seen:  # A link back to a folder that was already listed.
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not _is_hidden(name))
        for file in (Path(folder, name) for name in files if not _is_hidden(name)):
            if file.is_file():
                yield _on_disk(file, file.relative_to(root).as_posix())


def _raise(error: OSError) -> NoReturn:
    raise error


def _on_disk(file: Path, path: str) -> Member:
    name = printable(str(file))

    def stream() -> IO[bytes]:
        return file.open("rb")

    chunks = partial(_chunks, stream, name)
    return Member(printable(path), name, file.stat().st_size, partial(read_bytes, file), chunks, file, stream)


def _chunks(open_file: Callable[[], IO[bytes]], name: str, size: int) -> Generator[bytes, None, None]:
    try:
        with open_file() as file:
            while chunk := file.read(size):
                yield chunk
    except _ZIP_ERRORS as error:
        raise unreadable(name, error) from error


def _in_zip(archive: zipfile.ZipFile, source: Path) -> Iterator[Member]:
    for entry in archive.infolist():
        path = _entry_path(entry)
        if not path.endswith("/") and not any(map(_is_hidden, path.split("/"))):
            name = f"{source}: {path}"
            stream = partial(_open_entry, archive, entry, name)
            chunks = partial(_chunks, stream, name)
            yield Member(path, name, entry.file_size, partial(_read_entry, chunks, entry, name), chunks, source, stream)


def _entry_path(entry: zipfile.ZipInfo) -> str:
    """macOS and Chinese Windows write names in their own encoding without saying so."""
    if not entry.flag_bits & _UTF8_NAME:
        for encoding in ("utf-8", "gb18030"):
            with suppress(UnicodeError):
                return entry.filename.encode("cp437").decode(encoding).replace("\\", "/")
    return entry.filename.replace("\\", "/")


def _read_entry(chunks: Callable[[int], Iterator[bytes]], entry: zipfile.ZipInfo, name: str) -> bytes:
    check_size(entry.file_size, name)  # zipfile unpacks no more than that.
    return b"".join(chunks(CHUNK_BYTES))


def _open_entry(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, name: str) -> IO[bytes]:
    if entry.flag_bits & _ENCRYPTED:
        raise InvalidInputError(f"{name}: it needs a password; unpack the zip first", reason="UNREADABLE_FILE")
    # zipfile bounds what one read unpacks only for these two methods.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise InvalidInputError(
            f"{name}: it is not packed with Deflate; unpack the zip first", reason="UNREADABLE_FILE"
        )
    return archive.open(entry)
