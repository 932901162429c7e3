"""What a bank's other columns say about its videos: which one names them, their subtitles, and where those start."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hardbank.clients.formats.banks.names import plain
from hardbank.clients.formats.banks.reader import Reading
from hardbank.clients.formats.containers.file_sets import open_files
from hardbank.clients.formats.containers.values import BadValueError, as_seconds
from hardbank.clients.formats.materials.listing import Listing, parts_of
from hardbank.clients.formats.materials.matching import Use, VideoMatcher
from hardbank.clients.formats.materials.patterns import Pattern
from hardbank.clients.formats.materials.settings import MaterialSettings
from hardbank.clients.formats.materials.text_matching import TextMatcher
from hardbank.shared import limits, wording
from hardbank.shared.config.bank_mapping import BankMapping, Meaning
from hardbank.shared.domain.columns import kind_of_file
from hardbank.shared.errors import InvalidInputError
from hardbank.v1.question_pb2 import Question

_ABOUT_TEXT = re.compile(r"sub(?:title|s\b|path|file)|caption|transcript|srt|vtt", re.IGNORECASE)
_OFFSET = re.compile(r"startingtimestampforsubtitles|(?:subtitle|caption|transcript)s?offset")
_ABOUT_VIDEO = re.compile(r"video|vid|clip|scene|episode|movie|file")


@dataclass
class Needs:
    """What the questions of one use of a video say about it."""

    text_files: set[str] = field(default_factory=set)
    offsets: set[float] = field(default_factory=set)  # Where the video starts on the clock of its subtitles.
    fault: str = ""
    has_times: bool = False


def needs_of(questions: Iterable[Question]) -> dict[Use, Needs]:
    found: dict[Use, Needs] = defaultdict(Needs)
    for question in (each for each in questions if each.video_id):
        needs = found[Use(question.video_id, question.task_type)]
        needs.has_times |= question.HasField("clip") or bool(question.evidence)
        for name, value in _carried(question).items() if _ABOUT_TEXT.search(question.extra_json) else ():
            if _OFFSET.fullmatch(plain(name)) and value not in (None, ""):
                try:
                    needs.offsets.add(as_seconds(value, f'"{name}"'))
                except BadValueError as error:
                    needs.fault = str(error)
            elif _ABOUT_TEXT.search(name) and value:
                named = value if isinstance(value, list) else [value]
                needs.text_files.update(each for each in named if kind_of_file(each) == "text")
    return dict(found)


def read_against(
    materials: Path | None,
    settings: MaterialSettings,
    read: Callable[[BankMapping], Reading],
    mapping: BankMapping,
    *,
    can_read_again: bool,
) -> tuple[Reading, BankMapping]:
    """Reads a bank, with the column that names the materials as its video id. Also gives the mapping that it took."""
    reading = read(mapping)
    found = _video_mapping(reading, mapping, materials, settings, can_read_again=can_read_again)
    return (read(found), found) if found else (reading, mapping)


def _video_mapping(
    reading: Reading, mapping: BankMapping, materials: Path | None, settings: MaterialSettings, *, can_read_again: bool
) -> BankMapping | None:
    """The mapping to read the bank with again, if its video ids name none of the materials and another column does."""
    if materials is None or "video_id" in mapping.fields:
        return None
    accepted = settings.patterns
    questions = reading.questions
    if not any(question.extra_json or not question.video_id for question in questions):
        return None
    uses = {Use(question.video_id) for question in questions if question.video_id}
    try:
        with open_files(materials) as members:
            listing = Listing(materials, members)
    except InvalidInputError:
        return None  # Reading the materials reports it.
    if uses and _naming(listing, uses, accepted):
        return None
    id_columns = {layout.fields.get("question_id", "") for layout in reading.layouts if not layout.id_prefix} - {""}
    columns: dict[str, dict[int, str]] = defaultdict(dict)
    for at, question in enumerate(questions):
        if question.images:  # Its pictures may lie in a folder that is named like it.
            continue
        for name, value in (_carried(question) | dict.fromkeys(id_columns, question.question_id)).items():
            if type(value) in (str, int) and 0 < len(str(value).strip()) <= limits.MAX_ID_LENGTH:
                columns[name][at] = str(value)
    found = {
        name: {at: parts_of(value)[-1:] for at, value in values.items()}
        for name, values in columns.items()
        if _names_videos(name, set(values.values()), listing, accepted, is_second=bool(uses), is_id=name in id_columns)
    }
    if not found:
        return None
    # Of columns that say the same, a path says most.
    column = max(found, key=lambda name: (name not in id_columns, sum(map(len, columns[name].values()))))
    if rivals := [name for name in found if found[name] != found[column] and name not in id_columns]:
        raise _say_which(reading, f'the values of both "{column}" and "{rivals[0]}" name files of {materials}', column)
    if not can_read_again or not all(column in layout.columns for layout in reading.layouts):
        raise _say_which(reading, f'the values of "{column}" name files of {materials}', column)
    meanings: list[Meaning] = ["video_id", "question_id"] if column in id_columns else ["video_id"]
    return mapping.overridden_by(BankMapping(fields=dict.fromkeys(meanings, column)))


def _names_videos(
    name: str, values: set[str], listing: Listing, patterns: Sequence[Pattern], *, is_second: bool, is_id: bool
) -> bool:
    """Most of the values must name a file, or most of the files be named. Numbers do that by chance too."""
    named = _naming(listing, set(map(Use, values)), patterns, frames=not is_id)
    files = len(listing.videos or listing.frame_folders or listing.texts)
    if all(value.isdigit() for value in values) and not _ABOUT_VIDEO.search(plain(name)):
        return not is_second and named > max(len(values), files) / 2
    return named > min(len(values), files) / 2


def _naming(listing: Listing, uses: set[Use], patterns: Sequence[Pattern], *, frames: bool = True) -> int:
    """How many of the ids name a video. With no video files, timed text counts."""
    matcher = VideoMatcher(listing, uses, patterns)
    matches = {use: matcher.match(use) for use in uses}
    texts = {} if listing.videos else TextMatcher(listing, matches).texts
    return sum(
        bool(texts.get(use)) or match.is_ambiguous or bool(match.source and (frames or not match.source.is_frames))
        for use, match in matches.items()
    )


def _carried(question: Question) -> dict[str, Any]:
    return json.loads(question.extra_json) if question.extra_json else {}


def _say_which(reading: Reading, cause: str, column: str) -> InvalidInputError:
    advice = wording.option("--field", f"video_id={column}")
    message = f"{reading.path}: {cause}. Say which column holds the video, as in {advice}"
    if not reading.layouts:
        message += ", after you export the stored bank to a file"
    return InvalidInputError(message, reason="UNKNOWN_LAYOUT")
