"""The part of the material that a checker is shown."""

from collections.abc import Sequence

from hardbank.shared.domain.questions import overlaps
from hardbank.shared.models.footage import Footage, MaterialCache
from hardbank.v1.materials_pb2 import Node
from hardbank.v1.question_pb2 import Clip, Evidence, Mirror, Question

_MOST_PARTS = 40
_TEXT_LENGTH = 2000


async def evidence_for(
    material_cache: MaterialCache,
    material_id: str,
    question: Question,
    wording: Question | Mirror,
    cited: Sequence[Evidence],
) -> list[Evidence]:
    """The cited spans, or else the source nodes, together with what search finds for the question and every option.

    Citations were chosen to support the key. On their own they would hide a second right option, or the true one.
    """
    if not material_id:
        return list(cited)
    footage = await material_cache.open(material_id, question.clip if question.HasField("clip") else None)
    parts = [_with_text(part, footage) for part in cited]
    if not parts:
        parts = [_with_text(_of(node), footage) for node in footage.nodes if node.node_id in question.source_nodes]
    lines = footage.lines
    place = {node.node_id: at for at, node in enumerate(lines)}
    asked, *options = await footage.search([wording.question, *wording.options], 1)
    # "Right after" can only be checked with the lines on both sides of the event in view.
    near = {place[node.node_id] + step for node in asked for step in (-1, 0, 1)}
    near |= {place[node.node_id] for hits in options for node in hits}
    found = [_of(lines[at]) for at in sorted(near) if 0 <= at < len(lines)]
    parts += [part for part in found if not any(part.text in known.text and _within(part, known) for known in parts)]
    span = footage.span
    return sorted(parts[:_MOST_PARTS], key=lambda part: (part.start, part.end)) or [
        Evidence(start=span.start, end=span.end)
    ]


def _of(node: Node) -> Evidence:
    return Evidence(start=node.start, end=node.end, text=node.text[:_TEXT_LENGTH])


def _with_text(part: Evidence, footage: Footage) -> Evidence:
    """What the material says there, rather than what the question's author quoted from it."""
    stretch = Clip(start=part.start, end=part.end)
    text = " ".join(node.text for node in footage.lines if overlaps(node.start, node.end, stretch)) or part.text
    return Evidence(start=part.start, end=part.end, text=text[:_TEXT_LENGTH])


def _within(part: Evidence, whole: Evidence) -> bool:
    return whole.start <= part.start and part.end <= whole.end
