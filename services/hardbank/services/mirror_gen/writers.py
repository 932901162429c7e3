"""Opens the writer that a spec names."""

import asyncio
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from hardbank.shared.errors import InvalidInputError
from hardbank.shared.hashing import digest
from hardbank.shared.memo import Memo
from hardbank.shared.model_specs import LOCAL, Profiles
from hardbank.shared.rpc.paging import MAX_PAGE_SIZE, pages
from hardbank.v1.materials_pb2 import EmbedTextsRequest, ListNodesRequest, Node
from hardbank.v1.mirror_gen_pb2 import WriteMirrorRequest, WriteQuestionsRequest
from hardbank.v1.model_pb2 import ModelInfo, ModelSpec
from hardbank.v1.verdict_pb2 import MirrorDraft, QuestionDrafts

if TYPE_CHECKING:
    from hardbank.v1.materials_pb2_grpc import MaterialsServiceAsyncStub

T = TypeVar("T")


class Writer(Protocol):
    name: str

    async def describe(self) -> ModelInfo: ...

    async def write_mirror(self, request: WriteMirrorRequest) -> MirrorDraft: ...

    async def write_questions(self, request: WriteQuestionsRequest) -> QuestionDrafts: ...


class Writers:
    def __init__(self, profiles: Profiles, materials: "MaterialsServiceAsyncStub") -> None:
        self._profiles = profiles
        self._local = LocalWriter(materials)

    def open(self, model: ModelSpec) -> Writer:
        spec = self._profiles.resolve(model, "writer").spec
        if spec != LOCAL:
            raise InvalidInputError(
                f'"{spec.partition(":")[0]}:" is no kind of writer. Use local', reason="UNKNOWN_MODEL"
            )
        return self._local


class LocalWriter:
    """Feeds the rules of the `local` writer from Materials."""

    name = LOCAL

    def __init__(self, materials: "MaterialsServiceAsyncStub") -> None:
        self._materials = materials
        self._trees = Memo(self._tree, size=64)
        self._info: ModelInfo | None = None

    async def describe(self) -> ModelInfo:
        from hardbank.services.mirror_gen import local

        if self._info is None:
            model = (await self._materials.EmbedTexts(EmbedTextsRequest())).model
            fingerprint = digest(LOCAL, local.VERSION, model)
            self._info = ModelInfo(name=LOCAL, fingerprint=fingerprint, needs_materials=True, reusable=True)
        return self._info

    async def write_mirror(self, request: WriteMirrorRequest) -> MirrorDraft:
        from hardbank.services.mirror_gen import local

        nodes = await self._trees.get(request.material_id)
        return await self._run(local.write_mirror, request.question, request.axis, nodes)

    async def write_questions(self, request: WriteQuestionsRequest) -> QuestionDrafts:
        from hardbank.services.mirror_gen import local

        nodes = await self._trees.get(request.material_id)
        given = (request.video_id, nodes, request.earlier, request.count, request.option_count)
        return await self._run(local.write_questions, *given)

    async def _run(self, rule: Callable[..., T], *given: object) -> T:
        """The rules are synchronous, so they run in a thread and reach back into the loop for embeddings."""
        import numpy as np

        loop = asyncio.get_running_loop()

        def embed(texts: Sequence[str]) -> Any:
            vectors = asyncio.run_coroutine_threadsafe(self._embed(texts), loop).result()
            return np.array([np.frombuffer(vector, "<f4") for vector in vectors], dtype=np.float32)

        return await asyncio.to_thread(rule, *given, embed)

    async def _embed(self, texts: Sequence[str]) -> list[bytes]:
        vectors: list[bytes] = []
        for start in range(0, len(texts), MAX_PAGE_SIZE):
            request = EmbedTextsRequest(texts=texts[start : start + MAX_PAGE_SIZE])
            vectors += (await self._materials.EmbedTexts(request)).vectors
        return vectors

    async def _tree(self, material_id: str) -> list[Node]:
        listing = pages(self._materials.ListNodes, ListNodesRequest(material_id=material_id))
        return [node async for page in listing for node in page.nodes]
