"""Prunes the cache of frames."""

import asyncio
import os
import time
from contextlib import suppress
from pathlib import Path

from hardbank.shared.config.settings import HardbankSection
from hardbank.shared.errors import HardbankError
from hardbank.shared.maintenance import results
from hardbank.v1.maintenance_pb2 import MaintainRequest
from hardbank.v1.ops_pb2 import OperationResult


async def prune(request: MaintainRequest, config: HardbankSection, result: OperationResult) -> None:
    before = time.time() - request.options.older_than.ToNanoseconds() / 1e9
    for folder in sorted((config.home / "frames").glob("*")):  # One at a time, so that a time-out takes hold.
        frames, size = await asyncio.to_thread(_prune, folder, before, dry_run=request.options.dry_run)
        results.count(result, frames=frames, bytes=size)


def _prune(root: Path, before: float, *, dry_run: bool) -> tuple[int, int]:
    frames = size = 0
    for folder, _, files in () if root.is_symlink() else os.walk(root, topdown=False):
        for path in (Path(folder, name) for name in files):
            try:
                if (found := path.lstat()).st_mtime < before:
                    if not dry_run:
                        path.unlink()
                    frames, size = frames + 1, size + found.st_size
            except FileNotFoundError:
                continue
            except OSError as error:
                raise HardbankError(f"{path} cannot be deleted: {error.strerror}") from error
        if not dry_run:
            with suppress(OSError):
                Path(folder).rmdir()
    return frames, size
