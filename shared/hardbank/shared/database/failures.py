"""What a database's failure means to the caller."""

import sqlite3

import sqlalchemy as sa

from hardbank.shared.errors import DiskFullError, HardbankError, UnavailableError

UNREACHABLE = "DATABASE_UNREACHABLE"

_DISK_FULL = "53100"
# SQLSTATEs: a broken connection, a server that is stopping or starting, a standby, and no connection to spare.
_OUTAGES = ("08", "57P", "25006", "25P03", "53300")


def is_outage(error: sa.exc.DBAPIError) -> bool:
    if isinstance(error.orig, sqlite3.Error):
        return False
    state = getattr(error.orig, "sqlstate", None)
    if state is None:  # The driver's own, when it cannot connect.
        return isinstance(error, sa.exc.OperationalError) or error.connection_invalidated
    return bool(state.startswith(_OUTAGES))


def as_ours(error: sa.exc.DBAPIError, database: str) -> HardbankError:
    said = " ".join(str(error.orig).split("\n")[0].split())
    if _is_full(error.orig):
        return full(database)
    if is_outage(error):
        return UnavailableError(f"the database {database} cannot be reached: {said}", reason=UNREACHABLE)
    return HardbankError(f"the database {database} failed: {said}", reason="DATABASE")


def full(database: str) -> DiskFullError:
    return DiskFullError(f"the disk that holds the database {database} is full")


def _is_full(cause: object) -> bool:
    if isinstance(cause, sqlite3.Error):  # The second is for the index of its log, which could not grow.
        return getattr(cause, "sqlite_errorcode", None) in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE)
    return getattr(cause, "sqlstate", None) == _DISK_FULL
