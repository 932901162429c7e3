"""Makes sets of materials: from an upload, one video at a time to bound memory, or from a set and new captions."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from copy import copy
from functools import partial

import sqlalchemy as sa

from hardbank.services.materials import store, tree
from hardbank.services.materials.store import Entry, Source
from hardbank.services.materials.video.videos import Videos
from hardbank.shared import limits
from hardbank.shared.database.engine import Database
from hardbank.shared.database.idempotency import Request
from hardbank.shared.errors import InvalidInputError, NotFoundError, PreconditionError
from hardbank.shared.hashing import digest
from hardbank.v1.materials_pb2 import (
    Cue,
    JoinCaptionsRequest,
    Material,
    Node,
    UploadMaterialsRequest,
    UploadMaterialsResponse,
)

_NODES_PER_COMMIT = 2000
_MAX_NAME_LENGTH = 1024
_MAX_PROBLEM_LENGTH = 4096


async def receive(
    database: Database, videos: Videos, messages: AsyncIterator[UploadMaterialsRequest]
) -> UploadMaterialsResponse:
    """Stores an upload. The set appears only at the end, and the trees of a broken upload stay for the next try."""
    request_id = None
    materials: list[Material] = []
    unsaved: list[Entry] = []
    async for video in _videos(messages):
        request_id = video.request_id if request_id is None else request_id
        try:
            entry = await _entry(video, videos)
        except PreconditionError as error:
            materials.append(Material(video_id=video.video_id, problem=str(error)))
            continue
        if entry:
            materials.append(entry.listed_as(video.video_id))
            unsaved.append(entry)
        if sum(len(entry.nodes) for entry in unsaved) >= _NODES_PER_COMMIT:
            await database.write(lambda db: store.add_entries(db, unsaved))
            unsaved.clear()
    if not materials:
        raise InvalidInputError("the materials hold no video and no timed text", reason="EMPTY_UPLOAD")

    materials.sort(key=lambda material: material.video_id)
    material_set_id = _set_id(materials)
    request = Request(store.requests, request_id or "", material_set_id, UploadMaterialsResponse)

    def finish(db: sa.Connection) -> UploadMaterialsResponse:
        store.add_entries(db, unsaved)
        store.SETS.add(db, {material_set_id: materials})
        response = UploadMaterialsResponse(material_set_id=material_set_id, video_count=len(materials))
        return request.once(db, lambda: response)

    return await database.write(finish)


async def _entry(video: UploadMaterialsRequest, videos: Videos) -> Entry | None:
    """None when there is neither a file nor text. Raises PreconditionError for a file that cannot be used."""
    if video.problem:
        raise PreconditionError(video.problem[:_MAX_PROBLEM_LENGTH])
    if not video.HasField("media"):
        nodes = tree.build_tree(video.video_id, video.cues)
        return _text_entry(nodes) if nodes else None
    tree.check_cues(video.video_id, video.cues)
    media = video.media
    media.name = media.name or video.video_id
    if len(media.name) > _MAX_NAME_LENGTH:
        message = f'video "{video.video_id}": the name of its file is longer than {_MAX_NAME_LENGTH} characters'
        raise InvalidInputError(message, reason="BAD_MEDIA")
    if not await asyncio.to_thread(videos.folder.holds, media.sha256):
        raise NotFoundError(f"{media.name} is not stored; send it with UploadMedia first", reason="NO_SUCH_MEDIA")
    facts = await videos.facts(media)
    cues = tree.before(video.cues, facts.seconds) if video.is_excerpt else video.cues
    return await asyncio.to_thread(
        lambda: _video_entry(Source(media, facts.seconds, cues, tree.new_lines(cues, facts.tracks())))
    )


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


async def join_captions(database: Database, messages: AsyncIterator[JoinCaptionsRequest]) -> str:
    """Returns the id of the new set."""
    members: dict[str, Material] = {}
    captions: dict[str, list[Cue]] = defaultdict(list)
    async for message in messages:
        if not members:
            listed = await database.read(partial(store.SETS.all, owner_id=message.material_set_id))
            members = {each.video_id: each for each in listed}
        if not members.get(message.video_id, Material()).has_video:
            raise InvalidInputError(f'the set has no video file for "{message.video_id}"', reason="BAD_SET")
        if message.problem:
            members[message.video_id] = Material(video_id=message.video_id, problem=message.problem)
            captions.pop(message.video_id, None)
            continue
        captions[message.video_id] += message.captions
        if len(captions[message.video_id]) > limits.MAX_CUES_PER_VIDEO:
            raise InvalidInputError(f'"{message.video_id}" has too many captions', reason="TOO_LARGE")
    if not members:
        raise InvalidInputError("the upload is empty", reason="EMPTY_UPLOAD")
    for video_id, cues in captions.items():
        members[video_id] = await _with_captions(database, members[video_id], cues)
    joined = list(members.values())
    await database.write(lambda db: store.SETS.add(db, {_set_id(joined): joined}))
    return _set_id(joined)


async def _with_captions(database: Database, material: Material, cues: Sequence[Cue]) -> Material:
    tree.check_cues(material.video_id, cues)
    source = await database.read(lambda db: store.video_source(db, material.material_id))
    added = [*source.added, *tree.new_lines([*source.cues, *source.added], [cues])]  # Speech may repeat subtitles.
    entry = await asyncio.to_thread(_video_entry, source._replace(added=added))
    await database.write(lambda db: store.add_entries(db, [entry]))
    return entry.listed_as(material.video_id)


def _text_entry(nodes: Sequence[Node]) -> Entry:
    duration = max(node.end for node in nodes)
    material = Material(material_id=tree.material_id(nodes), node_count=len(nodes), duration=duration, has_text=True)
    return Entry(material, nodes, None)


def _video_entry(source: Source) -> Entry:
    nodes = tree.build_video_tree(source.cues, source.added, source.duration)
    starts = [node.start for node in nodes if node.text]
    material = Material(
        material_id="m-" + digest(tree.material_id(nodes), source.media.sha256)[:24],
        node_count=len(nodes),
        has_video=True,
        duration=source.duration,
        has_text=bool(starts),
        text_is_late=2 * sum(start > source.duration for start in starts) > len(starts),
    )
    return Entry(material, nodes, source)


def _set_id(materials: Sequence[Material]) -> str:
    """Without `text_is_late`, which follows from the rest, so that sets from before that field keep their ids."""
    copies = [copy(material) for material in materials]
    for material in copies:
        material.ClearField("text_is_late")
    return "s-" + digest(copies)[:20]
