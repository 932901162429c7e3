"""Brings a service's tables up to date with Alembic."""

from pathlib import Path

import sqlalchemy as sa

from hardbank.shared.errors import PreconditionError


def migrate(
    connection: sa.Connection, name: str, versions: Path, tables: sa.MetaData | None = None, *, to: str = "head"
) -> None:
    """Runs inside the caller's transaction.

    `tables` are what the migrations end with. A new database is made straight from them, which need not load Alembic.
    """
    ledger = f"{name}_version"
    known, current = known_revisions(versions), current_revision(connection, name)
    if current == known[-1]:
        return
    if current is None and tables is not None:
        stamp = sa.Table(ledger, sa.MetaData(), sa.Column("version_num", sa.String(32), primary_key=True))
        for metadata in (tables, stamp.metadata):
            metadata.create_all(connection, checkfirst=False)
        connection.execute(stamp.insert(), {"version_num": known[-1]})
        return
    if current is not None and current not in known:
        raise PreconditionError(
            f"the {name} database was written by a newer hardbank (revision {current}); upgrade hardbank to open it",
            reason="NEWER_DATABASE",
        )

    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection, "version_table": ledger})
    config.set_main_option("path_separator", "newline")
    for option, path in (("script_location", Path(__file__).parent / "migrations"), ("version_locations", versions)):
        config.set_main_option(option, str(path).replace("%", "%%"))
    command.upgrade(config, to)


def known_revisions(versions: Path) -> list[str]:
    """The oldest first. A migration's file name starts with its revision."""
    return sorted(path.name.partition("_")[0] for path in versions.glob("[0-9]*.py"))


def current_revision(connection: sa.Connection, name: str) -> str | None:
    if not sa.inspect(connection).has_table(ledger := f"{name}_version"):
        return None
    revision: str | None = connection.scalar(sa.select(sa.column("version_num")).select_from(sa.table(ledger)))
    return revision
