"""Reads one file of timed text: JSON, SRT or WebVTT."""

import html
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from hardbank.clients.formats.containers.counts import check_files, check_subtitles
from hardbank.clients.formats.containers.reader import File
from hardbank.clients.formats.containers.values import BadValueError, as_seconds, located
from hardbank.clients.formats.materials.json_text import StrayFileError, are_keys_of_an_entry, read_json_text
from hardbank.shared import limits
from hardbank.v1.materials_pb2 import Cue

SUFFIXES = (".json", ".srt", ".vtt")
_TIME = r"(?:[0-9]{1,4}:)?[0-9]{1,4}:[0-9]{1,2}(?:[.,][0-9]{1,9})?"
_TIMING = re.compile(rf"({_TIME})\s*(?:-{{1,3}}|[–—]) ?>\s*({_TIME})(?:\s.*)?")
_BROKEN_TIMING = re.compile(r"-?[0-9]+:.{0,40}-->|-->\s*[0-9]+:|[0-9]+:[0-9]+:[0-9]+[.,][0-9]{3}\W*(?:[0-9]+:|$)")
_VTT_ASIDE = re.compile(r"(?:NOTE|STYLE|REGION)(?:\s|$)")
_WORD_TIME = re.compile(rf"<{_TIME}>")
_SPEAKER = re.compile(r"<v(?:\.[^ <>]{1,40})? ([^<>]{1,80})>")
_ANY_TAG = re.compile(r"<[^<>]{1,200}>")
_ROLL_SECONDS = 0.1
_MAX_ROLLED_LINES = 4
_NO_TAG = re.compile(r"<(?!/?[A-Za-z][^<>]{0,200}>)|\{(?!\\[^{}]{0,200}\})|:")


def read_timed_file(file: File) -> list[Cue]:
    if file.name.lower().endswith(".json"):
        check_files([file], are_keys_of_an_entry, file.name)
    else:
        check_subtitles(file)
    return read_timed_text(file.decoder.decode(file.read(), file.name), file.name)


def read_timed_text(text: str, name: str) -> list[Cue]:
    """The file's cues, without those that say nothing. `name` ends in one of SUFFIXES."""
    if not name.lower().endswith(".json"):
        return _subtitles(text, name, is_vtt=name.lower().endswith(".vtt") or text.startswith("WEBVTT"))
    return read_json_text(text, name)


def walk(cues: Iterable[Cue]) -> Iterator[Cue]:
    for cue in cues:
        yield cue
        yield from walk(cue.children)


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
    blocks = _unrolled(blocks, cues)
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
        message = f"{name}: it holds no line of times, such as 00:00:01,000 --> 00:00:02,000"
        raise StrayFileError(message, reason="BAD_FILE")
    return blocks


def _unrolled(blocks: list[_Block], cues: list[Cue]) -> list[_Block]:
    """Rolling captions keep a line on screen while the next is spoken. This leaves each where it first appears."""
    lines = [[" ".join(_ANY_TAG.sub("", line).split()) for line in block.text] for block in blocks]
    carried = [0] * len(blocks)
    for at, (before, after) in enumerate(pairwise(lines), 1):
        if abs(cues[at].start - cues[at - 1].end) <= _ROLL_SECONDS:
            counts = range(min(len(before), len(after), _MAX_ROLLED_LINES), 0, -1)
            carried[at] = next((count for count in counts if before[-count:] == after[:count]), 0)
    # Someone who says the same again is no roll. In a roll, new lines come under the old, or a cue lasts an instant.
    rolls = sum(
        count > 0 and (count < len(text) or cue.end - cue.start <= _ROLL_SECONDS)
        for count, text, cue in zip(carried, lines, cues, strict=True)
    )
    if rolls < len(blocks) / 3:
        return blocks
    return [block._replace(text=block.text[count:]) for block, count in zip(blocks, carried, strict=True)]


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
