"""The stored embeddings. One is stale when another model made it, or its text is gone."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING

import sqlalchemy as sa

from hardbank.services.materials import store
from hardbank.shared.config.settings import HardbankSection
from hardbank.shared.database.engine import Database
from hardbank.shared.database.storage import Storage
from hardbank.shared.maintenance import results
from hardbank.v1.maintenance_pb2 import MaintainRequest
from hardbank.v1.materials_pb2 import Node
from hardbank.v1.ops_pb2 import OperationResult

if TYPE_CHECKING:
    from hardbank.services.materials.search import Searcher

_AT_ONCE = 256
_key = store.embeddings.c.key


async def count_stale(database: Database, config: HardbankSection) -> int:
    if not (keys := await database.read(_keys)):
        return 0
    with closing(await _searcher(database, config)) as searcher:
        async for texts in _texts(database):
            keys -= set(map(searcher.key, texts))
    return len(keys)


async def refresh(request: MaintainRequest, config: HardbankSection, result: OperationResult) -> None:
    """Where nothing was ever searched, nothing is embedded, and the model is not downloaded."""
    async with store.STORE.open(Storage.of(config)) as database:
        if not (stored := await database.read(_keys)):
            return
        wanted: set[str] = set()
        with closing(await _searcher(database, config)) as searcher:
            async for texts in _texts(database):
                by_key = {searcher.key(text): text for text in texts}
                if missing := [text for key, text in by_key.items() if key not in stored and key not in wanted]:
                    await searcher.stored_vectors(missing)
                    results.count(result, embeddings_made=len(missing))
                wanted.update(by_key)
        stale = sorted(stored - wanted)
        for start in range(0, len(stale), _AT_ONCE):
            await database.write(partial(store.delete, column=_key, ids=stale[start : start + _AT_ONCE]))
        results.count(result, embeddings_deleted=len(stale))


async def _searcher(database: Database, config: HardbankSection) -> "Searcher":
    from hardbank.services.materials.encoder import Encoder
    from hardbank.services.materials.search import Searcher

    return Searcher(database, await asyncio.to_thread(Encoder.load, config.embedding_model))


async def _texts(database: Database) -> AsyncIterator[list[str]]:
    for material_id in await database.read(lambda db: db.scalars(sa.select(store.materials.c.material_id)).all()):
        texts = await database.read(partial(_texts_of, material_id))
        for start in range(0, len(texts), _AT_ONCE):
            yield texts[start : start + _AT_ONCE]


def _texts_of(material_id: str, connection: sa.Connection) -> list[str]:
    bodies = connection.scalars(sa.select(store.nodes.c.body).where(store.nodes.c.material_id == material_id))
    return [text for body in bodies if (text := Node.FromString(body).text)]


def _keys(connection: sa.Connection) -> set[str]:
    return set(connection.scalars(sa.select(_key)))
