"""Where a checker is pointed to, and the evidence that the user's own checker is sent."""

from collections.abc import Sequence

from hardbank.services.agent_gate.solvers.base import CallError
from hardbank.shared.domain.questions import overlaps
from hardbank.shared.domain.whole_clip import needs_whole_clip
from hardbank.shared.models.footage import Footage, MaterialCache
from hardbank.v1.materials_pb2 import Node
from hardbank.v1.question_pb2 import Clip, Evidence, Mirror, Question
from hardbank.v1.solver_pb2 import AnswerRequest

_MOST_PARTS = 40
_TEXT_LENGTH = 2000
_MOST_BYTES = 3 << 20  # gRPC takes 4 MiB by default.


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


async def in_full(material_cache: MaterialCache, tokens: int, request: AnswerRequest) -> AnswerRequest:
    """With all of the clip's text if it fits in `tokens` or the question needs it, and else what is near its evidence.

    The places that have no text stay, to be looked at. All of this follows from the request, which names the attempt.
    """
    footage = await material_cache.open(request.material_id, request.clip if request.HasField("clip") else None)
    whole, span = needs_whole_clip(request), footage.span
    about = [request.question, *request.options]
    lines = footage.lines if whole else await footage.excerpt(tokens, about, request.evidence)
    parts = [Evidence(start=node.start, end=node.end, text=node.text) for node in lines]
    places = {(part.start, part.end) for part in request.evidence} - {(node.start, node.end) for node in lines}
    if whole and footage.material.has_video:
        places.add((span.start, span.end))
    parts += [Evidence(start=start, end=end) for start, end in places if footage.material.has_video or not lines]
    if sum(part.ByteSize() for part in parts) > _MOST_BYTES:
        raise CallError(f"the clip's text is over {_MOST_BYTES >> 20} MiB, too much to send", transient=False)
    sent = AnswerRequest()
    sent.CopyFrom(request)
    sent.ClearField("evidence")
    sent.evidence.extend(sorted(parts, key=lambda part: (part.start, part.end)))
    sent.lines_left_out, sent.needs_whole_clip = len(footage.lines) - len(lines), whole
    return sent


def _of(node: Node) -> Evidence:
    return Evidence(start=node.start, end=node.end, text=node.text[:_TEXT_LENGTH])


def _with_text(part: Evidence, footage: Footage) -> Evidence:
    """What the material says there, rather than what the question's author quoted from it."""
    stretch = Clip(start=part.start, end=part.end)
    text = " ".join(node.text for node in footage.lines if overlaps(node.start, node.end, stretch)) or part.text
    return Evidence(start=part.start, end=part.end, text=text[:_TEXT_LENGTH])


def _within(part: Evidence, whole: Evidence) -> bool:
    return whole.start <= part.start and part.end <= whole.end
