"""Finds and prunes unused materials and old frames, and finds materials in use that are missing or damaged."""

import asyncio
import hashlib
import os
import shutil
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sa

from hardbank.services.materials import store
from hardbank.services.materials.maintenance import embeddings
from hardbank.services.materials.media import MediaFolder
from hardbank.shared import names
from hardbank.shared.config.settings import HardbankSection
from hardbank.shared.database.storage import Storage
from hardbank.shared.errors import HardbankError, PreconditionError
from hardbank.shared.maintenance import results
from hardbank.v1.maintenance_pb2 import MaintainRequest
from hardbank.v1.materials_pb2 import Material, Media
from hardbank.v1.ops_pb2 import OperationResult

_UPLOAD_AGAIN = "Upload the materials again, or restore a backup."


class _Holdings(NamedTuple):
    """What Materials holds, and what of that is in use."""

    sets: dict[str, set[str]]  # The ids of each set's materials.
    trees: dict[str, Media | None]  # Each material's video file.

    def trees_used_by(self, set_ids: Iterable[str], material_ids: Iterable[str]) -> set[str]:
        return set(material_ids).union(*(self.sets.get(set_id, ()) for set_id in set_ids))

    def videos_of(self, material_ids: Iterable[str]) -> dict[str, str]:
        """Their names, by their hashes."""
        return {media.sha256: media.name for each in material_ids if (media := self.trees.get(each))}


class _Orphans(NamedTuple):
    sets: list[str]
    trees: list[str]
    videos: dict[str, int]  # Their sizes, by their hashes.


async def check(request: MaintainRequest, config: HardbankSection, result: OperationResult) -> None:
    folder = MediaFolder(config)
    async with store.STORE.open(Storage.of(config)) as database:
        held = await database.read(_holdings)
        try:
            stale = await embeddings.count_stale(database, config)
        except PreconditionError as error:
            results.note(result, "embeddings_unchecked", f"The embeddings were not checked: {error}")
        else:
            results.count(result, stale_embeddings=stale)
            if stale:
                results.note(result, "stale_embeddings", f"reindex would delete {names.counted(stale, 'embedding')}.")
    _report(await asyncio.to_thread(_orphans, held, request, folder, time.time()), held, result)
    used = held.trees_used_by(request.material_set_ids, request.material_ids)
    results.count(result, missing_materials=0, missing_videos=0)
    for lost in sorted({*request.material_set_ids} - held.sets.keys()) + sorted(used - held.trees.keys()):
        _found(result, "missing_material", f"{lost} is in use, and is not stored. {_UPLOAD_AGAIN}")
    await _check_videos(held.videos_of(used), folder, result, read=request.options.read_videos)


async def prune(request: MaintainRequest, config: HardbankSection, result: OperationResult) -> None:
    """Rows go before files, so that an interruption leaves only orphans."""
    folder, before = MediaFolder(config), _cutoff(request)
    async with store.STORE.open(Storage.of(config)) as database:
        held = await database.read(_holdings)
        orphans = await asyncio.to_thread(_orphans, held, request, folder, before)
        _report(orphans, held, result)
        if request.options.dry_run:
            return
        await database.write(partial(_delete_rows, orphans))
    for sha256 in orphans.videos:
        await asyncio.to_thread(_delete_video, folder.path(sha256), config.home / "frames" / sha256[:2] / sha256)
    await asyncio.to_thread(folder.sweep)


async def prune_frames(request: MaintainRequest, config: HardbankSection, result: OperationResult) -> None:
    before = _cutoff(request)
    for folder in sorted((config.home / "frames").glob("*")):  # One at a time, so that a time-out takes hold.
        frames, size = await asyncio.to_thread(_delete_frames, folder, before, dry_run=request.options.dry_run)
        results.count(result, frames=frames, bytes=size)


def _holdings(connection: sa.Connection) -> _Holdings:
    sets: dict[str, set[str]] = defaultdict(set)
    for set_id, body in connection.execute(
        sa.select(store.material_sets.c.material_set_id, store.material_sets.c.body)
    ):
        sets[set_id].update(filter(None, [Material.FromString(body).material_id]))
    return _Holdings(dict(sets), store.all_media(connection))


def _cutoff(request: MaintainRequest) -> float:
    return time.time() - request.options.older_than.ToNanoseconds() / 1e9


def _orphans(held: _Holdings, request: MaintainRequest, folder: MediaFolder, before: float) -> _Orphans:
    used = held.trees_used_by(request.material_set_ids, request.material_ids)
    needed = held.videos_of(used)
    files = {sha256: folder.path(sha256).stat() for sha256 in folder.stored() if sha256 not in needed}
    return _Orphans(
        sorted(held.sets.keys() - request.material_set_ids),
        sorted(held.trees.keys() - used),
        {sha256: found.st_size for sha256, found in files.items() if found.st_mtime < before},
    )


def _report(orphans: _Orphans, held: _Holdings, result: OperationResult) -> None:
    results.count(result, orphaned_sets=0, orphaned_videos=0, orphaned_materials=len(orphans.trees))
    results.count(result, orphaned_bytes=sum(orphans.videos.values()))
    for set_id in orphans.sets:
        size = names.counted(len(held.sets[set_id]), "material")
        _found(result, "orphaned_set", f"No campaign or schedule uses {set_id}, a set of {size}.")
    named = held.videos_of(held.trees)
    for sha256, length in orphans.videos.items():
        _found(result, "orphaned_video", f"Nothing uses {named.get(sha256, sha256)} ({names.counted(length, 'byte')}).")


async def _check_videos(videos: Mapping[str, str], folder: MediaFolder, result: OperationResult, *, read: bool) -> None:
    if read:
        results.count(result, damaged_videos=0)
    for sha256, name in videos.items():
        path = folder.path(sha256)
        if not await asyncio.to_thread(folder.holds, sha256):
            _found(result, "missing_video", f"{name} should be at {path}. {_UPLOAD_AGAIN}")
        elif read and await asyncio.to_thread(_hash, path) != sha256:
            _found(result, "damaged_video", f"{name} has changed or cannot be read. Delete {path}. {_UPLOAD_AGAIN}")


def _found(result: OperationResult, kind: str, text: str) -> None:
    result.counts[f"{kind}s"] += 1
    results.note(result, kind, text)


def _hash(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return ""


def _delete_rows(orphans: _Orphans, connection: sa.Connection) -> None:
    store.delete(connection, store.material_sets.c.material_set_id, orphans.sets)
    store.delete(connection, store.nodes.c.material_id, orphans.trees)
    store.delete(connection, store.materials.c.material_id, orphans.trees)
    store.delete(connection, store.media_facts.c.sha256, orphans.videos)
    store.delete(connection, store.media_sound.c.sha256, orphans.videos)


def _delete_video(path: Path, its_frames: Path) -> None:
    with _deleting(path):
        path.unlink()
    shutil.rmtree(its_frames, ignore_errors=True)


def _delete_frames(root: Path, before: float, *, dry_run: bool) -> tuple[int, int]:
    frames = size = 0
    for folder, _, files in () if root.is_symlink() else os.walk(root, topdown=False):
        for path in (Path(folder, name) for name in files):
            with _deleting(path):
                if (found := path.lstat()).st_mtime < before:
                    if not dry_run:
                        path.unlink()
                    frames, size = frames + 1, size + found.st_size
        if not dry_run:
            with suppress(OSError):
                Path(folder).rmdir()
    return frames, size


@contextmanager
def _deleting(path: Path) -> Iterator[None]:
    try:
        with suppress(FileNotFoundError):
            yield
    except OSError as error:
        raise HardbankError(f"{path} cannot be deleted: {error.strerror}") from error
