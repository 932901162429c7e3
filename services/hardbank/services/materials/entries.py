"""What is stored of one material, and the ids that its content gives."""

from collections.abc import Sequence
from typing import NamedTuple

from hardbank.services.materials import tree
from hardbank.services.materials.video_tree import build_video_tree
from hardbank.shared.hashing import digest
from hardbank.v1.materials_pb2 import Cue, Material, Media, Node


class Source(NamedTuple):
    """What a video's tree is built from. It is kept, so that captions can be joined in later."""

    media: Media
    duration: float
    cues: Sequence[Cue]  # As uploaded.
    added: Sequence[Cue]  # Embedded subtitles, and captions.


class Entry(NamedTuple):
    material: Material  # With no video id.
    nodes: Sequence[Node]
    source: Source | None

    def listed_as(self, video_id: str) -> Material:
        listed = Material(video_id=video_id)
        listed.MergeFrom(self.material)
        return listed


def text_entry(nodes: Sequence[Node]) -> Entry:
    duration = max(node.end for node in nodes)
    material = Material(material_id=tree.material_id(nodes), node_count=len(nodes), duration=duration, has_text=True)
    return Entry(material, nodes, None)


def video_entry(source: Source) -> Entry:
    nodes = build_video_tree(source.cues, source.added, source.duration)
    material = Material(
        material_id="m-" + digest(tree.material_id(nodes), source.media.sha256)[:24],
        node_count=len(nodes),
        has_video=True,
        duration=source.duration,
        has_text=any(node.text for node in nodes),
    )
    return Entry(material, nodes, source)


def set_id(materials: Sequence[Material]) -> str:
    return "s-" + digest(materials)[:20]
