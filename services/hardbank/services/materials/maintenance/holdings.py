"""What Materials holds, and what of that is in use."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa

from hardbank.services.materials import store
from hardbank.services.materials.media import MediaFolder
from hardbank.shared import names
from hardbank.shared.config.settings import HardbankSection
from hardbank.shared.maintenance.archive import MEDIA
from hardbank.shared.maintenance.checks import Subject
from hardbank.shared.maintenance.stores import Store
from hardbank.v1.materials_pb2 import Material, Media
from hardbank.v1.ops_pb2 import Check


@dataclass(frozen=True)
class Holdings:
    sets: dict[str, set[str]]  # The ids of each set's materials.
    trees: dict[str, Media | None]  # Each material's video file.

    def trees_used_by(self, set_ids: Iterable[str], material_ids: Iterable[str]) -> set[str]:
        return set(material_ids).union(*(self.sets.get(set_id, ()) for set_id in set_ids))

    def videos_of(self, material_ids: Iterable[str]) -> dict[str, str]:
        """Their names, by their hashes."""
        return {media.sha256: media.name for each in material_ids if (media := self.trees.get(each))}


def read(connection: sa.Connection) -> Holdings:
    sets: dict[str, set[str]] = defaultdict(set)
    for set_id, body in connection.execute(
        sa.select(store.material_sets.c.material_set_id, store.material_sets.c.body)
    ):
        sets[set_id].update(filter(None, [Material.FromString(body).material_id]))
    return Holdings(dict(sets), _trees(connection))


def _trees(connection: sa.Connection) -> dict[str, Media | None]:
    rows = connection.execute(sa.select(store.materials.c.material_id, store.materials.c.media))
    return {material_id: None if media is None else Media.FromString(media) for material_id, media in rows}


def _files(connection: sa.Connection, config: HardbankSection) -> dict[str, Path]:
    folder = MediaFolder(config)
    return {MEDIA + media.sha256: folder.path(media.sha256) for media in _trees(connection).values() if media}


def _examine(connection: sa.Connection, config: HardbankSection) -> Iterator[Check]:
    subject, paths = Subject("disk", "videos"), _files(connection, config).values()
    if missing := sum(not path.is_file() for path in paths):
        yield subject.warning(
            f"{missing:,} of {names.counted(len(paths), 'video file')} cannot be found",
            "Give every Materials replica the same media_folder. `hardbank ops check-materials` lists those in use.",
        )
    elif paths:
        yield subject.ok(f"{names.counted(len(paths), 'video file')}, none missing")


_MIGRATIONS = Path(__file__).parent.parent / "migrations"
STORE = Store("materials", {"materials": _MIGRATIONS}, [store.metadata], files=_files, examine=_examine)
