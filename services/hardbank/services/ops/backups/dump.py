"""One store's part of a backup."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from functools import partial
from pathlib import Path

import sqlalchemy as sa

from hardbank.services.ops.backups import rows
from hardbank.shared.config.settings import HardbankSection
from hardbank.shared.database.engine import Transaction
from hardbank.shared.database.migrate import current_revision, known_revisions
from hardbank.shared.database.storage import Storage
from hardbank.shared.errors import HardbankError, UnavailableError
from hardbank.shared.maintenance.archive import CHUNK_BYTES, table_member
from hardbank.shared.maintenance.stores import Store, all_rows
from hardbank.v1.maintenance_pb2 import DUMP_STEP_HOLD, DUMP_STEP_SEND, DumpStoreResponse
from hardbank.v1.ops_pb2 import OperationNote

SECRETS = "secrets"  # The kind of a note. Any other is about a video that is left out.
_HOLD_SECONDS = 10

Expect = Callable[[int], Awaitable[object]]


async def dump(
    store: Store, config: HardbankSection, expect: Expect, *, with_files: bool
) -> AsyncGenerator[DumpStoreResponse]:
    """`expect` waits until the caller asks for a step."""
    storage = Storage.of(config)
    if store.is_local and (path := store.file(storage)) and not path.exists():
        for step in (DUMP_STEP_HOLD, DUMP_STEP_SEND):
            yield DumpStoreResponse()
            await expect(step)
        yield DumpStoreResponse()
        return
    async with store.connected(storage) as pools, pools.reader.transaction() as snapshot:
        newest = {ledger: known_revisions(versions)[-1] for ledger, versions in store.migrations.items()}
        if await pools.reader.run(partial(_revisions, store)) != newest:  # Some are opened only on first use.
            async with pools.writer.transaction() as writing:
                await writing(store.migrate)
                await writing(sa.Connection.commit)
        yield DumpStoreResponse()
        await expect(DUMP_STEP_HOLD)
        async with pools.writer.transaction():
            revisions = await snapshot(partial(_revisions, store))  # The first read fixes the snapshot.
            yield DumpStoreResponse()
            go = asyncio.ensure_future(expect(DUMP_STEP_SEND))
            try:
                in_time, _ = await asyncio.wait([go], timeout=_HOLD_SECONDS)
            except asyncio.CancelledError:
                go.cancel()
                raise
        await go
        if not in_time:
            message = f"the services could not all be held still within {_HOLD_SECONDS} s. Try again"
            raise UnavailableError(message, reason="NOT_HELD")
        yield DumpStoreResponse(revisions=revisions)
        for table in store.tables:
            async for data in _table(snapshot, table):
                yield DumpStoreResponse(member=table_member(store.name, table.name), data=data)
        for held in await snapshot(store.secrets):
            text = f"The backup is not encrypted, and holds {held}. Keep it private."
            yield DumpStoreResponse(note=OperationNote(kind=SECRETS, text=text))
        files = await snapshot(lambda db: store.files(db, config)) if with_files else {}
    async for response in _files(files):
        yield response


def _revisions(store: Store, connection: sa.Connection) -> dict[str, str]:
    return {ledger: current_revision(connection, ledger) or "" for ledger in store.migrations}


async def _table(snapshot: Transaction, table: sa.Table) -> AsyncGenerator[bytes]:
    ready, cursor = bytearray(rows.lines([table.c.keys()])), await snapshot(partial(all_rows, table))
    while lines := await snapshot(lambda _: rows.lines(cursor.fetchmany())):
        ready += lines
        while len(ready) > CHUNK_BYTES:
            yield bytes(ready[:CHUNK_BYTES])
            del ready[:CHUNK_BYTES]
    yield bytes(ready)


async def _files(files: Mapping[str, Path]) -> AsyncGenerator[DumpStoreResponse]:
    """They are stored by content and never change, so they need no snapshot."""
    for member, path in files.items():
        try:
            with path.open("rb") as file:
                while data := await asyncio.to_thread(file.read, CHUNK_BYTES):
                    yield DumpStoreResponse(member=member, data=data)
        except FileNotFoundError:
            text = f"{path} is missing, so it is not in the backup."
            yield DumpStoreResponse(note=OperationNote(kind="missing_video", text=text))
        except OSError as error:
            raise HardbankError(f"{path} cannot be read: {error.strerror}", reason="UNREADABLE_FILE") from error
