"""The part of a video that a model writes from. Its nodes get short labels, which models copy better than ids."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from hardbank.services.mirror_gen.model.replies import Citation
from hardbank.shared.config.settings import Profile
from hardbank.shared.models.footage import Footage, around, as_line, as_parts
from hardbank.shared.models.types import Image
from hardbank.v1.materials_pb2 import NODE_KIND_CLIP, Frame, Node
from hardbank.v1.question_pb2 import Evidence, Question

_FOCUS_CLIPS = 6
_MOST_CITATIONS = 12
_QUOTE_LENGTH = 1000


@dataclass(frozen=True)
class Source:
    nodes: dict[str, Node]  # By label, in time order.
    frames: Sequence[Frame]
    used: Collection[str]

    def parts(self) -> list[str | Image]:
        if not self.nodes:
            return []
        lines = [
            f"{label} {as_line(node)}" + " (no text)" * (not node.text) + " (used)" * (node.node_id in self.used)
            for label, node in self.nodes.items()
        ]
        return [*as_parts(self.frames), "\n".join(["The material, as nodes:", *lines])]

    def cite(self, citations: Sequence[Citation], question: Question) -> list[str]:
        """Gives the question its evidence and source nodes. Returns the labels that name nothing."""
        unknown = []
        for citation in citations[:_MOST_CITATIONS]:
            if (node := self.nodes.get(citation.node.strip(" []").lower())) is None:
                unknown.append(citation.node[:40])
                continue
            text = (citation.quote.strip() or node.text) if node.text else ""
            question.evidence.append(Evidence(start=node.start, end=node.end, text=text[:_QUOTE_LENGTH]))
            if node.node_id not in self.used and node.node_id not in question.source_nodes:
                question.source_nodes.append(node.node_id)
        return unknown


async def for_mirror(footage: Footage, question: Question, profile: Profile, tokens: int) -> Source | None:
    """All of the clip if it fits, or else what surrounds the question's evidence and wording. None if that is blank."""
    clips = _citable(footage)
    cited = [
        at for at, node in enumerate(clips) if node.node_id in question.source_nodes or _in_evidence(node, question)
    ]
    if len(shown := around(clips, cited or [0], tokens)) < len(clips):
        hits = {
            node.node_id for found in await footage.search([question.question, *question.options], 2) for node in found
        }
        shown = around(clips, cited + [at for at, node in enumerate(clips) if node.node_id in hits] or [0], tokens)
    source = await _source(footage, shown, shown, profile, used=())
    return source if source.frames or question.images or question.passage or any(node.text for node in shown) else None


async def for_question(
    footage: Footage, used: Collection[str], turn: int, profile: Profile, tokens: int
) -> Source | None:
    """Centres on a run of unused clips, another one each turn. None when no clip is left that the model can read."""
    clips = _citable(footage)
    with_frames = profile.sees_frames and footage.material.has_video
    free = [at for at, node in enumerate(clips) if node.node_id not in used and (node.text or with_frames)]
    if not free:
        return None
    runs = [free[start : start + _FOCUS_CLIPS] for start in range(0, len(free), _FOCUS_CLIPS)]
    focus = runs[int(turn * 0.618 % 1 * len(runs))]  # Steps of the golden ratio spread evenly, however many there are.
    return await _source(footage, around(clips, focus, tokens), [clips[at] for at in focus], profile, used)


async def used_nodes(footage: Footage, earlier: Sequence[Question]) -> set[str]:
    """Those that earlier questions were written from. Source nodes that do not resolve are found by search."""
    known = {node.node_id for node in footage.nodes}
    used = {node_id for question in earlier for node_id in question.source_nodes} & known
    lost = [question.question for question in earlier if not known.issuperset(question.source_nodes)]
    for start in range(0, len(lost), 64):
        used.update(node.node_id for found in await footage.search(lost[start : start + 64], 1) for node in found)
    for node in footage.nodes[1:]:
        if node.parent_id in used and node.parent_id != footage.nodes[0].node_id:
            used.add(node.node_id)
    return used


def _citable(footage: Footage) -> list[Node]:
    return [node for node in footage.nodes if node.kind == NODE_KIND_CLIP or node.text]


def _in_evidence(node: Node, question: Question) -> bool:
    return any(node.start <= part.end and part.start <= node.end for part in question.evidence)


async def _source(
    footage: Footage, shown: Sequence[Node], focus: Sequence[Node], profile: Profile, used: Collection[str]
) -> Source:
    frames: Sequence[Frame] = ()
    if profile.sees_frames and footage.material.has_video and focus:
        start, end = min(node.start for node in focus), max(node.end for node in focus)
        frames = await footage.frames(start, end, profile.frames, profile.frame_side)
    return Source({f"n{number}": node for number, node in enumerate(shown, 1)}, frames, used)
