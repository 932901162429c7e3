"""The `local` writer, and the way that its rules, or any others, get embeddings from Materials."""

import asyncio
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any, TypeVar

from hardbank.services.mirror_gen.critique import CRITIQUE_VERSION, Draft, by_rules, judged
from hardbank.services.mirror_gen.writers import WriteContext, Writer
from hardbank.shared.config.profiles import LOCAL
from hardbank.shared.hashing import digest
from hardbank.shared.models.footage import Footage, MaterialCache
from hardbank.v1.materials_pb2 import EmbedTextsRequest
from hardbank.v1.mirror_gen_pb2 import WriteMirrorRequest, WriteQuestionsRequest
from hardbank.v1.model_pb2 import ModelInfo, Preflight
from hardbank.v1.question_pb2 import Question
from hardbank.v1.verdict_pb2 import Critique, MirrorDraft, QuestionDrafts

T = TypeVar("T")
_TEXTS_PER_CALL = 500


def rule_versions() -> list[tuple[str, int]]:
    """Each pair of versions that the local rules and the critique can have had. The last is today's."""
    from hardbank.services.mirror_gen import local

    return list(product(map(str, range(1, int(local.VERSION) + 1)), range(1, CRITIQUE_VERSION + 1)))


class LocalWriter(Writer):
    """The rule-based writer. Its rules load on first use, and always write the same, so no draft is tried again."""

    name = LOCAL

    def __init__(self, material_cache: MaterialCache) -> None:
        self._material_cache = material_cache

    async def describe(self, preflight: Preflight | None = None) -> ModelInfo:
        # Asked each time, since Materials can be restarted with another model.
        model = (await self._material_cache.peers.materials.EmbedTexts(EmbedTextsRequest())).model
        *earlier, current = (digest(LOCAL, *version, model) for version in rule_versions())
        return ModelInfo(
            name=LOCAL, fingerprint=current, earlier_fingerprints=earlier, needs_materials=True, reusable=True
        )

    async def write_mirror(self, request: WriteMirrorRequest, write_context: WriteContext) -> MirrorDraft:
        from hardbank.services.mirror_gen import local

        if request.question.images:
            return MirrorDraft(decline_reason="it cannot see the question's images")
        if request.question.passage and not request.material_id:
            return MirrorDraft(decline_reason="it reasons over timed text, and not over a passage")
        footage = await self._material_cache.open(request.material_id)
        found = await with_embeddings(footage, local.write_mirror, request.question, request.axis, footage.nodes)
        if found.HasField("mirror"):
            mirror = found.mirror
            worded = Question(
                question=mirror.question, options=mirror.options, answer=mirror.answer, evidence=found.evidence
            )
            found.critique.CopyFrom(
                _checked(Draft(worded, footage.nodes, request.axis, request.question), write_context)
            )
        return found

    async def write_questions(self, request: WriteQuestionsRequest, write_context: WriteContext) -> QuestionDrafts:
        from hardbank.services.mirror_gen import local

        if request.passage:
            return QuestionDrafts(decline_reason="it reasons over timed text, and not over a passage")
        footage = await self._material_cache.open(request.material_id)
        given = (request.video_id, footage.nodes, request.earlier, len(request.briefs), request.option_count)
        drafts = await with_embeddings(footage, local.write_questions, *given)
        drafts.critiques.extend(
            _checked(Draft(question, footage.nodes), write_context) for question in drafts.questions
        )
        return drafts


def _checked(draft: Draft, write_context: WriteContext) -> Critique:
    critique = judged(by_rules(draft), tries=1)
    write_context.note_critique(draft, critique, revised=False)
    return critique


async def with_embeddings(footage: Footage, rule: Callable[..., T], *given: object) -> T:
    """Runs `rule(*given, embed)` in a thread, from which `embed` reaches back into the loop."""
    import numpy as np

    loop = asyncio.get_running_loop()

    async def fetch(texts: Sequence[str]) -> list[bytes]:
        vectors: list[bytes] = []
        for start in range(0, len(texts), _TEXTS_PER_CALL):
            request = EmbedTextsRequest(texts=texts[start : start + _TEXTS_PER_CALL])
            vectors += (await footage.peers.materials.EmbedTexts(request)).vectors
        return vectors

    def embed(texts: Sequence[str]) -> Any:
        vectors = asyncio.run_coroutine_threadsafe(fetch(texts), loop).result()
        return np.array([np.frombuffer(vector, "<f4") for vector in vectors], dtype=np.float32)

    return await asyncio.to_thread(rule, *given, embed)
