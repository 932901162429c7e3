"""Builds a video's tree: video, segments, clips. With a video file, the stretches with no text get clips too."""

import math
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from hardbank.shared import limits
from hardbank.shared.domain.questions import is_stretch
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.hashing import digest
from hardbank.v1.materials_pb2 import NODE_KIND_CLIP, NODE_KIND_SEGMENT, NODE_KIND_VIDEO, Cue, Node

_CLIPS_PER_SEGMENT = 10
_PAUSE_SECONDS = 10  # A longer silence starts a new segment.
Span = tuple[float, float]
_CLIP_SECONDS = 10
_GAP_SECONDS = 1  # A shorter gap between two lines gets no clip of its own.
_DRIFT_SECONDS = 1  # Between two copies of one line.
_SPEAKER = re.compile(r"^[^:]{1,80}: ")


def build_tree(video_id: str, cues: Sequence[Cue]) -> list[Node]:
    """The nodes in time order, each parent before its children. Empty when there is no text."""
    check_cues(video_id, cues)
    if _is_imported(cues):
        nodes = _flatten(_imported_root(cues), taken=set())
    else:
        parts = list(_segments(_distinct(cues)))
        nodes = _flatten(_group(parts), taken=set()) if parts else []
    return nodes if any(node.text for node in nodes) else []


def check_cues(video_id: str, cues: Sequence[Cue]) -> None:
    _check(video_id, cues, depth=1, ids=set())


def _is_imported(cues: Sequence[Cue]) -> bool:
    return any(cue.id or cue.children for cue in cues)


def _imported_root(cues: Sequence[Cue]) -> Cue:
    return cues[0] if len(cues) == 1 and cues[0].children else _group(cues)


def _flatten(root: Cue, taken: set[str]) -> list[Node]:
    """Derived ids avoid those in `taken`."""
    nodes = list(_nodes(root, "", taken))
    nodes[0].kind = NODE_KIND_VIDEO
    return nodes


def material_id(nodes: Sequence[Node]) -> str:
    return "m-" + digest([(n.node_id, n.parent_id, n.start, n.end, n.text) for n in nodes])[:24]


def _check(video_id: str, cues: Sequence[Cue], depth: int, ids: set[str]) -> None:
    for cue in cues:
        fault = None
        if depth > limits.MAX_TREE_DEPTH:
            fault = f"is nested more than {limits.MAX_TREE_DEPTH} deep"
        elif not is_stretch(cue.start, cue.end):
            fault = f"ends at {cue.end:g} s, which makes no stretch of time"
        elif len(cue.text) > limits.MAX_TEXT_LENGTH or len(cue.id) > limits.MAX_ID_LENGTH:
            fault = "has too long a text or id"
        elif cue.id and cue.id in ids:
            fault = f'repeats the id "{cue.id}"'
        if fault:
            raise InvalidInputError(f'video "{video_id}": the cue at {cue.start:g} s {fault}', reason="BAD_CUE")
        ids.add(cue.id)
        _check(video_id, cue.children, depth + 1, ids)


def _distinct(cues: Sequence[Cue]) -> list[Cue]:
    """Drops empty cues, and those that a second file of the video repeats."""
    texts = sorted({(cue.start, cue.end, " ".join(cue.text.split())) for cue in cues})
    return [Cue(start=start, end=end, text=text) for start, end, text in texts if text]


def _segments(cues: Sequence[Cue]) -> Iterator[Cue]:
    segment: list[Cue] = []
    for cue in cues:
        if len(segment) == _CLIPS_PER_SEGMENT or (segment and cue.start - segment[-1].end > _PAUSE_SECONDS):
            yield _group(segment)
            segment = []
        segment.append(cue)
    if segment:
        yield _group(segment)


def _group(cues: Sequence[Cue]) -> Cue:
    return Cue(start=min(cue.start for cue in cues), end=max(cue.end for cue in cues), children=cues)


def _nodes(cue: Cue, parent_id: str, derived: set[str]) -> Iterator[Node]:
    node_id = cue.id or _derived_id(cue, parent_id, derived)
    kind = NODE_KIND_SEGMENT if cue.children else NODE_KIND_CLIP
    yield Node(node_id=node_id, parent_id=parent_id, kind=kind, start=cue.start, end=cue.end, text=cue.text.strip())
    for child in sorted(cue.children, key=lambda each: (each.start, each.end)):
        yield from _nodes(child, node_id, derived)


def _derived_id(cue: Cue, parent_id: str, taken: set[str]) -> str:
    """From the node's own content, so that it survives edits elsewhere in the file."""
    level = "video" if not parent_id else "segment" if cue.children else "clip"
    content = digest(cue.start, cue.end, cue.text)
    if f"{level}-{content[:10]}" in taken:
        content = digest(content, len(taken))
    taken.add(node_id := f"{level}-{content[:10]}")
    return node_id


def build_video_tree(cues: Sequence[Cue], added: Sequence[Cue], duration: float) -> list[Node]:
    """The root spans the video exactly. `cues` may be the user's own tree, and then the rest goes beside its parts."""
    if _is_imported(cues):
        root = _imported_root(cues)
        clips = _distinct(added)
        parts = [*root.children, *_segments(_with_textless(clips, [*root.children, *clips], duration))]
    else:
        root = Cue()
        clips = _distinct([*cues, *added])
        parts = _abutting(list(_segments(_with_textless(clips, clips, duration))), duration)
    whole = Cue(id=root.id, text=root.text, start=0, end=duration, children=parts)
    return _flatten(whole, taken={cue.id for cue in _walk(cues)})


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


def before(cues: Sequence[Cue], end: float) -> list[Cue]:
    """The cues that start before `end`, cut off there."""
    return [
        Cue(start=cue.start, end=min(cue.end, end), text=cue.text, id=cue.id, children=before(cue.children, end))
        for cue in cues
        if cue.start < end
    ]


def _with_textless(clips: Sequence[Cue], covering: Sequence[Cue], duration: float) -> list[Cue]:
    gaps = _gaps(covering, duration) if covering else [(0, duration)]
    spans = [span for start, end in gaps for span in _split(start, end, math.ceil((end - start) / _CLIP_SECONDS) or 1)]
    return sorted([*clips, *(Cue(start=start, end=end) for start, end in spans)], key=lambda cue: (cue.start, cue.end))


def _gaps(cues: Sequence[Cue], duration: float) -> Iterator[Span]:
    reached = 0.0
    for start, end in sorted([*((min(cue.start, duration), cue.end) for cue in cues), (duration, duration)]):
        if start - reached >= _GAP_SECONDS:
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
