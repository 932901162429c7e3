"""Materials' part in maintenance, and what the doctor checks of it."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import sqlalchemy as sa

from hardbank.services.materials import store
from hardbank.services.materials.maintenance import embeddings, orphans
from hardbank.services.materials.media import MediaFolder
from hardbank.shared import names
from hardbank.shared.config.settings import HardbankSection
from hardbank.shared.maintenance.archive import MEDIA
from hardbank.shared.maintenance.checks import Subject, of_folder
from hardbank.shared.maintenance.stores import MaintenanceSpec
from hardbank.v1 import ops_pb2 as pb


def _files(connection: sa.Connection, config: HardbankSection) -> dict[str, Path]:
    folder = MediaFolder(config)
    return {MEDIA + media.sha256: folder.path(media.sha256) for media in store.all_media(connection).values() if media}


def _examine_videos(connection: sa.Connection, config: HardbankSection) -> Iterator[pb.Check]:
    subject, paths = Subject("disk", "videos"), _files(connection, config).values()
    if missing := sum(not path.is_file() for path in paths):
        yield subject.warning(
            f"{missing:,} of {names.counted(len(paths), 'video file')} cannot be found",
            "Give every Materials replica the same media_folder. `hardbank ops check-materials` lists those in use.",
        )
    elif paths:
        yield subject.ok(f"{names.counted(len(paths), 'video file')}, none missing")


def _examine(config: HardbankSection) -> Iterator[pb.Check]:
    from hardbank.services.materials.encoder import Encoder, needs_download

    if config.media_folder:
        yield of_folder("media_folder", config.media_folder, "media_folder")
    subject = Subject("models", "embeddings")
    remedy = "Delete the model from Hugging Face's cache, to have it downloaded again."
    if config.embedding_model:
        remedy = "Correct embedding_model, or unset it to have the default model downloaded."
    if needs_download(config.embedding_model):
        yield subject.warning(
            "the embedding model is not here yet. The first search downloads it from huggingface.co",
            "Nothing, if this machine can reach that. Otherwise set embedding_model to a folder with a copy.",
        )
        return
    yield subject.trying(lambda: Encoder.load(config.embedding_model).encode("check"), "the model works", remedy)


MAINTENANCE = MaintenanceSpec(
    [replace(store.STORE, files=_files, examine=_examine_videos)],
    {
        pb.ACTION_PRUNE_FRAMES: orphans.prune_frames,
        pb.ACTION_CHECK_MATERIALS: orphans.check,
        pb.ACTION_PRUNE_MATERIALS: orphans.prune,
        pb.ACTION_REINDEX: embeddings.refresh,
    },
    _examine,
)
