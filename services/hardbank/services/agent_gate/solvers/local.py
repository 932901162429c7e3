"""The `local` solver and checker, which call no language model."""

import math
import re
from array import array
from collections.abc import Sequence
from typing import Self

from hardbank.services.agent_gate.solvers.base import Job, Solver, answered, no_answer, refuse_images, require_material
from hardbank.shared.domain.axes import BEFORE_AFTER, FIRST_LAST, axis_words
from hardbank.shared.domain.questions import LETTERS, comparable
from hardbank.shared.domain.word_overlap import overlaps_with, spaced
from hardbank.shared.hashing import digest
from hardbank.shared.rpc.peers import Peers
from hardbank.v1.materials_pb2 import EmbedTextsRequest, Hit, SearchRequest
from hardbank.v1.mirror_gen_pb2 import DescribeWriterRequest, FindKeyRequest
from hardbank.v1.model_pb2 import ModelInfo
from hardbank.v1.question_pb2 import Axis, Clip, Question
from hardbank.v1.solver_pb2 import AnswerRequest
from hardbank.v1.verdict_pb2 import Attempt

_VERSION = 2  # Raise it with any change that can change an answer.
_LEAN = 0.1  # In cosine, from one end of the timeline to the other.
_HITS = 3
_SENTENCE = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n")
_TEXTS_PER_CALL = 64


class LocalSolver(Solver):
    """Picks the option closest to some part of the material, by its embedding's cosine plus its word overlap.

    A question that says "after" or "last" leans it towards later parts, and "before" or "first" towards earlier ones.
    A passage's sentences are parts of the material. With no material, it picks the option closest to the question.
    """

    takes_passage = True

    def __init__(self, peers: Peers, model: str, settings: object) -> None:
        self._materials = peers.materials
        *earlier, current = (digest("local", version, model, settings) for version in range(1, _VERSION + 1))
        self.info = ModelInfo(name=f"local ({model})", fingerprint=current, needs_materials=True, reusable=True)
        self.info.earlier_fingerprints.extend(earlier)

    @classmethod
    async def open(cls, peers: Peers, settings: object) -> Self:
        return cls(peers, (await peers.materials.EmbedTexts(EmbedTextsRequest())).model, settings)

    async def answer(self, request: AnswerRequest, job: Job) -> Attempt:
        require_material(request, job)
        refuse_images(job, "the local solver cannot see images. Make a vision model the solver")
        scores = await self._by_material(request) if request.video_id else []
        if sentences := [part for part in _SENTENCE.split(request.passage) if part.strip()]:
            read = await self._by_texts(sentences, request.options)
            scores = list(map(max, scores, read)) or read
        elif not request.video_id:
            scores = await self._by_texts([request.question], request.options)
        if not scores:
            return no_answer("the clip holds no timed text", final=True)
        best = [index for index, score in enumerate(scores) if score == max(scores)]
        if len({comparable(request.options[index]) for index in best}) > 1:
            return no_answer("several options fit equally well", final=True)
        return answered(best[0], ", ".join(f"{LETTERS[index]} {score:.3f}" for index, score in enumerate(scores)))

    async def _by_material(self, request: AnswerRequest) -> list[float]:
        clip = request.clip if request.HasField("clip") else None
        search = SearchRequest(material_id=request.material_id, queries=request.options, limit=_HITS, clip=clip)
        found = await self._materials.Search(search)
        lean = _lean(request.question)
        return [
            max(hit.score + hit.word_overlap + lean * _lateness(hit, found.searched) for hit in result.hits)
            for result in found.results
            if result.hits
        ]

    async def _by_texts(self, texts: Sequence[str], options: Sequence[str]) -> list[float]:
        vectors: list[Sequence[float]] = []
        both = [*texts, *options]
        for at in range(0, len(both), _TEXTS_PER_CALL):
            embedded = await self._materials.EmbedTexts(EmbedTextsRequest(texts=both[at : at + _TEXTS_PER_CALL]))
            vectors += (array("f", vector) for vector in embedded.vectors)
        wordings = list(map(spaced, texts))
        shares = (overlaps_with(spaced(option), wordings) for option in options)
        return [
            max(_dot(text, option) + share for text, share in zip(vectors[: len(texts)], own, strict=True))
            for option, own in zip(vectors[len(texts) :], shares, strict=True)
        ]


def _lean(question: str) -> float:
    for name in (BEFORE_AFTER, FIRST_LAST):
        if words := axis_words(question, Axis(name=name)):
            return -_LEAN if words[0].early else _LEAN
    return 0


def _lateness(hit: Hit, whole: Clip) -> float:
    """A place on the timeline, from 0 at the start to 1 at the end."""
    return (hit.node.start - whole.start) / (whole.end - whole.start or 1)


def _dot(one: Sequence[float], other: Sequence[float]) -> float:
    return math.fsum(a * b for a, b in zip(one, other, strict=True))


class LocalChecker(Solver):
    """Places the events on the timeline, and reasons over their order."""

    takes_passage = True

    def __init__(self, peers: Peers, rules: ModelInfo) -> None:
        self._mirror_gen = peers.mirror_gen
        current, *earlier = (digest("local checker", each) for each in (rules.fingerprint, *rules.earlier_fingerprints))
        self.info = ModelInfo(
            name="local", fingerprint=current, earlier_fingerprints=earlier, needs_materials=True, reusable=True
        )

    @classmethod
    async def open(cls, peers: Peers) -> Self:
        return cls(peers, (await peers.mirror_gen.DescribeWriter(DescribeWriterRequest())).writer)

    async def answer(self, request: AnswerRequest, job: Job) -> Attempt:
        require_material(request, job)
        if request.images:
            return no_answer("it cannot tell, since it cannot see the question's images", final=True)
        if not request.video_id:
            return no_answer("it cannot tell, since the question has no video", final=True)
        clip = request.clip if request.HasField("clip") else None
        unkeyed = Question(question=request.question, options=request.options, clip=clip)
        found = await self._mirror_gen.FindKey(FindKeyRequest(question=unkeyed, material_id=request.material_id))
        if found.HasField("choice"):
            return answered(found.choice, "; ".join(f"{part.start:g} s: {part.text}" for part in found.evidence))
        return no_answer(f"it cannot tell, since {found.reason}", final=True)
