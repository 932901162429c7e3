"""Makes new materials and sets from stored ones, which never change."""

import asyncio
from collections.abc import Mapping, Sequence

from hardbank.services.materials import store, tree
from hardbank.services.materials.entries import set_id, video_entry
from hardbank.services.materials.video_tree import Span
from hardbank.shared.database.engine import Database
from hardbank.shared.errors import InvalidInputError
from hardbank.v1.materials_pb2 import Cue, Material


async def add_captions(
    database: Database, material_id: str, captions: Mapping[Span, str], *, video_id: str = ""
) -> Material:
    """Stores the same video with the captions joined into its tree. Blank captions are left out."""
    cues = [Cue(start=start, end=end, text=text) for (start, end), text in captions.items()]
    tree.check_cues(video_id or material_id, cues)
    source = await database.read(lambda db: store.video_source(db, material_id))
    entry = await asyncio.to_thread(video_entry, source._replace(added=[*source.added, *cues]))
    await database.write(lambda db: store.add_entries(db, [entry]))
    return entry.listed_as(video_id)


async def store_set(database: Database, materials: Sequence[Material]) -> str:
    """Takes stored materials, or ones with a problem, each with its video id. Returns the set's id."""
    video_ids = {material.video_id for material in materials} - {""}
    if not materials or len(video_ids) != len(materials):
        raise InvalidInputError("a set needs materials that each have a video_id of their own", reason="BAD_SET")
    ordered = sorted(materials, key=lambda material: material.video_id)
    material_set_id = set_id(ordered)
    await database.write(lambda db: store.add_set(db, material_set_id, ordered))
    return material_set_id
