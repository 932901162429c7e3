"""What the property tests and `make fuzz` throw bytes at. Each reader returns, or raises InvalidInputError.

An input's first byte chooses the file's name and how it is packed. Packing comes after mutating, or nearly every
change would only break a checksum.
"""

import gzip
import io
import json
import zipfile
from contextlib import nullcontext, suppress
from functools import cache, partial
from typing import Literal
from unittest.mock import patch

import pydantic

from hardbank.clients.formats.banks.reader import validate_bank
from hardbank.clients.formats.banks.sources import header_test
from hardbank.clients.formats.containers import counts, json_counts
from hardbank.clients.formats.containers.reader import one_file
from hardbank.clients.formats.containers.windows import Window
from hardbank.clients.formats.materials.reader import read_materials
from hardbank.clients.formats.predictions.leaderboard import read_leaderboard
from hardbank.clients.formats.predictions.reader import read_predictions
from hardbank.services.agent_gate.solvers.base import read_response
from hardbank.services.agent_gate.solvers.http_agent import _response_from_json
from hardbank.services.agent_gate.solvers.model.agent import _choice
from hardbank.services.mirror_gen.model.replies import CriticReply, MirrorReply
from hardbank.shared import limits
from hardbank.shared.config.bank_mapping import BankMapping
from hardbank.shared.domain.replies import final_text, has_markup, read_choice
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.models.agent import actions
from hardbank.shared.models.errors import MalformedReplyError
from hardbank.shared.models.openai.failures import classify
from hardbank.shared.models.openai.response import declared_usage, read_completion
from hardbank.shared.models.typed import parse
from hardbank.shared.models.types import Completion
from hardbank.shared.text_files import Decoder
from hardbank.v1.question_pb2 import Question
from tests.fuzz import samples

BANK = [Question(question_id=f"q{at}", question=f"What {at}?", options=samples.OPTIONS) for at in range(1, 4)]
_FILES = ("f.json", "f.jsonl", "f.csv", "f.tsv", "f.parquet", "f.xlsx", "f.zip", "f.json.gz", "f.eval")
# After a colon, what is packed: a workbook's sheet, a zip's file, or the records of Parquet as JSON.
# Several files in one zip are cut apart at samples.NEXT_FILE, and each starts with a line that names it.
_TABLES = (*_FILES, "f.xlsx:sheet", "f.zip:a/f.csv", "f.eval:samples/1.json", "f.csv.gz:f.csv", "f.parquet:records")
_TABLES += ("f.zip:several",)
_TIMED = ("v.srt", "v.vtt", "v.json", "v.zip:v.srt", "v.zip:several")


class _Said(pydantic.BaseModel):
    reason: str = ""
    answer: Literal["A", "B", "C"] | None


# For a reply, the first byte chooses what was asked for.
_TYPED = {
    "": partial(parse, schema=_Said),
    "action": partial(actions.from_json, tools=(actions.SEARCH, actions.LOOK)),
    "mirror": partial(parse, schema=MirrorReply),
    "critique": partial(parse, schema=CriticReply),
}


def banks(data, folder):
    _as_if_large(path := _saved(data, _TABLES, folder))
    reading = validate_bank(path)
    for question in reading.questions:
        assert question.question_id
        json.loads(question.extra_json or "{}")
    reading.accept(explain=str, warn=str)


def predictions(data, folder):
    """It is refused only when it is neither a leaderboard nor one model's predictions."""
    path, models = _saved(data, _TABLES, folder), {}
    with suppress(InvalidInputError):
        models = read_leaderboard(path, BANK)
    _check_recordings(models.values())
    with suppress(InvalidInputError) if models else nullcontext():
        _check_recordings([read_predictions(path, BANK)])


def subtitles(data, folder):
    for video in read_materials(_saved(data, _TIMED, folder), ["v"], str):
        assert all(0 <= cue.start <= cue.end for cue in video.cues)


def replies(data, folder):
    text = data[1:].decode(errors="replace")
    assert read_choice(text, samples.OPTIONS) in (None, *range(len(samples.OPTIONS)))
    has_markup(text)
    classify(400, {}, data[1:], ("temperature", "max_tokens"))
    said = Completion(text=final_text(text), ending="finished")
    try:
        list(_TYPED.values())[data[0] % len(_TYPED) if data else 0](said)
    except MalformedReplyError as error:
        assert _choice(samples.OPTIONS, said, [error]) in (None, *range(len(samples.OPTIONS)))
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        return
    declared_usage(document)
    if completion := read_completion(document, {"max_tokens": 100}):
        completion.model_dump_json()
    try:
        response = _response_from_json(document)
    except ValueError:  # How it refuses a reply that breaks the protocol.
        return
    assert read_response(response, samples.OPTIONS).choice < len(samples.OPTIONS)


READERS = {reader.__name__: reader for reader in (banks, predictions, subtitles, replies)}


@cache
def valid_inputs(reader):
    names = {"subtitles": _TIMED, "replies": tuple(_TYPED)}.get(reader, _TABLES)
    return [bytes([names.index(name)]) + content for name, content in getattr(samples, reader)()]


def _as_if_large(path):
    """Only a large file is counted as it streams by, or read in part. With small limits, any file is."""
    file = one_file(path, Decoder())
    with suppress(InvalidInputError):
        Window(300).of(file).read()
    with (
        suppress(InvalidInputError),
        patch.object(limits, "MAX_QUESTIONS", 3),
        patch.object(counts, "_CHUNK", 100),
        patch.object(json_counts, "_AHEAD", 40),
    ):
        counts.check_files([file], header_test(BankMapping()), file.name)


def _check_recordings(recordings):
    for recording in recordings:
        assert len(set(recording.ids)) == len(recording.answers)
        for answer in recording.answers:
            answer.message()


def _saved(data, names, folder):
    name, _, inner = names[data[0] % len(names) if data else 0].partition(":")
    (folder / name).write_bytes(_packed(data[1:], name, inner) if inner else data[1:])
    return folder / name


def _packed(content, name, inner):
    if name.endswith(".gz"):
        return gzip.compress(content, 1)
    if inner == "records":
        return samples.as_parquet(content)
    parts = samples.workbook_parts() | {samples.SHEET: content} if inner == "sheet" else {inner: content}
    if inner == "several":
        files = (each.partition(b"\n") for each in content.split(samples.NEXT_FILE))
        parts = {path.partition(b"\0")[0][:200].decode(errors="replace") or "f": part for path, _, part in files}
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for path, part in parts.items():
            archive.writestr(path, part)
    return packed.getvalue()
