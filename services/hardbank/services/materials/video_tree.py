"""Builds the tree of a video that has a file: its text from every source, and clips for the stretches with none."""

import math
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from hardbank.services.materials import tree
from hardbank.v1.materials_pb2 import Cue, Node

Span = tuple[float, float]

_CLIP_SECONDS = 10
_PAUSE_SECONDS = 1  # A shorter one between two lines gets no clip of its own.
_DRIFT_SECONDS = 1  # Between two copies of one line.
_SPEAKER = re.compile(r"^[^:]{1,80}: ")


def build_video_tree(cues: Sequence[Cue], added: Sequence[Cue], duration: float) -> list[Node]:
    """The root spans the video exactly. `cues` may be the user's own tree, and then the rest goes beside its parts."""
    if tree.is_imported(cues):
        root = tree.imported_root(cues)
        clips = tree.distinct(added)
        parts = [*root.children, *tree.segments(_with_textless(clips, [*root.children, *clips], duration))]
    else:
        root = Cue()
        clips = tree.distinct([*cues, *added])
        parts = _abutting(list(tree.segments(_with_textless(clips, clips, duration))), duration)
    whole = Cue(id=root.id, text=root.text, start=0, end=duration, children=parts)
    return tree.flatten(whole, taken={cue.id for cue in _walk(cues)})


def new_lines(cues: Sequence[Cue], tracks: Iterable[Sequence[Cue]]) -> list[Cue]:
    """The lines of the tracks that neither `cues` nor an earlier track holds at about the same time."""
    starts: dict[str, list[float]] = defaultdict(list)
    _note(starts, _walk(cues))
    lines: list[Cue] = []
    for track in tracks:
        unknown = [cue for cue in track if not _is_near(starts[_wording(cue.text)], cue.start)]
        _note(starts, unknown)
        lines += unknown
    return lines


def _with_textless(clips: Sequence[Cue], covering: Sequence[Cue], duration: float) -> list[Cue]:
    gaps = _gaps(covering, duration) if covering else [(0, duration)]
    spans = [span for start, end in gaps for span in _split(start, end, math.ceil((end - start) / _CLIP_SECONDS) or 1)]
    return sorted([*clips, *(Cue(start=start, end=end) for start, end in spans)], key=lambda cue: (cue.start, cue.end))


def _gaps(cues: Sequence[Cue], duration: float) -> Iterator[Span]:
    reached = 0.0
    for start, end in sorted([*((min(cue.start, duration), cue.end) for cue in cues), (duration, duration)]):
        if start - reached >= _PAUSE_SECONDS:
            yield reached, start
        reached = max(reached, end)


def _split(start: float, end: float, count: int) -> list[Span]:
    cuts = [round(start + (end - start) * part / count, 3) for part in range(1, count)]
    return list(pairwise([start, *cuts, end]))


def _abutting(segments: list[Cue], duration: float) -> list[Cue]:
    """Stretches the segments over the short pauses, so that every moment lies in one."""
    segments[0].start = 0
    for segment, following in zip(segments, [*(each.start for each in segments[1:]), duration], strict=True):
        segment.end = max(segment.end, following)
    return segments


def _walk(cues: Iterable[Cue]) -> Iterator[Cue]:
    for cue in cues:
        yield cue
        yield from _walk(cue.children)


def _note(starts: dict[str, list[float]], cues: Iterable[Cue]) -> None:
    changed = set()
    for cue in cues:
        # FFmpeg drops the speaker of a WebVTT line, where our reader of files keeps it.
        for wording in {_wording(cue.text), _wording(_SPEAKER.sub("", cue.text))}:
            starts[wording].append(cue.start)
            changed.add(wording)
    for wording in changed:
        starts[wording].sort()


def _is_near(starts: Sequence[float], time: float) -> bool:
    at = bisect_left(starts, time - _DRIFT_SECONDS)
    return at < len(starts) and starts[at] <= time + _DRIFT_SECONDS


def _wording(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold())) or text
