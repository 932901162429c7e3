"""Reads files within the size limit, and turns their bytes into text."""

import codecs
import io
import re
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from hardbank.shared import limits, wording
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.names import counted

_CHUNK_BYTES = 1024 * 1024
# What chardet chooses from. Given all that it knows, it takes ISO 8859-2 Polish for Windows-1250.
_CANDIDATES = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *("cp1250", "iso8859-2", "cp1251", "cp1252", "cp1254", "gb18030", "big5hkscs", "cp932", "cp949"),
)


class Decoder:
    """Decodes files, and remembers which encodings were guessed.

    `encoding` is for the files that are not Unicode, so one name serves a Windows-1250 bank with UTF-8 subtitles.
    """

    def __init__(self, encoding: str | None = None) -> None:
        self._named = _known(encoding) if encoding else None
        self._guesses: dict[str, dict[str, str]] = defaultdict(dict)  # By encoding, each file and some of its text.

    def decode(self, data: bytes, name: str) -> str:
        """Text with no byte-order mark, and with line feeds for line ends. `name` is for messages."""
        check_size(len(data), name)
        text = _as_utf8(data)
        if text is None:
            text = self._decode_other(data, name)
        # DOS tools end a file with Ctrl-Z.
        return text.lstrip("\ufeff").removesuffix("\x1a").replace("\r\n", "\n").replace("\r", "\n")

    def notices(self) -> Iterator[tuple[str, str]]:
        """For each encoding that was guessed, its first file and what to tell the user."""
        for encoding, files in self._guesses.items():
            (name, sample), *others = files.items()
            also = f" (like {counted(len(others), 'more file')})" if others else ""
            yield name, f'it was read as {encoding}{also}, which gives "{sample}". If that is wrong, {_advice()}'

    def report(self, warn: Callable[[str], None]) -> None:
        for name, notice in self.notices():
            warn(f"{name}: {notice}.")

    def _decode_other(self, data: bytes, name: str) -> str:
        import chardet

        # Plain ASCII lines would outweigh the few that show the encoding. UTF-16 and UTF-32 cannot be cut at line ends.
        part = data if b"\0" in data else b"\n".join(line for line in data.splitlines() if not line.isascii())
        found = chardet.detect(part, max_bytes=len(part), include_encodings=_CANDIDATES, compat_names=False)["encoding"]
        found = "cp950" if found == "big5hkscs" else found  # Windows' Big5, whose punctuation differs.
        encoding = found if _is_wide(found) and not _is_wide(self._named) else self._named or found
        if not _is_wide(encoding) and _is_damaged_utf8(data):
            encoding = "utf-8"  # This refuses it. Any other would garble all of its sound text.
        try:
            if not encoding or "\0" in (text := data.decode(encoding)):
                raise UnicodeError
        except UnicodeDecodeError as error:
            line = data[: error.start].decode(str(encoding), "replace").count("\n") + 1
            message = f"{name}, line {line}: it is not valid {encoding} text; {_advice()}"
            raise InvalidInputError(message, reason="NOT_TEXT") from error
        except UnicodeError:
            cause = "it holds a NUL character" if b"\0" in data else f"if it is, {_advice()}"
            raise InvalidInputError(f"{name}: it is not a text file; {cause}", reason="NOT_TEXT") from None
        if not self._named and not encoding.startswith("utf"):
            self._guesses[encoding][name] = _sample(text)
        return text


def read_text(path: Path, encoding: str | None, warn: Callable[[str], None]) -> str:
    """The text of a config, a plan or a prompt. `warn` is told if its encoding was guessed."""
    decoder = Decoder(encoding)
    text = decoder.decode(read_bytes(path, limits.MAX_SETTINGS_BYTES), str(path))
    decoder.report(warn)
    return text


def read_bytes(path: Path, limit: int | None = None) -> bytes:
    try:
        check_size(path.stat().st_size, str(path), limit)
        with path.open("rb") as file:
            data = io.BytesIO()
            while chunk := file.read(_CHUNK_BYTES):
                data.write(chunk)
                check_size(data.tell(), str(path), limit)  # A pipe does not tell its size beforehand.
            return data.getvalue()
    except (OSError, ValueError) as error:
        raise unreadable(str(path), error) from error


def check_size(size: int, name: str, limit: int | None = None) -> None:
    if size > (limit := limit or limits.MAX_FILE_BYTES):
        raise InvalidInputError(f"{name}: the file is larger than {limit >> 20} MiB", reason="TOO_LARGE")


@contextmanager
def within_memory(path: Path) -> Iterator[None]:
    """For reading a file that keeps the limits, in a process that is given too little memory for it."""
    try:
        yield
    except MemoryError as error:
        traceback.clear_frames(error.__traceback__)  # They hold what was read.
        message = f"{path}: there is not enough memory to read it. Split it, or allow the process more memory"
        raise InvalidInputError(message, reason="OUT_OF_MEMORY") from None


def unreadable(name: str, error: Exception) -> InvalidInputError:
    if isinstance(error, FileNotFoundError):
        cause = "there is no such file"
    elif isinstance(error, IsADirectoryError):
        cause = "it is a folder, not a file"
    else:
        cause = f"it cannot be read: {getattr(error, 'strerror', None) or error}"
    return InvalidInputError(f"{name}: {cause}", reason="UNREADABLE_FILE")


def _known(encoding: str) -> str:
    try:
        "a".encode(encoding)  # Also refuses the codecs that are not for text, such as base64.
    except (LookupError, ValueError):
        message = f'the encoding "{encoding}" is not known; give a name such as cp1250, cp1254, gbk or big5'
        raise InvalidInputError(message, reason="BAD_SETTING") from None
    return codecs.lookup(encoding).name


def _as_utf8(data: bytes) -> str | None:
    """Valid UTF-8 is not left to chardet, which takes a table that starts with "BMI" or "ID3" for a binary file."""
    try:
        return None if b"\0" in data else data.decode()
    except UnicodeDecodeError:
        return None


def _is_damaged_utf8(data: bytes) -> bool:
    """Whether it is UTF-8 but for a few bytes. Other encodings seldom form UTF-8 by chance."""
    text = data.decode(errors="replace")
    bad = text.count("\ufffd")
    return text.startswith("\ufeff") or len(text) - len(text.encode("ascii", "ignore")) - bad > 3 * bad


def _is_wide(encoding: str | None) -> bool:
    return encoding is not None and encoding.startswith(("utf-16", "utf-32"))


def _sample(text: str) -> str:
    """The words around the first character outside ASCII, in which a reader can see a wrong guess."""
    at = found.start() if (found := re.search(r"[^\x00-\x7f]", text)) else 0
    return "".join(filter(str.isprintable, " ".join(text[max(0, at - 10) : at + 30].split())))


def _advice() -> str:
    return f"name its encoding {wording.given_with('--encoding')}, or save it as UTF-8"
