"""The part of a video that a model writes from. Its nodes get short labels, which models copy better than ids."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from hardbank.services.mirror_gen.model.replies import Citation
from hardbank.shared.config.settings import Profile
from hardbank.shared.models.agent.inquiry import Inquiry, Subject, left_out
from hardbank.shared.models.footage import Footage, around, as_line, line_tokens
from hardbank.v1.materials_pb2 import NODE_KIND_CLIP, Node
from hardbank.v1.question_pb2 import Evidence, Question

_FOCUS_CLIPS = 6
_MOST_CITATIONS = 12
_QUOTE_LENGTH = 1000
_TIME = re.compile(r"(?:frame at )?(\d+(?:\.\d+)?) ?s?")


@dataclass(frozen=True)
class Source:
    """What the writer is given to begin with. It may cite any node of the clip."""

    footage: Footage
    shown: Sequence[Node] = ()  # In time order.
    spans: Sequence[tuple[float, float]] = ()  # Where its first frames are from. With none, the whole clip.
    used: Collection[str] = ()

    @cached_property
    def labels(self) -> dict[str, str]:
        """By node id."""
        return {node.node_id: f"n{number}" for number, node in enumerate(_citable(self.footage), 1)}

    def parts(self) -> list[str]:
        lines = [
            f"{self.labels[node.node_id]} {as_line(node)}"
            + " (no text)" * (not node.text)
            + " (used)" * (node.node_id in self.used)
            for node in self.shown
        ]
        text = "\n".join(["The material, as nodes:", *lines, left_out(self.footage, self.shown)])
        return [text.rstrip()] if self.labels else []

    def inquiry(self, subject: Subject, profile: Profile, *, native: bool = False) -> Inquiry:
        """A conversation that opens with this material, and then the subject's own parts."""
        subject = replace(subject, parts=(*self.parts(), *subject.parts), lines=self.shown, labels=self.labels)
        return Inquiry(subject, self.footage, profile, native=native)

    def cite(self, citations: Sequence[Citation], question: Question) -> list[str]:
        """Gives the question its evidence and source nodes. Returns the labels that name nothing."""
        unknown = []
        for citation in citations[:_MOST_CITATIONS]:
            if (node := self._named(citation.node.strip(" []").lower())) is None:
                unknown.append(citation.node[:40])
                continue
            text = (citation.quote.strip() or node.text) if node.text else ""
            question.evidence.append(Evidence(start=node.start, end=node.end, text=text[:_QUOTE_LENGTH]))
            if node.node_id not in self.used and node.node_id not in question.source_nodes:
                question.source_nodes.append(node.node_id)
        return unknown

    def _named(self, name: str) -> Node | None:
        nodes = _citable(self.footage)
        if time := _TIME.fullmatch(name):
            there = (node for node in nodes if node.start <= float(time[1]) < node.end)
            return min(there, key=lambda node: node.end - node.start, default=None)
        return next((node for node in nodes if self.labels[node.node_id] == name), None)


async def for_mirror(footage: Footage, question: Question, profile: Profile, tokens: int) -> Source | None:
    """All of the clip if it fits, or else what surrounds the question's evidence and wording. None if that is blank."""
    clips = _citable(footage)
    cited = [
        at for at, node in enumerate(clips) if node.node_id in question.source_nodes or _in_evidence(node, question)
    ]
    if len(shown := _fitting(clips, cited or [0], tokens)) < len(clips):
        hits = {
            node.node_id for found in await footage.search([question.question, *question.options], 2) for node in found
        }
        shown = _fitting(clips, cited + [at for at, node in enumerate(clips) if node.node_id in hits] or [0], tokens)
    with_frames = profile.sees_frames and footage.material.has_video
    return Source(footage, shown) if with_frames or question.images or question.passage or footage.lines else None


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
    span = clips[focus[0]].start, max(clips[at].end for at in focus)
    return Source(footage, _fitting(clips, focus, tokens), [span], used)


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


def _fitting(clips: Sequence[Node], centres: Sequence[int], tokens: int) -> list[Node]:
    """Clips without text never crowd out text that would fit whole."""
    if (spare := tokens - sum(line_tokens(node) for node in clips if node.text)) < 0:
        return around(clips, centres, tokens)
    near = {node.node_id for node in around(clips, centres, spare)}
    whole = sum(map(line_tokens, clips)) <= tokens
    return [node for node in clips if whole or node.text or node.node_id in near]
