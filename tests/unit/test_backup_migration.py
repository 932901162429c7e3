"""A backup from before a migration."""

import sqlite3
from contextlib import closing

import sqlalchemy as sa

from hardbank.services.ops.backups.load import load
from hardbank.shared.database.storage import Storage
from hardbank.shared.maintenance.stores import Store
from hardbank.v1 import maintenance_pb2 as pb

MIGRATION = """
import sqlalchemy as sa
from alembic import op
revision, down_revision = {!r}, {!r}
def upgrade():
    {}
"""
STEPS = {
    "0001": (None, "op.create_table('notes', sa.Column('text', sa.String))"),
    "0002": ("0001", "op.add_column('notes', sa.Column('size', sa.Integer)); op.execute('UPDATE notes SET size = 5')"),
}


async def test_its_rows_are_migrated_on_their_way_in(tmp_path):
    (versions := tmp_path / "versions").mkdir()
    for revision, step in STEPS.items():
        (versions / f"{revision}_step.py").write_text(MIGRATION.format(revision, *step))
    metadata = sa.MetaData()
    sa.Table("notes", metadata, sa.Column("text", sa.String), sa.Column("size", sa.Integer))
    messages = [
        pb.LoadStoreRequest(step=pb.LOAD_STEP_DATA, table="notes", data=data)
        for data in (b'["text"]\n["he', b'llo"]\n')
    ]
    messages += [
        pb.LoadStoreRequest(step=step) for step in (pb.LOAD_STEP_CHECK, pb.LOAD_STEP_PREPARE, pb.LOAD_STEP_COMMIT)
    ]

    async def expect(*steps):
        assert messages[0].step in steps
        return messages.pop(0)

    async for _ in load(Store("notes", {"notes": versions}, [metadata]), Storage(tmp_path), {"notes": "0001"}, expect):
        pass

    with closing(sqlite3.connect(tmp_path / "notes.db")) as connection:
        assert connection.execute("SELECT * FROM notes").fetchall() == [("hello", 5)]
    assert not list(tmp_path.glob("restoring-*"))
