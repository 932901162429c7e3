"""Writes many rows to SQLite in few statements.

The driver's `executemany` gives up the GIL for each row, and then waits for the event loop to give it back.
"""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import chain
from operator import itemgetter

import sqlalchemy as sa

Rows = Sequence[Mapping[str, object]]

_MOST_ROWS = 128


def insert(connection: sa.Connection, table: sa.Table, rows: Rows, *, only_new: bool) -> None:
    names = tuple(rows[0])
    for count, values in _in_parts(rows, names):
        _execute(connection, _insert(table.name, names, count, only_new), values)


def update(connection: sa.Connection, table: sa.Table, rows: Rows, keys: Sequence[str], was: tuple[str, int]) -> None:
    names = tuple(rows[0])
    for count, values in _in_parts(rows, names):
        _execute(connection, _update(table.name, names, count, tuple(keys), was[0]), (*values, was[1]))


def _execute(connection: sa.Connection, statement: str, values: tuple[object, ...]) -> None:
    try:
        connection.connection.cursor().execute(statement, values)
    except sqlite3.Error as error:
        raise sa.exc.DBAPIError(None, None, error) from error


def _in_parts(rows: Rows, names: Sequence[str]) -> Iterator[tuple[int, tuple[object, ...]]]:
    """Each part's size is a power of two, so that the driver's cache of prepared statements holds them all."""
    start, values_of = 0, itemgetter(*names)
    while left := len(rows) - start:
        count = min(1 << left.bit_length() - 1, _MOST_ROWS)
        yield count, tuple(chain.from_iterable(map(values_of, rows[start : start + count])))
        start += count


# Without OR FAIL, SQLite would copy each page that a statement changes, to undo that statement alone. After a failure
# we roll back the whole transaction.
@cache
def _insert(table: str, names: Sequence[str], count: int, only_new: bool) -> str:
    conflict = " ON CONFLICT DO NOTHING" if only_new else ""
    return f'INSERT OR FAIL INTO "{table}" ({_listed(names)}) {_values(names, count)}{conflict}'


@cache
def _update(table: str, names: Sequence[str], count: int, keys: Sequence[str], checked: str) -> str:
    def same(columns: Sequence[str]) -> list[str]:
        return [f'"{name}" = given.column{names.index(name) + 1}' for name in columns]

    changes, matches = ", ".join(same([name for name in names if name not in keys])), " AND ".join(same(keys))
    given = f"({_values(names, count)}) AS given"
    return f'UPDATE OR FAIL "{table}" SET {changes} FROM {given} WHERE {matches} AND "{checked}" = ?'


def _listed(names: Sequence[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)


def _values(names: Sequence[str], count: int) -> str:
    return "VALUES " + ", ".join([f"({', '.join('?' * len(names))})"] * count)
