"""Checks the stores without making or migrating any."""

import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

import sqlalchemy as sa

from hardbank.shared import disks, names
from hardbank.shared.config.settings import HardbankSection
from hardbank.shared.database import failures
from hardbank.shared.database.migrate import current_revision, known_revisions
from hardbank.shared.database.storage import Storage
from hardbank.shared.errors import HardbankError
from hardbank.shared.maintenance.checks import Subject
from hardbank.shared.maintenance.stores import Store
from hardbank.v1.ops_pb2 import Check

_SCAN_SECONDS = 10  # For one file.
_CONNECTIONS_WARNING_SHARE = 0.8
_RESTORE = "Stop hardbank, move the home aside, and run `hardbank ops restore BACKUP`."
_WAIT = "Check again when no hardbank process uses the home."
_SERVER_FACTS = sa.text(
    "SELECT current_setting('server_version'), current_setting('fsync') = 'on', "
    "current_setting('transaction_read_only') = 'on', has_schema_privilege(current_schema(), 'CREATE'), "
    "current_setting('max_connections')::int, (SELECT sum(numbackends) FROM pg_stat_database)"
)


def of_stores(stores: Sequence[Store], config: HardbankSection) -> Iterator[Check]:
    storage = Storage.of(config)
    if stores and storage.url:
        yield from _on_postgresql(stores, storage.url, config)
    elif stores:
        yield from _on_sqlite(stores, storage.home, config)


def _on_sqlite(stores: Sequence[Store], home: Path, config: HardbankSection) -> Iterator[Check]:
    subject = Subject("database", "SQLite")
    try:
        if disks.is_on_a_network(home):
            yield subject.ok("the home is on a network file system, so one process at a time holds each file")
    except HardbankError as error:
        yield subject.failed(error, "Move the home, or set database_url.")
        return
    found = [(store, path) for store in stores if _is_there(path := home / f"{store.name}.db")]
    for store, path in found:
        yield from _in_a_file(store, path, config)
    if not found:
        yield subject.ok("its files are made on first use")


def of_file(subject: Subject, path: Path, remedy: str) -> Check:
    until = time.monotonic() + _SCAN_SECONDS
    try:
        size = names.size(path.stat().st_size)
        with closing(_read_only(path)) as connection:
            connection.set_progress_handler(lambda: time.monotonic() > until, 10_000)
            (said,) = connection.execute("PRAGMA quick_check(1)").fetchone()
    except HardbankError:
        return subject.warning(f"{path.name} was not checked, since the home's mount is unsafe", "Move the home.")
    except (OSError, sqlite3.Error) as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_INTERRUPT:
            return subject.ok(f"{path.name}, {size}. No damage in the part that {_SCAN_SECONDS} s sufficed for")
        if code == sqlite3.SQLITE_BUSY and _is_held_alone(path):
            return subject.warning(f"{path.name} was not checked, since another process holds it", _WAIT)
        if code not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            remedy = "Let this user read and write the file and its folder, and stop any other program that holds it."
            return subject.failed(f"{path} cannot be opened: {error}", remedy)
        said = str(error)
    if said != "ok":
        return subject.failed(f"{path} is damaged: {said.splitlines()[-1]}", remedy)
    return subject.ok(f"{path.name}, {size}, intact")


def _is_there(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:  # Opening it will tell why.
        return True


def _is_held_alone(path: Path) -> bool:
    """As `sqlite.connector` has it. But a process that began before the disk was full still shares its log's index."""
    return disks.is_on_a_network(path.parent) or (disks.is_full(path.parent) and not Path(f"{path}-shm").exists())


def _read_only(path: Path) -> sqlite3.Connection:
    if not _is_held_alone(path):
        return sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)
    # With mode=ro SQLite would take no exclusive lock, and so would make the shared index after all.
    connection = sqlite3.connect(f"{path.as_uri()}?mode=rw&vfs=unix-excl", uri=True, timeout=0)
    connection.execute("PRAGMA query_only=ON")
    return connection


def _in_a_file(store: Store, path: Path, config: HardbankSection) -> Iterator[Check]:
    if (found := of_file(Subject("database", store.name), path, _RESTORE)).remedy:
        yield found
        return
    with sa.create_engine(
        "sqlite://", creator=partial(_read_only, path), poolclass=sa.NullPool
    ).connect() as connection:
        yield from _of_tables(store, connection, config, found.detail)


def _on_postgresql(stores: Sequence[Store], url: str, config: HardbankSection) -> Iterator[Check]:
    from hardbank.shared.database import postgres

    subject = Subject("database", "PostgreSQL")
    try:
        label, address = postgres.label(url), postgres.parse(url).set(drivername="postgresql+psycopg")
        with sa.create_engine(address, poolclass=sa.NullPool).connect() as connection:
            connection.exec_driver_sql(f"SET statement_timeout = '{_SCAN_SECONDS}s'")
            yield _of_server(subject, connection, label)
            for store in stores:
                yield from _of_tables(store, connection, config, "up to date")
    except HardbankError as error:
        yield subject.failed(error, "Correct database_url, or HARDBANK_DATABASE_URL.")
    except sa.exc.DBAPIError as error:
        yield subject.failed(failures.as_ours(error, label), _connection_remedy(str(error.orig)))


def _of_server(subject: Subject, connection: sa.Connection, label: str) -> Check:
    version, syncs, read_only, may_create, most, used = connection.execute(_SERVER_FACTS).one()
    if read_only:
        return subject.failed(f"{label} is read-only", "Point database_url at the primary.")
    if not may_create:
        return subject.failed(f"this user cannot make tables in {label}", "GRANT CREATE ON SCHEMA public TO the user.")
    if not syncs:
        return subject.warning(f"{label} has fsync off, so a power cut can damage it", "Set fsync = on.")
    if used > _CONNECTIONS_WARNING_SHARE * most:
        return subject.warning(f"{used} of {most} connections to {label} are taken", "Raise max_connections.")
    return subject.ok(f"{label}, version {version.split()[0]}")


def _connection_remedy(said: str) -> str:
    if "does not exist" in said:
        return "Make it with createdb or createuser, or correct its name in database_url."
    if "password" in said or "pg_hba" in said:
        return "Correct the user and password in database_url, and let this host in through pg_hba.conf."
    return "Start the server, or correct its host and port in database_url."


def _of_tables(store: Store, connection: sa.Connection, config: HardbankSection, detail: str) -> Iterator[Check]:
    subject = Subject("database", store.name)
    for ledger, versions in store.migrations.items():
        revision, known = current_revision(connection, ledger), known_revisions(versions)
        if revision is None:
            yield subject.ok("its tables are made on first use")
        elif revision not in known:
            yield subject.failed(f"a newer hardbank wrote it (revision {revision})", "Upgrade hardbank.")
        elif revision != known[-1]:
            yield subject.warning(f"the next start migrates it from revision {revision}", "Keep a backup from before.")
        else:
            continue
        return
    if lost := {table.name for table in store.tables} - set(sa.inspect(connection).get_table_names()):
        yield subject.failed(f"the table {min(lost)} is missing", "Restore a backup into a new home or database.")
        return
    yield subject.ok(detail)
    yield from store.examine(connection, config)
