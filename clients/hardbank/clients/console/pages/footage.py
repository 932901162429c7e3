"""What a page shows of a question's video: where to play it from, and the timed text around that."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from hardbank.clients.sdk import Client, Stubs, pages
from hardbank.shared.domain.questions import cites_past
from hardbank.shared.errors import HardbankError
from hardbank.v1.materials_pb2 import GetMaterialRequest, ListNodesRequest, Node
from hardbank.v1.question_pb2 import Question
from hardbank.v1.verdict_pb2 import Entry

_LINES_EACH_WAY = 200
_FRAMES = 6


class Line(NamedTuple):
    start: float
    end: float
    text: str
    cited: bool


@dataclass
class Footage:
    has_video: bool = False
    duration: float = 0
    cited: list[tuple[float, float]] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)
    is_cut: bool = False
    problem: str = ""
    past_the_end: float = 0  # The latest time that is cited, when the video ends before it.

    def frame_times(self) -> list[float]:
        """Spread over the cited stretches in turn, or else over the whole video."""
        stretches = self.cited[:_FRAMES] or [(0, self.duration)]
        times = []
        for number, (start, end) in enumerate(stretches):
            count = len(range(number, _FRAMES, len(stretches)))
            times += [round(start + (end - start) * (part + 0.5) / count, 2) for part in range(count)]
        return list(dict.fromkeys(times))


def footage_of(services: Client, entry: Entry) -> Footage:
    """A question's video and timed text. If Materials is down it says so, and the page still shows."""
    question = entry.question
    footage = Footage(cited=[(part.start, part.end) for part in question.evidence], problem=entry.material_problem)
    if entry.material_id:
        try:
            material = services.stubs.materials.GetMaterial(GetMaterialRequest(material_id=entry.material_id)).material
            footage.has_video, footage.duration = material.has_video, material.duration
            _add_lines(footage, question, _nodes(services.stubs, entry.material_id))
        except HardbankError as error:
            footage.problem = str(error)
    if not footage.lines:
        footage.lines = [Line(part.start, part.end, part.text, True) for part in question.evidence if part.text]
    if not footage.cited and question.HasField("clip"):
        footage.cited.append((question.clip.start, question.clip.end))
    footage.cited = _joined(footage.cited)
    if footage.has_video:
        _cut_to_video(footage, question)
    return footage


def _cut_to_video(footage: Footage, question: Question) -> None:
    cited, duration = footage.cited, footage.duration
    footage.cited = [(start, min(end, duration)) for start, end in cited if start < duration]
    if cites_past(question, duration) or len(footage.cited) < len(cited):
        footage.past_the_end = cited[-1][1]


def _joined(stretches: list[tuple[float, float]]) -> list[tuple[float, float]]:
    joined: list[tuple[float, float]] = []
    for start, end in sorted(stretches):
        if joined and start <= joined[-1][1]:
            start, end = joined[-1][0], max(joined.pop()[1], end)
        joined.append((start, end))
    return joined


def _nodes(stubs: Stubs, material_id: str) -> Iterator[Node]:
    for page in pages(stubs.materials.ListNodes, ListNodesRequest(material_id=material_id)):
        yield from page.nodes


def _add_lines(footage: Footage, question: Question, nodes: Iterator[Node]) -> None:
    sources, texts = set(question.source_nodes), []
    for node in nodes:
        if node.node_id in sources and not question.evidence:
            footage.cited.append((node.start, node.end))
        if node.text and not (
            question.HasField("clip") and not _overlaps(node, question.clip.start, question.clip.end)
        ):
            texts.append(node)
    lines = [
        Line(node.start, node.end, node.text, any(_overlaps(node, *stretch) for stretch in footage.cited))
        for node in texts
    ]
    first = max(next((at for at, line in enumerate(lines) if line.cited), 0) - _LINES_EACH_WAY, 0)
    footage.lines = lines[first : first + 2 * _LINES_EACH_WAY]
    footage.is_cut = len(footage.lines) < len(lines)


def _overlaps(node: Node, start: float, end: float) -> bool:
    return node.start == start or (node.start < end and start < node.end)
