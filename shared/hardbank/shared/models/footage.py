"""One video as a model is shown it: its tree, its text and its frames, never beyond the question's clip."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

import grpc

from hardbank.shared.domain.questions import overlaps
from hardbank.shared.errors import CallFailedError, PreconditionError
from hardbank.shared.memo import Memo
from hardbank.shared.models.tokens import text_tokens
from hardbank.shared.models.types import Image
from hardbank.shared.rpc.paging import pages
from hardbank.shared.rpc.peers import Peers
from hardbank.shared.rpc.status import from_rpc_error
from hardbank.v1.materials_pb2 import (
    EmbedTextsRequest,
    Frame,
    GetFramesRequest,
    GetMaterialRequest,
    ListNodesRequest,
    Material,
    Node,
    SearchRequest,
)
from hardbank.v1.question_pb2 import Clip, Evidence

_LINE_TOKENS = 10  # For a line's label and times.


@dataclass(frozen=True)
class Footage:
    peers: Peers
    material: Material
    nodes: list[Node]  # Those that overlap the clip, in time order, each parent before its children.
    clip: Clip | None

    @property
    def span(self) -> Clip:
        """The stretch that may be shown. Clip bounds often run a little past the end of the file."""
        whole = Clip(start=0, end=self.material.duration)
        if self.clip is None:
            return whole
        return Clip(start=self.clip.start, end=max(self.clip.start, min(self.clip.end, whole.end)))

    @property
    def lines(self) -> list[Node]:
        return [node for node in self.nodes if node.text]

    async def search(self, queries: Sequence[str], limit: int) -> list[list[Node]]:
        if not self.lines:
            return [[] for _ in queries]
        request = SearchRequest(material_id=self.material.material_id, queries=queries, limit=limit, clip=self.clip)
        found = await self.peers.materials.Search(request)
        return [[hit.node for hit in result.hits] for result in found.results]

    def times(self, start: float, end: float, count: int) -> list[float]:
        """Spread evenly over the stretch, which is first moved inside the clip."""
        bounds = self.span
        start, end = (min(max(time, bounds.start), bounds.end) for time in sorted((start, end)))
        return [start + (end - start) * (at + 0.5) / count for at in range(count)]

    async def frames(self, start: float, end: float, count: int, side: int) -> list[Frame]:
        return await self.frames_at(self.times(start, end, count), side)

    async def frames_at(self, times: Sequence[float], side: int) -> list[Frame]:
        request = GetFramesRequest(material_id=self.material.material_id, times=times, clip=self.clip, max_side=side)
        try:
            frames = (await self.peers.materials.GetFrames(request)).frames
        except grpc.RpcError as error:
            if isinstance(failure := from_rpc_error(error), PreconditionError) or failure.reason == "TOO_LARGE":
                raise CallFailedError(str(failure), reason=failure.reason) from error  # Only this video is at fault.
            raise
        return list({frame.time: frame for frame in frames}.values())

    async def excerpt(self, tokens: int, about: Sequence[str], cited: Sequence[Evidence] = ()) -> list[Node]:
        """All the text if it fits. Otherwise the lines that are cited or closest to `about`, and their neighbours."""
        lines = self.lines
        if sum(map(line_tokens, lines)) <= tokens:
            return lines
        place = {node.node_id: at for at, node in enumerate(lines)}
        hits = [place[node.node_id] for found in await self.search(about, 3) for node in found if node.node_id in place]
        spans = [Clip(start=part.start, end=part.end) for part in cited]
        hits += [at for at, node in enumerate(lines) if any(overlaps(node.start, node.end, each) for each in spans)]
        return around(lines, hits or [0], tokens)


class MaterialCache:
    """Opens videos, and keeps the trees of the latest."""

    def __init__(self, peers: Peers) -> None:
        self.peers = peers
        self._trees = Memo(self._load, size=64)

    async def open(self, material_id: str, clip: Clip | None = None) -> Footage:
        material, nodes = await self._trees.get(material_id)
        within = nodes if clip is None else [node for node in nodes if overlaps(node.start, node.end, clip)]
        return Footage(self.peers, material, within, clip)

    async def search_settings(self) -> dict[str, str]:
        """What search adds to the fingerprint of a model that may use it. The default embedding model adds nothing."""
        model = (await self.peers.materials.EmbedTexts(EmbedTextsRequest(unless_default=True))).model
        return {"embedding_model": model} if model else {}

    async def _load(self, material_id: str) -> tuple[Material, list[Node]]:
        material = (await self.peers.materials.GetMaterial(GetMaterialRequest(material_id=material_id))).material
        listing = pages(self.peers.materials.ListNodes, ListNodesRequest(material_id=material_id))
        return material, [node async for page in listing for node in page.nodes]


def around(lines: Sequence[Node], centres: Sequence[int], tokens: int) -> list[Node]:
    """The lines nearest to those at `centres` that fit in `tokens`, in time order."""
    chosen = []
    marks = sorted(centres)

    def distance(at: int) -> int:
        after = bisect_left(marks, at)
        return min(abs(at - mark) for mark in marks[max(after - 1, 0) : after + 1])

    for at in sorted(range(len(lines)), key=distance):
        if (tokens := tokens - line_tokens(lines[at])) < 0:
            break
        chosen.append(at)
    return [lines[at] for at in sorted(chosen)]


def line_tokens(node: Node) -> int:
    return text_tokens(node.text) + _LINE_TOKENS


def stretch(start: float, end: float) -> str:
    return f"{seconds(start)}-{seconds(end)} s"


def seconds(time: float) -> str:
    return f"{time:.2f}".rstrip("0").rstrip(".")


def as_line(node: Node) -> str:
    return f"[{stretch(node.start, node.end)}] {' '.join(node.text.split())}".rstrip()


def as_parts(frames: Sequence[Frame]) -> list[str | Image]:
    return [part for frame in frames for part in (f"Frame at {seconds(frame.time)} s:", Image(frame.jpeg))]
