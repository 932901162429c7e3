"""Cuts a video's sound into the parts that are transcribed, and joins what was heard in them."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise, product

from hardbank.v1.materials_pb2 import Cue
from hardbank.v1.question_pb2 import Clip

# Sound is measured as levels: one for each window, in decibels above the smallest step of 16-bit sound.
WINDOWS_A_SECOND = 20
AUDIBLE = 30  # 60 dB under full scale.
UNTRANSCRIBED = "its speech could not be transcribed"

_PAUSE = 2 * WINDOWS_A_SECOND  # A silence this long is not sent.
_SHORTEST_SOUND = 3  # Windows. Less is a click.
_MARGIN = 5  # Windows of silence that are kept around a sound.
_GAP = 4  # Windows. The shortest gap that lies between two words, and not inside one.
_OVERLAP = WINDOWS_A_SECOND  # On each side of a cut that finds no such gap.
_STEADY = 3  # Decibels. Hum and hiss vary less than this, and speech far more.
_WORD = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff]|[^\s\u3040-\u30ff\u4e00-\u9fff]*\w[^\s\u3040-\u30ff\u4e00-\u9fff]*")
_MOST_REPEATED = 14  # Words, or Chinese characters, in an overlap.


def parts_of(levels: bytes, longest: int) -> list[Clip]:
    """The stretches that may hold speech, of at most `longest` seconds. Models invent words for the others."""
    return [
        Clip(start=start / WINDOWS_A_SECOND, end=end / WINDOWS_A_SECOND)
        for first, last in _sounds(levels)
        for start, end in _cut(levels, first, last, longest * WINDOWS_A_SECOND)
        if not _is_steady(levels[start:end])
    ]


def joined(parts: Sequence[Clip], heard: Sequence[Sequence[Cue]]) -> list[Cue]:
    """The parts' lines. Where two parts overlap, the words that both hold are kept once."""
    lines = [[Cue(start=cue.start, end=cue.end, text=cue.text) for cue in cues] for cues in heard]
    for (part, before), (following, after) in pairwise(zip(parts, lines, strict=True)):
        if not (before and after and following.start < min(part.end, before[-1].end) and after[0].start < part.end):
            continue
        # A line beyond the cut is left to the part that heard what surrounds it.
        cut = (following.start + part.end) / 2
        if after[0].end <= cut and before[-1].end >= after[0].end:
            del after[0]
        if after and before[-1].start >= cut and after[0].start <= before[-1].start:
            del before[-1]
        if before and after:
            before[-1].text, after[0].text = _without_repeat(before[-1].text, after[0].text)
    return [cue for cues in lines for cue in cues if cue.text]


def _sounds(levels: bytes) -> Iterator[tuple[int, int]]:
    marks = bytes(level >= AUDIBLE for level in levels)
    for sound in re.finditer(rb"\x01(?:\x00{0,%d}+\x01)*+" % (_PAUSE - 1), marks):
        if sound[0].count(1) >= _SHORTEST_SOUND:
            yield max(sound.start() - _MARGIN, 0), min(sound.end() + _MARGIN, len(levels))


def _cut(levels: bytes, start: int, end: int, longest: int) -> Iterator[tuple[int, int]]:
    """Each cut is at the quietest moment of a part's second half, and at the latest of equals."""

    def loudness(at: int) -> int:
        return max(AUDIBLE - 1, *levels[at - _GAP // 2 : at + _GAP // 2])

    while end - start > longest:
        cut = min(range(min(start + longest, end - _OVERLAP) - _OVERLAP, start + longest // 2, -1), key=loudness)
        overlap = _OVERLAP if loudness(cut) >= AUDIBLE else 0
        yield start, cut + overlap
        start = cut - overlap
    yield start, end


def _is_steady(levels: bytes) -> bool:
    inner = levels[_MARGIN + 2 : -_MARGIN - 2]
    is_whole = max(levels) <= max(inner, default=0) + _STEADY  # Or a word lies at its very edge.
    return len(inner) >= _PAUSE and is_whole and max(inner) - min(inner) < _STEADY


def _without_repeat(before: str, after: str) -> tuple[str, str]:
    """A word at either edge may have been cut in half, and so misheard. Without a clear repeat, nothing is dropped."""
    tail, head = list(_WORD.finditer(before))[-_MOST_REPEATED:], list(_WORD.finditer(after))[:_MOST_REPEATED]
    last, first = (["".join(filter(str.isalnum, word[0].casefold())) for word in words] for words in (tail, head))
    for size, left, right in product(range(min(len(last), len(first)), 0, -1), (0, 1), (0, 1)):
        end, repeated = len(last) - left, first[right : right + size]
        if len(repeated) == size <= end and last[end - size : end] == repeated and (size > 1 or not (left or right)):
            kept = before[: tail[end - 1].end()] if left else before
            return kept, after[head[right + size - 1].end() :].lstrip(" ,.，。、")
    return before, after
