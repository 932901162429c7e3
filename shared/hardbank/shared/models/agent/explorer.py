"""Carries out the agent's actions on a video. The same action always shows the same thing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pydantic import BaseModel

from hardbank.shared.models.agent import actions
from hardbank.shared.models.footage import Footage, as_line, as_parts, seconds, stretch
from hardbank.shared.models.types import Image
from hardbank.v1.materials_pb2 import NODE_KIND_CLIP, Node

_HITS = 5
_MOST_LISTED = 40
_PREVIEW_LENGTH = 80
_CHARACTERS_PER_TOKEN = 3


@dataclass(frozen=True)
class Observation:
    text: str
    pictures: tuple[str | Image, ...] = ()
    times: tuple[float, ...] = ()  # At which the pictures are on show.
    lines: tuple[Node, ...] = ()  # Those that a survey shows.


class Explorer:
    def __init__(
        self, footage: Footage, advice: dict[str, str], side: int, tokens: int, labels: Mapping[str, str]
    ) -> None:
        """`tokens` is the most text that one action may show. A node with a label goes by that, in place of its id."""
        self._labels = labels
        self._footage = footage
        self._advice = advice
        self._side = side
        self._length = tokens * _CHARACTERS_PER_TOKEN
        self._nodes = {name: node for node in footage.nodes for name in (node.node_id, self._name(node))}
        self._children: dict[str, list[Node]] = {}
        for node in footage.nodes:
            self._children.setdefault(node.parent_id, []).append(node)

    async def do(self, action: BaseModel) -> Observation:
        match action:
            case actions.Look():
                return await self.show(self._footage.times(action.start, action.end, action.count))
            case actions.Search():
                (hits,) = await self._footage.search([action.query], _HITS)
                return Observation(self._listing(hits) or "There is no text to search.")
            case actions.OpenNode():
                return Observation(self._open(action.node_id.strip()))
            case actions.UseSkill():
                return Observation(self._advice.get(action.name) or f"The skills are: {', '.join(self._advice)}.")
        return Observation(self.overview())

    def overview(self) -> str:
        span, roots = self._footage.span, self._children.get("", [])
        parts = [child for root in roots for child in self._children.get(root.node_id, [root])]
        return f"The video, {stretch(span.start, span.end)}:\n{self._listing(parts)}"

    def _open(self, node_id: str) -> str:
        if node_id not in self._nodes:
            return f'There is no node "{node_id[:80]}". Use an id from the overview or from a search.'
        node = self._nodes[node_id]
        inside = f"\nIt is part of {node.parent_id}." if node.parent_id else ""
        own = f"{node_id} {as_line(node)}"[: self._length]
        return f"{own}{inside}\n{self._listing(self._children.get(node.node_id, []))}".rstrip()

    async def show(self, times: Sequence[float], lines: Sequence[Node] = ()) -> Observation:
        frames = await self._footage.frames_at(times, self._side) if times else []
        text = [f"{self._name(node)} {as_line(node)}" for node in lines]
        text += [f"Frames at {', '.join(seconds(each.time) for each in frames)} s."] if frames else []
        seen = (*times, *(frame.time for frame in frames))
        return Observation("\n".join(text), tuple(as_parts(frames)), seen, tuple(lines))

    def _name(self, node: Node) -> str:
        return self._labels.get(node.node_id, node.node_id)

    def _listing(self, nodes: Sequence[Node]) -> str:
        """A very long list is thinned evenly, and says so, so that its end is as easy to reach as its start."""
        shown = nodes[:: -(-len(nodes) // _MOST_LISTED) or 1]
        width = max(self._length // (len(shown) or 1), _PREVIEW_LENGTH)
        lines = [_cut(f"{self._name(node)} {as_line(node)}{self._preview(node)}", width) for node in shown]
        if len(shown) < len(nodes):
            lines.append(f"These are {len(shown)} of {len(nodes)}. Search to find the others.")
        return "\n".join(lines)

    def _preview(self, node: Node) -> str:
        if node.kind == NODE_KIND_CLIP or node.text:
            return ""
        parts = self._children.get(node.node_id, [])
        first = next((" ".join(part.text.split()) for part in parts if part.text), "")
        return f" {len(parts)} parts" + (f', opening with "{_cut(first, _PREVIEW_LENGTH)}"' if first else "")


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"
