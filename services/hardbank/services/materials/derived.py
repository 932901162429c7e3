"""Makes new materials and sets from stored ones, which never change."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence

from hardbank.services.materials import store, tree
from hardbank.services.materials.entries import set_id, video_entry
from hardbank.shared import limits
from hardbank.shared.database.engine import Database
from hardbank.shared.errors import InvalidInputError
from hardbank.v1.materials_pb2 import Cue, JoinCaptionsRequest, Material


async def join_captions(database: Database, messages: AsyncIterator[JoinCaptionsRequest]) -> str:
    """Returns the id of the new set."""
    members: dict[str, Material] = {}
    captions: dict[str, list[Cue]] = defaultdict(list)
    async for message in messages:
        members = members or await _members(database, message.material_set_id)
        if not members.get(message.video_id, Material()).has_video:
            raise InvalidInputError(f'the set has no video file for "{message.video_id}"', reason="BAD_SET")
        captions[message.video_id] += message.captions
        if len(captions[message.video_id]) > limits.MAX_CUES_PER_VIDEO:
            raise InvalidInputError(f'"{message.video_id}" has too many captions', reason="TOO_LARGE")
    if not members:
        raise InvalidInputError("the upload is empty", reason="EMPTY_UPLOAD")
    for video_id, cues in captions.items():
        members[video_id] = await _with_captions(database, members[video_id], cues)
    joined = list(members.values())
    await database.write(lambda db: store.add_set(db, set_id(joined), joined))
    return set_id(joined)


async def _members(database: Database, material_set_id: str) -> dict[str, Material]:
    return {each.video_id: each for each in await database.read(lambda db: store.all_materials(db, material_set_id))}


async def _with_captions(database: Database, material: Material, cues: Sequence[Cue]) -> Material:
    tree.check_cues(material.video_id, cues)
    source = await database.read(lambda db: store.video_source(db, material.material_id))
    entry = await asyncio.to_thread(video_entry, source._replace(added=[*source.added, *cues]))
    await database.write(lambda db: store.add_entries(db, [entry]))
    return entry.listed_as(material.video_id)
