"""Materials' RPCs."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from hardbank.services.materials import store, upload
from hardbank.shared import names
from hardbank.shared.database.engine import Database, open_database
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.rpc.paging import Page
from hardbank.shared.rpc.server import Context
from hardbank.shared.telemetry.audit import Audit
from hardbank.shared.wiring import Host
from hardbank.v1 import materials_pb2 as pb
from hardbank.v1 import materials_pb2_grpc as rpc
from hardbank.v1.decision_pb2 import DECISION_KIND_RETRIEVE

if TYPE_CHECKING:
    from hardbank.services.materials.search import Searcher

_MAX_QUERIES = 64
_MAX_HITS = 50
_DEFAULT_HITS = 5
_MAX_TEXTS = 1000


@asynccontextmanager
async def serve(host: Host) -> AsyncIterator[None]:
    async with open_database(host.home, "materials", Path(__file__).parent / "migrations") as database:
        materials = Materials(database, host.audit(names.MATERIALS), host.config.embedding_model)
        rpc.add_MaterialsServiceServicer_to_server(materials, host.server)
        try:
            yield
        finally:
            materials.close()


class Materials(rpc.MaterialsServiceServicer):
    def __init__(self, database: Database, audit: Audit, model_folder: Path | None) -> None:
        self._db = database
        self._audit = audit
        self._model_folder = model_folder
        self._searcher: Searcher | None = None
        self._loading = asyncio.Lock()

    async def UploadMaterials(
        self, request_iterator: AsyncIterator[pb.UploadMaterialsRequest], context: Context
    ) -> pb.UploadMaterialsResponse:
        return await upload.receive(self._db, request_iterator)

    async def ListMaterials(self, request: pb.ListMaterialsRequest, context: Context) -> pb.ListMaterialsResponse:
        found, token = await self._db.read(lambda db: store.list_materials(db, request.material_set_id, Page(request)))
        return pb.ListMaterialsResponse(materials=found, next_page_token=token)

    async def ListNodes(self, request: pb.ListNodesRequest, context: Context) -> pb.ListNodesResponse:
        found, token = await self._db.read(lambda db: store.list_nodes(db, request.material_id, Page(request)))
        return pb.ListNodesResponse(nodes=found, next_page_token=token)

    async def Search(self, request: pb.SearchRequest, context: Context) -> pb.SearchResponse:
        if not 1 <= len(request.queries) <= _MAX_QUERIES or not 0 <= request.limit <= _MAX_HITS:
            raise InvalidInputError(f"a search takes 1 to {_MAX_QUERIES} queries, and a limit of up to {_MAX_HITS}")
        queries, clip = list(request.queries), request.clip if request.HasField("clip") else None
        given = {"material_id": request.material_id, "queries": queries}
        with self._audit.decision("search", DECISION_KIND_RETRIEVE, **given) as note:
            searcher = await self._loaded()
            found = await searcher.search(request.material_id, queries, request.limit or _DEFAULT_HITS, clip)
            best = [result.hits[0] for result in found.results if result.hits]
            note.say(
                f"Searched the material from {found.searched.start:g} s to {found.searched.end:g} s."
                if best
                else "Searched the clip, which holds no timed text.",
                best=[{"node_id": hit.node.node_id, "score": round(hit.score, 3)} for hit in best],
            )
        return found

    async def EmbedTexts(self, request: pb.EmbedTextsRequest, context: Context) -> pb.EmbedTextsResponse:
        if len(request.texts) > _MAX_TEXTS:
            raise InvalidInputError(f"one call can embed {_MAX_TEXTS} texts", reason="TOO_LARGE")
        searcher = await self._loaded()
        return pb.EmbedTextsResponse(vectors=await searcher.embed_as_bytes(request.texts), model=searcher.model)

    def close(self) -> None:
        if self._searcher:
            self._searcher.close()

    async def _loaded(self) -> "Searcher":
        """A run that never searches loads neither the model nor its libraries."""
        async with self._loading:
            if self._searcher is None:
                from hardbank.services.materials.encoder import Encoder
                from hardbank.services.materials.search import Searcher

                self._searcher = Searcher(self._db, await asyncio.to_thread(Encoder.load, self._model_folder))
        return self._searcher
