import asyncio
import shutil
from importlib import import_module
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from hardbank.services.orchestrator import store
from hardbank.services.verdict_store import tables
from hardbank.shared.database import leases
from hardbank.shared.database.engine import insert_all, insert_new, open_database, update_all
from hardbank.shared.database.storage import Storage
from hardbank.shared.durable import replicas
from hardbank.shared.errors import HardbankError, PreconditionError

VERSIONS = Path(store.__file__).parent / "migrations"


@pytest.fixture
def storage(request, database, tmp_path):
    return Storage(tmp_path, request.getfixturevalue("postgres_url") if database == "postgresql" else None)


@pytest.mark.parametrize(
    "module",
    [
        *("orchestrator.store", "access.store", "webhooks.store"),
        *("comparison.store", "materials.store", "review.store", "verdict_store.tables"),
    ],
)
async def test_the_migrations_make_exactly_the_tables_that_the_code_uses(storage, module):
    tables = import_module(f"hardbank.services.{module}")

    def differences(connection):
        context = MigrationContext.configure(connection, opts={"version_table": "service_version"})
        return compare_metadata(context, tables.metadata)

    async with open_database(storage, "service", Path(tables.__file__).parent / "migrations") as database:
        assert await database.read(differences) == []


async def test_a_database_made_from_the_tables_takes_later_migrations(storage, tmp_path):
    async with open_database(storage, "service", VERSIONS, store.metadata):
        pass
    later = shutil.copytree(VERSIONS, tmp_path / "migrations")
    newest = max(later.glob("[0-9]*.py")).name.partition("_")[0]
    upgrade = 'def upgrade():\n    op.execute("CREATE TABLE later (id INTEGER)")'
    (later / "9999_later.py").write_text(
        f'from alembic import op\nrevision, down_revision = "9999", "{newest}"\n{upgrade}'
    )

    async with open_database(storage, "service", later, store.metadata) as database:
        made = await database.read(lambda db: sa.inspect(db).get_table_names())

    assert set(made) == {*store.metadata.tables, "later", "service_version"}


async def test_one_failed_write_does_not_undo_those_that_share_its_commit(storage):
    def insert(request_id):
        row = {"request_id": request_id, "payload_hash": "", "response": b""}
        return lambda connection: connection.execute(store.requests.insert(), row).rowcount

    async with open_database(storage, "service", VERSIONS) as database:
        results = await asyncio.gather(*(database.write(insert(name)) for name in "abac"), return_exceptions=True)
        stored = await database.read(lambda db: db.scalars(sa.select(store.requests.c.request_id)).all())

    assert [isinstance(result, HardbankError) for result in results] == [False, False, True, False]
    assert sorted(stored) == ["a", "b", "c"]


async def test_a_database_from_a_newer_version_is_refused(storage):
    async with open_database(storage, "service", VERSIONS) as database:
        await database.write(lambda db: db.exec_driver_sql("UPDATE service_version SET version_num = '9999'").close())

    with pytest.raises(PreconditionError, match="newer hardbank"):
        async with open_database(storage, "service", VERSIONS):
            pass


async def test_any_text_comes_back_whole_and_in_the_order_of_its_bytes(storage):
    texts = ["", "a", "B", "a b", "ab", "é", "\0", "a\0b", "\1", "\1\1", "\1\2", "\1\0", "\2", "%s", "问"]
    rows = [{"request_id": text, "payload_hash": "", "response": b""} for text in texts]
    column = store.requests.c.request_id

    async with open_database(storage, "service", VERSIONS) as database:
        await database.write(lambda db: insert_new(db, store.requests, [*rows, *rows]))
        stored = await database.read(lambda db: db.scalars(sa.select(column).order_by(column)).all())
        found = await database.read(lambda db: db.scalars(sa.select(column).where(column.in_(["a\0b", "x"]))).all())
        beyond = await database.read(
            lambda db: db.scalar(sa.select(store.campaigns).where(store.campaigns.c.seq > 2**62))
        )

    assert (stored, found, beyond) == (sorted(texts), ["a\0b"], None)


async def test_many_rows_are_stored_whole_or_not_at_all_and_changed_only_from_the_value_expected(storage):
    table = tables.spending
    amounts = {"input_tokens": 0, "output_tokens": 0, "cost": 0.0}
    rows = [{"campaign_id": "c", "role": f"{at:03}", "calls": at % 2, **amounts} for at in range(301)]
    changes = [{"campaign_id": "c", "role": f"{at:03}", "calls": 2 * at} for at in range(1, 400)]

    async with tables.STORE.open(storage) as database:
        with pytest.raises(HardbankError):
            await database.write(lambda db: insert_all(db, table, [*rows, rows[0]]))
        await database.write(lambda db: insert_all(db, table, rows))
        await database.write(lambda db: update_all(db, table, changes, was=("calls", 1)))
        stored = await database.read(lambda db: db.scalars(sa.select(table.c.calls).order_by(table.c.role)).all())

    assert stored == [2 * at * (at % 2) for at in range(301)]


async def test_processes_that_read_and_then_write_lose_no_update(storage):
    count = store.requests.c.payload_hash

    def add_one(connection):
        connection.execute(
            store.requests.update().values(payload_hash=str(int(connection.scalar(sa.select(count))) + 1))
        )

    async def add_many(database):
        for _ in range(30):
            await database.write(add_one)

    async with open_database(storage, "service", VERSIONS) as one, open_database(storage, "service", VERSIONS) as two:
        await one.write(
            lambda db: insert_new(db, store.requests, [{"request_id": "", "payload_hash": "0", "response": b""}])
        )
        await asyncio.gather(add_many(one), add_many(two))

        assert await one.read(lambda db: db.scalar(sa.select(count))) == "60"


async def test_a_lease_runs_out_unless_its_judge_was_away_too(storage):
    table = store.replica_leases

    def after(seconds, *holders):
        def renew(connection):
            connection.execute(table.update().values(until=table.c.until - seconds))
            for holder in holders:
                leases.renew(connection, table, holder, 100)
            return replicas.alive(connection, table)

        return database.write(renew)

    async with open_database(storage, "service", VERSIONS) as database:
        await after(0, "a", "b")
        assert await after(500, "a") == {"a", "b"}
        assert [await after(40, "a") for _ in range(3)] == [{"a", "b"}, {"a", "b"}, {"a"}]
