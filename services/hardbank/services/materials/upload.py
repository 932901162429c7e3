"""Takes an upload of timed text one video at a time, so that memory does not grow with its size."""

from collections.abc import AsyncIterator

import sqlalchemy as sa

from hardbank.services.materials import store
from hardbank.services.materials.tree import build_tree, material_id
from hardbank.shared import limits
from hardbank.shared.database.engine import Database
from hardbank.shared.database.idempotency import Request
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.hashing import digest
from hardbank.v1.materials_pb2 import Material, Node, UploadMaterialsRequest, UploadMaterialsResponse

_NODES_PER_COMMIT = 2000


async def receive(database: Database, messages: AsyncIterator[UploadMaterialsRequest]) -> UploadMaterialsResponse:
    """The set appears only once all is stored. Trees of a broken upload stay, unnamed, for the next try."""
    request_id = None
    materials: list[Material] = []
    trees: dict[str, list[Node]] = {}
    async for video in _videos(messages):
        request_id = video.request_id if request_id is None else request_id
        if nodes := build_tree(video.video_id, video.cues):
            materials.append(Material(material_id=material_id(nodes), video_id=video.video_id, node_count=len(nodes)))
            trees[materials[-1].material_id] = nodes
        if sum(map(len, trees.values())) >= _NODES_PER_COMMIT:
            await database.write(lambda db: store.add_trees(db, trees))
            trees.clear()
    if not materials:
        raise InvalidInputError("the materials hold no timed text", reason="EMPTY_UPLOAD")

    materials.sort(key=lambda material: material.video_id)
    set_id = "s-" + digest(materials)[:20]
    request = Request(request_id or "", set_id, UploadMaterialsResponse)

    def finish(db: sa.Connection) -> UploadMaterialsResponse:
        store.add_trees(db, trees)
        store.add_set(db, set_id, materials)
        response = UploadMaterialsResponse(material_set_id=set_id, video_count=len(materials))
        return request.once(db, store.requests, lambda: response)

    return await database.write(finish)


async def _videos(messages: AsyncIterator[UploadMaterialsRequest]) -> AsyncIterator[UploadMaterialsRequest]:
    """Joins the messages of each video."""
    video = None
    seen: set[str] = set()
    size = 0
    async for message in messages:
        if video is not None and message.video_id == video.video_id:
            video.cues.extend(message.cues)
        else:
            if video is not None:
                yield video
            video, size = message, 0
            _check_id(video.video_id, seen)
        size += message.ByteSize()
        if len(video.cues) > limits.MAX_CUES_PER_VIDEO or size > limits.MAX_FILE_BYTES:
            raise InvalidInputError(
                f'video "{video.video_id}" has more than {limits.MAX_CUES_PER_VIDEO:,} cues '
                f"or {limits.MAX_FILE_BYTES >> 20} MiB of them",
                reason="TOO_LARGE",
            )
    if video is not None:
        yield video


def _check_id(video_id: str, seen: set[str]) -> None:
    if not 0 < len(video_id) <= limits.MAX_ID_LENGTH:
        raise InvalidInputError(f"cues need a video_id of 1 to {limits.MAX_ID_LENGTH} characters", reason="BAD_CUE")
    if video_id in seen:
        raise InvalidInputError(f'the messages of video "{video_id}" must follow one another', reason="BAD_CUE")
    seen.add(video_id)
