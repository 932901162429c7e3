"""Materials' tables: trees, the uploads that name them, facts of video files and embeddings, all stored by content."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, NamedTuple

import sqlalchemy as sa

from hardbank.services.materials.video.facts import Facts
from hardbank.shared.database.engine import insert_new
from hardbank.shared.database.idempotency import requests_table
from hardbank.shared.errors import NotFoundError, PreconditionError
from hardbank.shared.maintenance.stores import Store
from hardbank.shared.rpc.paging import M, Page
from hardbank.v1.materials_pb2 import Cue, Material, Media, Node

_IDS_AT_ONCE = 500

metadata = sa.MetaData()
STORE = Store("materials", {"materials": Path(__file__).parent / "migrations"}, [metadata])

requests = requests_table("materials_requests", metadata)

materials = sa.Table(
    "materials",
    metadata,
    sa.Column("material_id", sa.String, primary_key=True),
    sa.Column("body", sa.LargeBinary, nullable=False),
    # The Source of a video. Null for timed text alone.
    sa.Column("media", sa.LargeBinary),
    sa.Column("cues", sa.LargeBinary),
    sa.Column("added", sa.LargeBinary),
)

media_facts = sa.Table(
    "media_facts",
    metadata,
    sa.Column("sha256", sa.String, primary_key=True),
    sa.Column("body", sa.LargeBinary, nullable=False),
)

media_sound = sa.Table(
    "media_sound",
    metadata,
    sa.Column("sha256", sa.String, primary_key=True),
    sa.Column("audible", sa.Boolean, nullable=False),
    sa.Column("levels", sa.LargeBinary),  # Null until a transcriber needs them. See domain/speech.py.
)

nodes = sa.Table(
    "nodes",
    metadata,
    sa.Column("material_id", sa.String, primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("body", sa.LargeBinary, nullable=False),
)

material_sets = sa.Table(
    "material_sets",
    metadata,
    sa.Column("material_set_id", sa.String, primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("body", sa.LargeBinary, nullable=False),
)

embeddings = sa.Table(
    "embeddings",
    metadata,
    sa.Column("key", sa.String, primary_key=True),  # Over the model and the text.
    sa.Column("vector", sa.LargeBinary, nullable=False),
)


class Source(NamedTuple):
    """What a video's tree is built from. It is kept, so that captions can be joined in later."""

    media: Media
    duration: float
    cues: Sequence[Cue]  # As uploaded.
    added: Sequence[Cue]  # Embedded subtitles, and captions.


class Entry(NamedTuple):
    """What is stored of one material."""

    material: Material  # With no video id.
    nodes: Sequence[Node]
    source: Source | None

    def listed_as(self, video_id: str) -> Material:
        listed = Material(video_id=video_id)
        listed.MergeFrom(self.material)
        return listed


@dataclass(frozen=True)
class Lists(Generic[M]):
    """A table of ordered lists of messages, each under its owner's id. No stored list is empty."""

    owner: sa.Column[str]
    kind: type[M]
    noun: str
    reason: str

    def add(self, connection: sa.Connection, lists: Mapping[str, Sequence[M]]) -> None:
        rows = [
            {self.owner.name: owner_id, "position": position, "body": message.SerializeToString()}
            for owner_id, messages in lists.items()
            for position, message in enumerate(messages)
        ]
        insert_new(connection, self.owner.table, rows)

    def page(self, connection: sa.Connection, owner_id: str, page: Page) -> tuple[list[M], str]:
        found, token = page.read(connection, self._query(owner_id), self.owner.table.c.position, self.kind)
        if not found:
            raise self.not_found(owner_id)
        return found, token

    def all(self, connection: sa.Connection, owner_id: str) -> list[M]:
        rows = connection.execute(self._query(owner_id).order_by(self.owner.table.c.position))
        if not (found := [self.kind.FromString(body) for _, body in rows]):
            raise self.not_found(owner_id)
        return found

    def not_found(self, owner_id: str) -> NotFoundError:
        return NotFoundError(f'there is no {self.noun} "{owner_id}"', reason=self.reason)

    def _query(self, owner_id: str) -> sa.Select[int, bytes]:
        columns = self.owner.table.c
        return sa.select(columns.position, columns.body).where(self.owner == owner_id)


NODES = Lists(nodes.c.material_id, Node, "material", "NO_SUCH_MATERIAL")
SETS = Lists(material_sets.c.material_set_id, Material, "material set", "NO_SUCH_MATERIAL_SET")


def add_entries(connection: sa.Connection, entries: Sequence[Entry]) -> None:
    by_id = {entry.material.material_id: entry for entry in entries}
    query = sa.select(materials.c.material_id, materials.c.media).where(materials.c.material_id.in_(by_id))
    for material_id, media in connection.execute(query).all():
        source = by_id.pop(material_id).source
        if source and source.media != Media.FromString(media):  # Messages use the name that the file last had.
            row = materials.update().where(materials.c.material_id == material_id)
            connection.execute(row.values(media=source.media.SerializeToString()))
    insert_new(connection, materials, [_material_row(entry) for entry in by_id.values()])
    NODES.add(connection, {material_id: entry.nodes for material_id, entry in by_id.items()})


def get_material(connection: sa.Connection, material_id: str) -> Material:
    return Material.FromString(_row(connection, material_id, materials.c.body).body)


def get_media(connection: sa.Connection, material_id: str) -> Media:
    media = _row(connection, material_id, materials.c.media).media
    if media is None:
        raise PreconditionError(f'the material "{material_id}" is timed text with no video file', reason="NO_VIDEO")
    return Media.FromString(media)


def all_media(connection: sa.Connection) -> dict[str, Media | None]:
    rows = connection.execute(sa.select(materials.c.material_id, materials.c.media))
    return {material_id: None if media is None else Media.FromString(media) for material_id, media in rows}


def video_source(connection: sa.Connection, material_id: str) -> Source:
    media = get_media(connection, material_id)
    row = _row(connection, material_id, materials.c.body, materials.c.cues, materials.c.added)
    cues, added = Cue.FromString(row.cues).children, Cue.FromString(row.added).children
    return Source(media, Material.FromString(row.body).duration, cues, added)


def find_facts(connection: sa.Connection, sha256: str) -> Facts | None:
    body = connection.scalar(sa.select(media_facts.c.body).where(media_facts.c.sha256 == sha256))
    return None if body is None else Facts.model_validate_json(body)


def add_facts(connection: sa.Connection, sha256: str, facts: Facts) -> None:
    delete(connection, media_facts.c.sha256, [sha256])
    insert_new(connection, media_facts, [{"sha256": sha256, "body": facts.model_dump_json().encode()}])


def find_sound(connection: sa.Connection, sha256: str) -> tuple[bool | None, bytes | None]:
    """Whether the file has sound, and its levels. Each is None until it is known."""
    row = connection.execute(media_sound.select().where(media_sound.c.sha256 == sha256)).first()
    return (row.audible, row.levels) if row else (None, None)


def add_sound(connection: sa.Connection, sha256: str, audible: bool, levels: bytes | None = None) -> None:
    insert_new(connection, media_sound, [{"sha256": sha256, "audible": audible, "levels": None}])
    if levels is not None:
        connection.execute(media_sound.update().where(media_sound.c.sha256 == sha256).values(levels=levels))


def find_vectors(connection: sa.Connection, keys: Sequence[str]) -> dict[str, bytes]:
    return {row.key: row.vector for row in connection.execute(embeddings.select().where(embeddings.c.key.in_(keys)))}


def add_vectors(connection: sa.Connection, vectors: Mapping[str, bytes]) -> None:
    insert_new(connection, embeddings, [{"key": key, "vector": vector} for key, vector in vectors.items()])


def delete(connection: sa.Connection, column: sa.Column[str], ids: Collection[str]) -> None:
    listed = list(ids)
    for start in range(0, len(listed), _IDS_AT_ONCE):
        connection.execute(column.table.delete().where(column.in_(listed[start : start + _IDS_AT_ONCE])))


def _material_row(entry: Entry) -> dict[str, object]:
    source = entry.source
    return {
        "material_id": entry.material.material_id,
        "body": entry.material.SerializeToString(),
        "media": source and source.media.SerializeToString(),
        "cues": source and Cue(children=source.cues).SerializeToString(),
        "added": source and Cue(children=source.added).SerializeToString(),
    }


def _row(connection: sa.Connection, material_id: str, *columns: sa.ColumnElement[Any]) -> Any:
    row = connection.execute(sa.select(*columns).where(materials.c.material_id == material_id)).first()
    if row is None:
        raise NODES.not_found(material_id)
    return row
