import asyncio
import shutil
import sqlite3
from contextlib import closing
from importlib import import_module
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from hardbank.services.orchestrator import store
from hardbank.shared.database.engine import open_database
from hardbank.shared.database.storage import Storage
from hardbank.shared.errors import HardbankError, PreconditionError

VERSIONS = Path(store.__file__).parent / "migrations"


@pytest.mark.parametrize(
    "module",
    [
        *("orchestrator.store", "orchestrator.access.store", "orchestrator.webhooks.store"),
        *("comparison.store", "materials.store", "review.store", "verdict_store.tables"),
    ],
)
async def test_the_migrations_make_exactly_the_tables_that_the_code_uses(tmp_path, module):
    tables = import_module(f"hardbank.services.{module}")

    def differences(connection):
        context = MigrationContext.configure(connection, opts={"version_table": "service_version"})
        return compare_metadata(context, tables.metadata)

    async with open_database(Storage(tmp_path), "service", Path(tables.__file__).parent / "migrations") as database:
        assert await database.read(differences) == []


async def test_a_database_made_from_the_tables_takes_later_migrations(tmp_path):
    async with open_database(Storage(tmp_path), "service", VERSIONS, store.metadata):
        pass
    later = shutil.copytree(VERSIONS, tmp_path / "migrations")
    newest = max(later.glob("[0-9]*.py")).name.partition("_")[0]
    upgrade = 'def upgrade():\n    op.execute("CREATE TABLE later (id INTEGER)")'
    (later / "9999_later.py").write_text(
        f'from alembic import op\nrevision, down_revision = "9999", "{newest}"\n{upgrade}'
    )

    async with open_database(Storage(tmp_path), "service", later, store.metadata) as database:
        made = await database.read(lambda db: sa.inspect(db).get_table_names())

    assert set(made) == {*store.metadata.tables, "later", "service_version"}


async def test_one_failed_write_does_not_undo_those_that_share_its_commit(tmp_path):
    def insert(request_id):
        row = {"request_id": request_id, "payload_hash": "", "response": b""}
        return lambda connection: connection.execute(store.requests.insert(), row).rowcount

    async with open_database(Storage(tmp_path), "service", VERSIONS) as database:
        results = await asyncio.gather(*(database.write(insert(name)) for name in "abac"), return_exceptions=True)
        stored = await database.read(lambda db: db.scalars(sa.select(store.requests.c.request_id)).all())

    assert [isinstance(result, HardbankError) for result in results] == [False, False, True, False]
    assert sorted(stored) == ["a", "b", "c"]


async def test_a_database_from_a_newer_version_is_refused(tmp_path):
    async with open_database(Storage(tmp_path), "service", VERSIONS):
        pass
    with closing(sqlite3.connect(tmp_path / "service.db")) as connection, connection:
        connection.execute("UPDATE service_version SET version_num = '9999'")

    with pytest.raises(PreconditionError, match="newer hardbank"):
        async with open_database(Storage(tmp_path), "service", VERSIONS):
            pass
