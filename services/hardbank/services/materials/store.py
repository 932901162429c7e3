"""Materials' tables: trees, the uploads that name them, and embeddings, all stored by content."""

from collections.abc import Mapping, Sequence

import sqlalchemy as sa

from hardbank.shared.database.engine import insert_new
from hardbank.shared.database.idempotency import requests_table
from hardbank.shared.errors import NotFoundError
from hardbank.shared.rpc.paging import Page
from hardbank.v1.materials_pb2 import Material, Node

metadata = sa.MetaData()

requests = requests_table("materials_requests", metadata)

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


def add_trees(connection: sa.Connection, trees: Mapping[str, Sequence[Node]]) -> None:
    first_nodes = sa.select(nodes.c.material_id).where(nodes.c.material_id.in_(trees), nodes.c.position == 0)
    rows = [
        {"material_id": material_id, "position": position, "body": node.SerializeToString()}
        for material_id in trees.keys() - set(connection.scalars(first_nodes))
        for position, node in enumerate(trees[material_id])
    ]
    insert_new(connection, nodes, rows)


def add_set(connection: sa.Connection, material_set_id: str, materials: Sequence[Material]) -> None:
    rows = [
        {"material_set_id": material_set_id, "position": position, "body": material.SerializeToString()}
        for position, material in enumerate(materials)
    ]
    insert_new(connection, material_sets, rows)


def list_materials(connection: sa.Connection, material_set_id: str, page: Page) -> tuple[list[Material], str]:
    columns = material_sets.c
    query = sa.select(columns.position, columns.body).where(columns.material_set_id == material_set_id)
    found, token = page.read(connection, query, columns.position, Material)
    if not found:
        raise NotFoundError(f'there is no material set "{material_set_id}"', reason="NO_SUCH_MATERIAL_SET")
    return found, token


def list_nodes(connection: sa.Connection, material_id: str, page: Page) -> tuple[list[Node], str]:
    found, token = page.read(connection, _tree(material_id), nodes.c.position, Node)
    if not found:
        raise _no_such_material(material_id)
    return found, token


def all_nodes(connection: sa.Connection, material_id: str) -> list[Node]:
    found = [Node.FromString(body) for _, body in connection.execute(_tree(material_id).order_by(nodes.c.position))]
    if not found:
        raise _no_such_material(material_id)
    return found


def find_vectors(connection: sa.Connection, keys: Sequence[str]) -> dict[str, bytes]:
    return {row.key: row.vector for row in connection.execute(embeddings.select().where(embeddings.c.key.in_(keys)))}


def add_vectors(connection: sa.Connection, vectors: Mapping[str, bytes]) -> None:
    insert_new(connection, embeddings, [{"key": key, "vector": vector} for key, vector in vectors.items()])


def _tree(material_id: str) -> sa.Select[int, bytes]:
    return sa.select(nodes.c.position, nodes.c.body).where(nodes.c.material_id == material_id)


def _no_such_material(material_id: str) -> NotFoundError:
    return NotFoundError(f'there is no material "{material_id}"', reason="NO_SUCH_MATERIAL")
