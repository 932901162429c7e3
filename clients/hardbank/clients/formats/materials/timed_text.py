"""Reads one file of timed text: JSON, SRT or WebVTT."""

import html
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from hardbank.clients.formats.containers.values import (
    BadValueError,
    as_id,
    as_list,
    as_object,
    as_seconds,
    as_text,
    field_name,
    located,
    parse_json,
)
from hardbank.shared import limits
from hardbank.v1.materials_pb2 import Cue

SUFFIXES = (".json", ".srt", ".vtt")
_TIME = r"(?:[0-9]{1,4}:)?[0-9]{1,4}:[0-9]{1,2}(?:[.,][0-9]{1,9})?"
_TIMING = re.compile(rf"({_TIME})\s*(?:-{{1,3}}|[–—]) ?>\s*({_TIME})(?:\s.*)?")
_BROKEN_TIMING = re.compile(r"-?[0-9]+:.{0,40}-->|-->\s*[0-9]+:|[0-9]+:[0-9]+:[0-9]+[.,][0-9]{3}\W*(?:[0-9]+:|$)")
_VTT_ASIDE = re.compile(r"(?:NOTE|STYLE|REGION)(?:\s|$)")
_WORD_TIME = re.compile(rf"<{_TIME}>")
_SPEAKER = re.compile(r"<v(?:\.[^ <>]{1,40})? ([^<>]{1,80})>")
_NO_TAG = re.compile(r"<(?!/?[A-Za-z][^<>]{0,200}>)|\{(?!\\[^{}]{0,200}\})|:")


def read_timed_text(text: str, name: str) -> list[Cue]:
    """The file's cues, without those that say nothing. `name` ends in one of SUFFIXES."""
    if not name.lower().endswith(".json"):
        return _subtitles(text, name, is_vtt=name.lower().endswith(".vtt") or text.startswith("WEBVTT"))
    document = parse_json(text, name)
    if isinstance(document, dict):
        return _by_second(document, name)
    with located(name):
        return _entries(as_list(document, "timed text"), f"{name}, entry ", 1)


def walk(cues: Iterable[Cue]) -> Iterator[Cue]:
    for cue in cues:
        yield cue
        yield from walk(cue.children)


def _by_second(captions: dict[str, Any], name: str) -> list[Cue]:
    cues = []
    for second, text in captions.items():
        with located(f'{name}, key "{second[:40]}"'):
            cues.append(Cue(start=as_seconds(second, "the key"), text=_text(text)))
    cues.sort(key=lambda cue: cue.start)
    length = 1.0
    for cue, following in pairwise(cues):
        cue.end = following.start
        length = cue.end - cue.start
    if cues:
        cues[-1].end = cues[-1].start + length
    return [cue for cue in cues if cue.text]


def _entries(values: list[Any], prefix: str, depth: int) -> list[Cue]:
    cues = [_entry(value, f"{prefix}{number}", depth) for number, value in enumerate(values, 1)]
    return [cue for cue in cues if cue.text or cue.id or cue.children]


def _entry(value: Any, place: str, depth: int) -> Cue:
    with located(place):
        if depth > limits.MAX_TREE_DEPTH:
            raise BadValueError(f"the tree is more than {limits.MAX_TREE_DEPTH} levels deep")
        fields = {field_name(key): part for key, part in as_object(value, "an entry").items()}
        children = _entries(as_list(fields.get("children"), "children"), f"{place}.", depth + 1)
        if "text" not in fields and not fields.get("children"):
            raise BadValueError('it has neither "text" nor "children"')
        start, end = _bounds(fields, children)
        node_id = as_id(fields.get("id"), "id")
        if len(node_id) > limits.MAX_ID_LENGTH:
            raise BadValueError(f"its id is longer than {limits.MAX_ID_LENGTH} characters")
        return Cue(start=start, end=end, text=_text(fields.get("text")), id=node_id, children=children)


def _bounds(fields: dict[str, Any], children: list[Cue]) -> tuple[float, float]:
    start, end = fields.get("start"), fields.get("end")
    if children:
        start = min(child.start for child in children) if start is None else start
        end = max(child.end for child in children) if end is None else end
    start, end = as_seconds(start, "start"), as_seconds(end, "end")
    if end < start:
        raise BadValueError(f"it ends at {end:g} s, before it starts at {start:g} s")
    return start, end


def _text(value: Any) -> str:
    text = as_text(value, "the text").strip()
    if len(text) > limits.MAX_TEXT_LENGTH:
        raise BadValueError(f"the text is longer than {limits.MAX_TEXT_LENGTH:,} characters")
    return text


class _Block(NamedTuple):
    line: int
    timing: re.Match[str]
    text: list[str]


def _subtitles(text: str, name: str, *, is_vtt: bool) -> list[Cue]:
    """Reads SRT and WebVTT.

    pysubs2 folds whatever it does not recognise (a loose time, a note, a cue's name) into the cue before. So the
    cues are first told apart here, and it is given strict SRT.
    """
    import pysubs2

    blocks = _blocks(text, name, is_vtt)
    cues = [_timed(block, name) for block in blocks]
    strict = "".join(f"0\n00:00:00,000 --> 00:00:00,000\n{_escaped(block.text)}\n\n" for block in blocks)
    for cue, event in zip(cues, pysubs2.SSAFile.from_string(f"{strict}0\n", format_="srt"), strict=True):
        cue.text = " ".join(html.unescape(event.plaintext).split())
    return [cue for cue in cues if cue.text]


def _blocks(text: str, name: str, is_vtt: bool) -> list[_Block]:
    lines = ["", *(line.strip().lstrip("\ufeff") for line in text.split("\n")), ""]
    blocks: list[_Block] = []
    aside = False
    for number, line in enumerate(lines[1:-1], 1):
        opens = not lines[number - 1]
        if timing := _TIMING.fullmatch(line):
            blocks.append(_Block(number, timing, []))
            aside = False
        elif is_vtt and (aside or (opens and _VTT_ASIDE.match(line))):
            aside = bool(line)
        elif _BROKEN_TIMING.match(line):
            with located(f"{name}, line {number}"):
                raise BadValueError(f'the times in "{line[:80]}" cannot be read')
        elif blocks and line and not _names_next_cue(lines, number, is_vtt):
            blocks[-1].text.append(line)
    if not blocks and any(lines) and not text.lstrip().startswith("WEBVTT"):
        with located(name):
            raise BadValueError("it holds no line of times, such as 00:00:01,000 --> 00:00:02,000")
    return blocks


def _names_next_cue(lines: list[str], number: int, is_vtt: bool) -> bool:
    opens = not lines[number - 1]
    if opens and lines[number].isdigit() and not any(lines[number + 1 : number + 3]):
        return not is_vtt  # A counter whose cue is missing.
    following = next((line for line in lines[number + 1 : number + 3] if line), "")
    if not _TIMING.fullmatch(following):
        return False
    if lines[number].isdigit():
        return opens or bool(lines[number + 1])
    return is_vtt and opens and bool(lines[number + 1])


def _timed(block: _Block, name: str) -> Cue:
    with located(f"{name}, line {block.line}"):
        cue = Cue(start=as_seconds(block.timing[1], "the start"), end=as_seconds(block.timing[2], "the end"))
        if cue.end < cue.start:
            raise BadValueError("the cue ends before it starts")
        if sum(len(line) + 1 for line in block.text) > limits.MAX_TEXT_LENGTH:
            raise BadValueError(f"the cue is longer than {limits.MAX_TEXT_LENGTH:,} characters")
    return cue


def _escaped(lines: list[str]) -> str:
    """Hides from pysubs2 what it would mistake for a tag or a time."""
    text = _SPEAKER.sub(r"\1: ", _WORD_TIME.sub("", " ".join(lines))).replace("<br>", " ")
    return _NO_TAG.sub(lambda sign: f"&#{ord(sign[0])};", text)
