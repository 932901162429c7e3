"""Inspect AI's logs: one JSON document, or the `.eval` zip with a file for each sample."""

import codecs
import re
import sys
import zlib
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from hardbank.clients.formats.containers.json_counts import count_records
from hardbank.clients.formats.containers.records import check_rows
from hardbank.clients.formats.containers.values import BadValueError, as_list, as_object, as_text, located, parse_json
from hardbank.clients.formats.predictions.entries import Entry
from hardbank.shared import limits
from hardbank.shared.domain.questions import LETTERS
from hardbank.shared.text_files import check_size, unreadable

if sys.version_info >= (3, 14):
    import zipfile

    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError, zipfile

SUFFIX = ".eval"
_READ_BYTES = 4096  # zipfile unpacks the whole of what it reads of Zstandard, so little is read at a time.
_MARKS = {"C": True, "I": False, "N": False}


def is_log(document: Any) -> bool:
    return isinstance(document, dict) and isinstance(document.get("eval"), dict) and "status" in document


def entries(log: dict[str, Any], name: str) -> Iterator[Entry]:
    with located(name):
        yield from _entries(as_list(log.get("samples"), "samples"), name)


def archive_entries(path: Path, name: str) -> list[Entry]:
    """It holds one sample at a time, since a log with images can be larger than memory."""
    try:
        with zipfile.ZipFile(path) as archive, located(name):
            # A sample that was run again is added under the same name, and the last counts.
            files = {each.filename: each for each in archive.infolist()}
            chosen = [each for file, each in files.items() if file.startswith("samples/") and file.endswith(".json")]
            check_rows(len(chosen), name)
            found = list(_entries((_read(archive, each, f"{name}: {each.filename}") for each in chosen), name))
    except (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error, ZstdError) as error:
        raise unreadable(name, error) from error
    # They are written as they finish. Inspect's own numbers give the dataset's order back.
    return sorted(found, key=lambda entry: given if type(given := entry.fields["question_id"]) is int else 0)


def _read(archive: zipfile.ZipFile, member: zipfile.ZipInfo, name: str) -> Any:
    check_size(member.file_size, name)
    if member.file_size > 8 * limits.MAX_QUESTIONS:  # A list in it may be past the limit.
        with archive.open(member) as file:
            chunks = codecs.iterdecode(iter(partial(file.read, _READ_BYTES), b""), "utf-8")
            count_records(chunks, lambda _: False, 0, name)
    with archive.open(member) as file:
        return parse_json(b"".join(iter(partial(file.read, _READ_BYTES), b"")).decode(), name)


def _entries(samples: Iterable[Any], name: str) -> Iterator[Entry]:
    """The first epoch of each sample. One that failed has no answer."""
    row = 0
    for row, sample in enumerate(samples, 1):
        if as_object(sample, "a sample").get("epoch", 1) == 1:
            score: Any = next(iter(as_object(sample.get("scores") or {}, "scores").values()), {})
            mark = as_object(score, "a score").get("value")
            fields = {
                "question_id": sample.get("id"),
                "video_id": as_object(sample.get("metadata") or {}, "metadata").get("video_id"),
                "question": _question(sample),
                "options": sample.get("choices"),
                "answer": sample.get("target"),
                "correct": _MARKS.get(mark) if isinstance(mark, str) else mark,
                "prediction": _answer(sample),
            }
            yield Entry(f"{name}, sample {row}", fields, is_exact=True, is_shown=True)
    if not row:
        raise BadValueError("this Inspect log holds no samples")


def _question(sample: dict[str, Any]) -> str:
    given = sample.get("input")
    if isinstance(given, list):
        asked = [message for message in given if as_object(message, "a message").get("role") == "user"]
        given = _text(asked[-1]) if asked else ""
    attachments = as_object(sample.get("attachments") or {}, "attachments")
    return re.sub(r"attachment://(\w+)", lambda link: str(attachments.get(link[1], "")), as_text(given, "the input"))


def _answer(sample: dict[str, Any]) -> Any:
    output = as_object(sample.get("output") or {}, "a sample's output")
    first = as_object(next(iter(as_list(output.get("choices"), "the output's choices")), {}), "a choice")
    if sample.get("error") or output.get("error") or first.get("stop_reason") in ("max_tokens", "model_length"):
        return None
    choices = [as_text(choice, "a choice") for choice in as_list(sample.get("choices"), "choices")]
    for score in as_object(sample.get("scores") or {}, "scores").values():
        # The scorer's letter is already in the order of `choices`, where the solver shuffled them.
        answer = as_object(score, "a score").get("answer")
        if isinstance(answer, str) and len(answer) == 1 and answer in LETTERS[: len(choices)]:
            return _choice(choices, LETTERS.index(answer))
    reply = as_text(output.get("completion"), "the completion") or _text(first.get("message"))
    if not choices:
        return reply
    if any("were shuffled" in str(score.get("explanation")) for score in (sample.get("scores") or {}).values()):
        return None  # Its letters belong to an order that the log no longer has.
    from hardbank.shared.domain.replies import read_answer

    index = read_answer(reply, choices)
    return None if index is None else _choice(choices, index)


def _choice(choices: Sequence[str], index: int) -> str | int:
    """The text, since a task may have shuffled the dataset's choices. The index where text would be misread."""
    text = choices[index]
    is_clear = choices.count(text) == 1 and not re.fullmatch(r"\W*+[A-Za-z]?\W*", text)
    return text if is_clear else index


def _text(message: Any) -> str:
    content = as_object(message or {}, "a message").get("content")
    if not isinstance(content, list):
        return as_text(content, "a message")
    return "\n".join(str(part.get("text")) for part in content if isinstance(part, dict) and part.get("type") == "text")
