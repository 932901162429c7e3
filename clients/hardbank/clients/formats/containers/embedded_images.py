"""Takes the images out of a file as it streams by. What is left is small, and is read like any other file."""

import ast
import binascii
import io
import re
import tempfile
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from functools import partial
from itertools import chain
from typing import IO

from hardbank.clients.formats.containers import parquet
from hardbank.clients.formats.containers.image_spool import ImageSpool
from hardbank.clients.formats.containers.reader import FORMATS, File, content, opened
from hardbank.clients.formats.containers.records import check_unpacked
from hardbank.shared import limits
from hardbank.shared.domain.images import from_reference
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.image_files import starts_like_image
from hardbank.shared.text_files import check_size

_CHUNK_BYTES = 1024 * 1024
_LONGEST_START = 64
_LONGEST_LINE = 1024  # Of base64 that is broken into lines. Such a cell is decoded later, as a whole.
_SIGNS = (b";base64,", b"9j/", b"9j\\/", b"iVBORw0KGgo", b"R0lGOD", b"UklGR", b"Qk", b"SUkqA", b"TU0AK", b"Z0eXBhdml")
# How each type of image starts in base64. JSON may have a backslash before a slash.
_BASE64 = re.compile(
    rb"(?<![\w+/\\])(?:(?P<uri>data:image\\?/[\w.+-]{1,20};base64,)|"
    rb"(?=\\?/9j\\?/|iVBORw0KGgo|R0lGOD|UklGR|Qk[\w+/]{6}AAAAA|SUkqA|TU0AK|AAAA[\w+]{2}Z0eXBhdml))"
    rb"(?P<data>(?:[A-Za-z0-9+/]+|\\/)++={0,2})"
)
_WHOLE_CELL = re.compile(r"(?:data:[\w/.+-]{0,40};base64,|b')?([A-Za-z0-9+/_\s-]{32,}+)=*\s*'?")
_PRINTED = re.compile(r"""(?:\{'bytes': )?(b(['"])(?=.{0,20}\\x)(?:(?!\2)[^\\]|\\.)*+\2)(?:, 'path': .{0,400}\})?""")


def without_images(member: File, spool: ImageSpool) -> File | None:
    """The file with references for its images. None, with nothing read but its start, if that shows none."""
    with opened(member) as file:
        head = file.read(_CHUNK_BYTES)
        if head.startswith(parquet.FORMAT.magic):
            return _from_parquet(member, file, spool)
        if not may_hold_images(head) or not _BASE64.search(head):
            return None
        file.seek(0)
        text = _replaced(iter(partial(file.read, _CHUNK_BYTES), b""), member.name, spool)
    return member.holding(lambda: text)


def with_late_images(member: File, spool: ImageSpool) -> File:
    """For a file whose start showed no image."""

    def read() -> bytes:
        data = content(member)
        return _replaced([data], member.name, spool) if may_hold_images(data) else data

    return member.holding(read)


def decoded(cell: str) -> bytes | None:
    """The bytes of a cell of base64, also one that is broken into lines or is in the alphabet for URLs.

    pandas writes a column of images to a table as Python would print them, and that is read too.
    """
    if printed := _PRINTED.fullmatch(cell):
        with suppress(ValueError, SyntaxError):
            return bytes(ast.literal_eval(printed[1]))
    if found := _WHOLE_CELL.fullmatch(cell):
        with suppress(binascii.Error):
            return binascii.a2b_base64("".join(found[1].split()).replace("-", "+").replace("_", "/") + "==")
    return None


def may_hold_images(data: bytes) -> bool:
    return not data.startswith(tuple(kind.magic for kind in FORMATS)) and any(sign in data for sign in _SIGNS)


def _replaced(chunks: Iterable[bytes], name: str, spool: ImageSpool) -> bytes:
    done, rest = bytearray(), b""
    for chunk in chain(chunks, [b""]):
        # The last byte that is done stays in view, since an image cannot start in the middle of a word.
        at = len(done[-1:])
        data = bytes(done[-1:]) + rest + chunk
        settled = max(len(data) - _LONGEST_START, at) if chunk else len(data)
        for found in _BASE64.finditer(data, at):
            if chunk and found.end() > settled:  # It may go on in the next chunk.
                settled = min(found.start(), settled)
                break
            done += data[at : found.start()] + _standing_for(found, name, spool)
            at = found.end()
        done += data[at:settled]
        rest = data[settled:]
        check_size(len(done), name)
        if len(rest) > 2 * limits.MAX_IMAGE_BYTES:
            raise InvalidInputError(
                f"{name}: an image in it is larger than {limits.MAX_IMAGE_BYTES >> 20} MiB", reason="TOO_LARGE"
            )
    return bytes(done)


def _standing_for(found: re.Match[bytes], name: str, spool: ImageSpool) -> bytes:
    try:
        data = binascii.a2b_base64(found["data"] + b"==")  # It passes over the backslashes.
    except binascii.Error:
        data = binascii.a2b_base64(found["data"].rstrip(b"=")[:-1] + b"==")
    text = spool.take(data)
    if len(found["data"]) < _LONGEST_LINE and not from_reference(text):
        return found[0]
    spool.forms.setdefault(name, "data_uri" if found["uri"] else "base64")
    return text.encode()


def _from_parquet(member: File, file: IO[bytes], spool: ImageSpool) -> File | None:
    def take(value: bytes | str, form: str) -> str | None:
        if isinstance(value, str):
            whole = len(value) >= _LONGEST_LINE and _BASE64.fullmatch(value.encode(errors="replace"))
            return _standing_for(whole, member.name, spool).decode() if whole else None
        if not starts_like_image(value):
            return None
        spool.forms.setdefault(member.name, form)
        return spool.take(value)

    with ExitStack() as resources:
        if not isinstance(file, io.BufferedReader):  # Packed files are slow to seek in.
            file.seek(0)
            copy = resources.enter_context(tempfile.TemporaryFile())
            while chunk := file.read(_CHUNK_BYTES):
                check_unpacked(copy.tell() + copy.write(chunk), member.name)
            copy.flush()
            file = copy
        tables = parquet.read_large(file, member.name, take)
    return None if tables is None else member._replace(tables=tables)
