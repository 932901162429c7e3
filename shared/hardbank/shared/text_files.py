"""Reads text files in the encodings that people's tools save them in."""

import codecs
import re
from contextlib import suppress
from pathlib import Path

from hardbank.shared import limits
from hardbank.shared.errors import InvalidInputError

# UTF-32 goes first: its little-endian mark begins with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
    ("\ufeff".encode("gb18030"), "gb18030"),
)
_WIDE = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
# For each Chinese encoding, the bytes of its punctuation and everyday characters.
_EVERYDAY = {"gb18030": re.compile(rb"[\xa1-\xa3\xb0-\xd7][\xa1-\xfe]"), "cp950": re.compile(rb"[\xa1-\xc6].")}
_CONTROLS = re.compile(r"[\x00-\x08\x0e-\x19\x1c-\x1f]")
_SAMPLE = 1024 * 1024


def read_text(path: Path) -> str:
    """The file's text, as `decode` gives it."""
    return decode(read_bytes(path), str(path))


def read_bytes(path: Path) -> bytes:
    try:
        check_size(path.stat().st_size, str(path))
        with path.open("rb") as file:
            data = bytearray()
            while chunk := file.read(_SAMPLE):
                data += chunk
                check_size(len(data), str(path))  # A pipe does not tell its size beforehand.
            return bytes(data)
    except (OSError, ValueError) as error:
        raise unreadable(str(path), error) from error


def check_size(size: int, name: str) -> None:
    if size > limits.MAX_FILE_BYTES:
        limit = limits.MAX_FILE_BYTES // 2**20
        raise InvalidInputError(f"{name}: the file is larger than {limit} MiB", reason="TOO_LARGE")


def unreadable(name: str, error: Exception) -> InvalidInputError:
    if isinstance(error, FileNotFoundError):
        cause = "there is no such file"
    elif isinstance(error, IsADirectoryError):
        cause = "it is a folder, not a file"
    else:
        cause = f"it cannot be read: {getattr(error, 'strerror', None) or error}"
    return InvalidInputError(f"{name}: {cause}", reason="UNREADABLE_FILE")


def decode(data: bytes, name: str) -> str:
    """Text with no byte-order mark, and with line feeds for line ends. `name` is for messages."""
    check_size(len(data), name)
    text = _decode(data, name)
    if text is None or _is_binary(text):
        raise InvalidInputError(
            f"{name}: it is not a text file, or its encoding is unclear; save it as UTF-8", reason="NOT_TEXT"
        )
    # DOS tools end a file with Ctrl-Z.
    return text.lstrip("\ufeff").removesuffix("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def _decode(data: bytes, name: str) -> str | None:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return _strictly(data, encoding, name)
    if b"\0" in data:
        return _wide(data)
    if (text := _attempt(data, "utf-8")) is not None:
        return text
    if _is_damaged_utf8(data):
        return _strictly(data, "utf-8", name)
    return _chinese(data) or _western(data) or _detected(data)


def _strictly(data: bytes, encoding: str, name: str) -> str:
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise InvalidInputError(
            f"{name}, line {line}: the {encoding.upper()} text is damaged, or mixed with another encoding",
            reason="NOT_TEXT",
        ) from error


def _attempt(data: bytes, encoding: str) -> str | None:
    with suppress(UnicodeDecodeError):
        return data.decode(encoding)
    return None


def _is_binary(text: str) -> bool:
    sample = text[:_SAMPLE]
    return "\0" in text or len(_CONTROLS.findall(sample)) > max(1, len(sample) // 100)


def _wide(data: bytes) -> str | None:
    """In the right byte order, the separators and line ends come out as ASCII."""
    texts = [text for encoding in _WIDE if (text := _attempt(data, encoding)) and not _is_binary(text)]
    best = max(texts, key=_ascii_share, default=None)
    return best if best and _ascii_share(best) > 0.05 else None


def _ascii_share(text: str) -> float:
    return len(text.encode("ascii", "ignore")) / len(text)


def _is_damaged_utf8(data: bytes) -> bool:
    """Other encodings seldom form valid UTF-8 by chance. Reading it as one of them would garble the sound part."""
    text = data.decode("utf-8", "replace")
    bad = text.count("\ufffd")
    return len(text) - len(text.encode("ascii", "ignore")) - bad > 3 * bad


def _chinese(data: bytes) -> str | None:
    """Statistical detectors misjudge a few Chinese words among much ASCII, so this looks at those words alone."""
    if not re.search(rb"[\x80-\xff]{2}|(?:[\x80-\xff][\x40-\x7e]){3}", data):
        return None  # "°C" in Windows-1252 is also an everyday character in Big5.
    scored = [(_everyday_share(text, name), text) for name in _EVERYDAY if (text := _attempt(data, name))]
    share, text = max(scored, key=lambda pair: pair[0], default=(0.0, ""))
    return text if share >= 0.7 else None


def _everyday_share(text: str, encoding: str) -> float:
    runs = re.findall(r"([A-Za-z]?)([^\x00-\x7f]+)(?=([A-Za-z]?))", text)[:10_000]
    total = sum(len(run) for _, run, _ in runs)
    # One character inside a Latin word is a pair of accented letters.
    words = "".join(run for before, run, after in runs if len(run) > 1 or not (before and after))
    codes = [character.encode(encoding, "replace") for character in words[:_SAMPLE]]
    if encoding == "gb18030" and len(set(codes)) > 15 and all(code[0] <= 0xC8 for code in codes):
        return 0.0  # Korean fills only this part of the same range.
    return sum(bool(_EVERYDAY[encoding].fullmatch(code)) for code in codes) / max(1, min(total, _SAMPLE))


def _western(data: bytes) -> str | None:
    """Western text has its accents among ASCII letters. Other scripts come out as long runs of them."""
    in_runs = sum(map(len, re.findall(rb"[\x80-\x84\x86-\x95\x98-\x9f\xa1-\xff]{4,}", data)))
    total = len(data) - len(data.decode("ascii", "ignore"))
    return _attempt(data, "cp1252") if in_runs <= total / 3 else None


def _detected(data: bytes) -> str | None:
    from charset_normalizer import from_bytes

    best = from_bytes(data, cp_isolation=["gb18030", "cp950", "cp932", "cp949", "cp1251", "cp1252"]).best()
    # Unless it recognised a language, the encoding merely fits, and may garble the text without a sign.
    return str(best) if best is not None and best.coherence > 0 else None
