"""Builds a video's tree from its timed text: video, segments, clips."""

from collections.abc import Iterator, Sequence

from hardbank.shared import limits
from hardbank.shared.domain.questions import is_stretch
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.hashing import digest
from hardbank.v1.materials_pb2 import NODE_KIND_CLIP, NODE_KIND_SEGMENT, NODE_KIND_VIDEO, Cue, Node

_CLIPS_PER_SEGMENT = 10
_PAUSE_SECONDS = 10  # A longer silence starts a new segment.


def build_tree(video_id: str, cues: Sequence[Cue]) -> list[Node]:
    """The nodes in time order, each parent before its children. Empty when there is no text."""
    check_cues(video_id, cues)
    if is_imported(cues):
        nodes = flatten(imported_root(cues), taken=set())
    else:
        parts = list(segments(distinct(cues)))
        nodes = flatten(_group(parts), taken=set()) if parts else []
    return nodes if any(node.text for node in nodes) else []


def check_cues(video_id: str, cues: Sequence[Cue]) -> None:
    _check(video_id, cues, depth=1, ids=set())


def is_imported(cues: Sequence[Cue]) -> bool:
    return any(cue.id or cue.children for cue in cues)


def imported_root(cues: Sequence[Cue]) -> Cue:
    return cues[0] if len(cues) == 1 and cues[0].children else _group(cues)


def flatten(root: Cue, taken: set[str]) -> list[Node]:
    """Derived ids avoid those in `taken`."""
    nodes = list(_flatten(root, "", taken))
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


def distinct(cues: Sequence[Cue]) -> list[Cue]:
    """Drops empty cues, and those that a second file of the video repeats."""
    texts = sorted({(cue.start, cue.end, " ".join(cue.text.split())) for cue in cues})
    return [Cue(start=start, end=end, text=text) for start, end, text in texts if text]


def segments(cues: Sequence[Cue]) -> Iterator[Cue]:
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


def _flatten(cue: Cue, parent_id: str, derived: set[str]) -> Iterator[Node]:
    node_id = cue.id or _derived_id(cue, parent_id, derived)
    kind = NODE_KIND_SEGMENT if cue.children else NODE_KIND_CLIP
    yield Node(node_id=node_id, parent_id=parent_id, kind=kind, start=cue.start, end=cue.end, text=cue.text.strip())
    for child in sorted(cue.children, key=lambda each: (each.start, each.end)):
        yield from _flatten(child, node_id, derived)


def _derived_id(cue: Cue, parent_id: str, taken: set[str]) -> str:
    """From the node's own content, so that it survives edits elsewhere in the file."""
    level = "video" if not parent_id else "segment" if cue.children else "clip"
    content = digest(cue.start, cue.end, cue.text)
    if f"{level}-{content[:10]}" in taken:
        content = digest(content, len(taken))
    taken.add(node_id := f"{level}-{content[:10]}")
    return node_id
