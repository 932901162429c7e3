"""Materials' RPCs."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import closing, suppress
from typing import TYPE_CHECKING

from hardbank.services.materials import store, upload
from hardbank.services.materials.captioning import Captioner
from hardbank.services.materials.transcribing import Transcriber
from hardbank.services.materials.video.sampling import check_request
from hardbank.services.materials.video.videos import Videos
from hardbank.shared import limits, names
from hardbank.shared.database.engine import Database
from hardbank.shared.domain.questions import is_stretch
from hardbank.shared.errors import InvalidInputError, PreconditionError
from hardbank.shared.models.metered import Models
from hardbank.shared.rpc.paging import Page, require_batch
from hardbank.shared.rpc.server import Context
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
_MAX_HASHES = 1000
_MAX_PART_SECONDS = 600
_MAX_READ_BYTES = 2 * 1024 * 1024


async def add_to(host: Host) -> None:
    database = await host.database(names.MATERIALS, store.STORE.open(host.storage))
    rpc.add_MaterialsServiceServicer_to_server(Materials(host, database), host.server)


class Materials(rpc.MaterialsServiceServicer):
    def __init__(self, host: Host, database: Database) -> None:
        models = Models(host, names.MATERIALS)
        self._db = database
        self._resources = host.resources
        self._audit = models.audit
        self._slots = models.slots
        self._videos = host.resources.enter_context(closing(Videos(database, host.config)))
        self._videos.folder.sweep()
        self._captioner = Captioner(models, self._videos)
        self._transcriber = Transcriber(models, self._videos)
        self._embedding_model = host.config.embedding_model
        self._searcher: Searcher | None = None
        self._loading = asyncio.Lock()

    async def FindMedia(self, request: pb.FindMediaRequest, context: Context) -> pb.FindMediaResponse:
        if len(request.sha256s) > _MAX_HASHES:
            raise InvalidInputError(f"one call can look for {_MAX_HASHES} files", reason="TOO_LARGE")
        stored = await asyncio.to_thread(lambda: list(filter(self._videos.folder.holds, request.sha256s)))
        return pb.FindMediaResponse(sha256s=stored)

    async def UploadMedia(
        self, request_iterator: AsyncIterator[pb.UploadMediaRequest], context: Context
    ) -> pb.UploadMediaResponse:
        sha256 = await self._videos.folder.receive(aiter(request_iterator))
        # Read now, or one UploadMaterials would have to read every file within its deadline. That call tells of faults.
        with suppress(PreconditionError):
            await self._videos.facts(pb.Media(sha256=sha256))
        return pb.UploadMediaResponse()

    async def UploadMaterials(
        self, request_iterator: AsyncIterator[pb.UploadMaterialsRequest], context: Context
    ) -> pb.UploadMaterialsResponse:
        return await upload.receive(self._db, self._videos, request_iterator)

    async def ListMaterials(self, request: pb.ListMaterialsRequest, context: Context) -> pb.ListMaterialsResponse:
        found, token = await self._db.read(lambda db: store.SETS.page(db, request.material_set_id, Page(request)))
        return pb.ListMaterialsResponse(materials=found, next_page_token=token)

    async def GetMaterial(self, request: pb.GetMaterialRequest, context: Context) -> pb.GetMaterialResponse:
        return pb.GetMaterialResponse(
            material=await self._db.read(lambda db: store.get_material(db, request.material_id))
        )

    async def ListNodes(self, request: pb.ListNodesRequest, context: Context) -> pb.ListNodesResponse:
        found, token = await self._db.read(lambda db: store.NODES.page(db, request.material_id, Page(request)))
        return pb.ListNodesResponse(nodes=found, next_page_token=token)

    async def Search(self, request: pb.SearchRequest, context: Context) -> pb.SearchResponse:
        if not 1 <= len(request.queries) <= _MAX_QUERIES or not 0 <= request.limit <= _MAX_HITS:
            raise InvalidInputError(f"a search takes 1 to {_MAX_QUERIES} queries, and a limit of up to {_MAX_HITS}")
        if not is_stretch(request.clip.start, request.clip.end):
            raise InvalidInputError(
                f"the clip from {request.clip.start:g} s to {request.clip.end:g} s is no stretch of time"
            )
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

    async def GetFrames(self, request: pb.GetFramesRequest, context: Context) -> pb.GetFramesResponse:
        check_request(request)
        given: dict[str, object] = {"count": request.count} if request.count else {"times": list(request.times)}
        if request.HasField("clip"):
            given["clip"] = [request.clip.start, request.clip.end]
        with self._audit.decision("frames", DECISION_KIND_RETRIEVE, material_id=request.material_id, **given) as note:
            media = await self._media(request.material_id)
            frames = await self._videos.frames(media, request)
            times = [frame.time for frame in frames]
            note.say(f"Took {len(times)} frame(s) from {min(times):g} s to {max(times):g} s of the video.", times=times)
        return pb.GetFramesResponse(frames=frames)

    async def ReadMedia(self, request: pb.ReadMediaRequest, context: Context) -> pb.ReadMediaResponse:
        if min(request.offset, request.length) < 0:
            raise InvalidInputError("offset and length cannot be negative", reason="BAD_RANGE")
        length = min(request.length or _MAX_READ_BYTES, _MAX_READ_BYTES)
        return await self._videos.read(await self._media(request.material_id), request.offset, length)

    async def GetClip(self, request: pb.GetClipRequest, context: Context) -> pb.GetClipResponse:
        start, end = request.clip.start, request.clip.end
        if not (is_stretch(start, end) and 0 < round(end - start, 3) <= limits.MAX_CLIP_SECONDS):
            message = f"a clip must last more than no time, and at most {limits.MAX_CLIP_SECONDS} s"
            raise InvalidInputError(message, reason="BAD_RANGE")
        return pb.GetClipResponse(webm=await self._videos.clip(await self._media(request.material_id), request.clip))

    async def ExportVideo(
        self, request: pb.ExportVideoRequest, context: Context
    ) -> AsyncIterator[pb.ExportVideoResponse]:
        if request.max_bytes <= 0:
            raise InvalidInputError("max_bytes must be above 0")
        async for chunk in self._videos.export(await self._media(request.material_id), request.max_bytes):
            yield chunk

    async def EmbedTexts(self, request: pb.EmbedTextsRequest, context: Context) -> pb.EmbedTextsResponse:
        if len(request.texts) > _MAX_TEXTS:
            raise InvalidInputError(f"one call can embed {_MAX_TEXTS} texts", reason="TOO_LARGE")
        only_another = request.unless_default and not request.texts
        if only_another and (self._embedding_model is None or (await self._loaded()).model_is_default):
            return pb.EmbedTextsResponse()
        searcher = await self._loaded()
        return pb.EmbedTextsResponse(vectors=await searcher.embed_as_bytes(request.texts), model=searcher.model)

    async def DescribeCaptioner(
        self, request: pb.DescribeCaptionerRequest, context: Context
    ) -> pb.DescribeCaptionerResponse:
        return await self._captioner.describe(request)

    async def WriteCaption(self, request: pb.WriteCaptionRequest, context: Context) -> pb.WriteCaptionResponse:
        if not (request.campaign_id and request.HasField("clip") and is_stretch(request.clip.start, request.clip.end)):
            raise InvalidInputError("a caption needs a campaign_id and a clip")
        async with self._slots(request.campaign_id, request.limits):
            text = await self._captioner.caption(request, await self._media(request.material_id))
        return pb.WriteCaptionResponse(text=text)

    async def SubmitCaptions(self, request: pb.SubmitCaptionsRequest, context: Context) -> pb.SubmitCaptionsResponse:
        require_batch(request.captions, limits.MAX_BATCH_CALLS)
        campaigns = {each.campaign_id for each in request.captions}
        if (
            len(campaigns) != 1
            or "" in campaigns
            or not all(is_stretch(c.clip.start, c.clip.end) for c in request.captions)
        ):
            raise InvalidInputError("captions need one campaign_id, and each a clip")
        return await self._captioner.submit(request.captions, self._media)

    async def JoinCaptions(
        self, request_iterator: AsyncIterator[pb.JoinCaptionsRequest], context: Context
    ) -> pb.JoinCaptionsResponse:
        return pb.JoinCaptionsResponse(material_set_id=await upload.join_captions(self._db, request_iterator))

    async def DescribeTranscriber(
        self, request: pb.DescribeTranscriberRequest, context: Context
    ) -> pb.DescribeTranscriberResponse:
        return pb.DescribeTranscriberResponse(transcriber=await self._transcriber.describe(request))

    async def DescribeSound(self, request: pb.DescribeSoundRequest, context: Context) -> pb.DescribeSoundResponse:
        media = await self._media(request.material_id)
        if request.HasField("transcriber"):
            return await self._transcriber.plan(request.transcriber, media)
        return pb.DescribeSoundResponse(has_sound=await self._videos.has_sound(media))

    async def TranscribePart(self, request: pb.TranscribePartRequest, context: Context) -> pb.TranscribePartResponse:
        start, end = request.part.start, request.part.end
        if not (request.campaign_id and is_stretch(start, end) and 0 < round(end - start, 3) <= _MAX_PART_SECONDS):
            raise InvalidInputError(f"a transcript needs a campaign_id and a part of at most {_MAX_PART_SECONDS} s")
        async with self._slots(request.campaign_id, request.limits):
            return await self._transcriber.transcribe(request, await self._media(request.material_id))

    async def _media(self, material_id: str) -> pb.Media:
        return await self._db.read(lambda db: store.get_media(db, material_id))

    async def _loaded(self) -> "Searcher":
        """A run that never searches loads neither the model nor its libraries."""
        async with self._loading:
            if self._searcher is None:
                from hardbank.services.materials.encoder import Encoder
                from hardbank.services.materials.search import Searcher

                self._searcher = Searcher(self._db, await asyncio.to_thread(Encoder.load, self._embedding_model))
                self._resources.callback(self._searcher.close)
        return self._searcher
