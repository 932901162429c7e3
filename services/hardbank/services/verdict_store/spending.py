"""Metered calls, and the running totals of campaigns and profiles, which are read before every capped call."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

import sqlalchemy as sa

from hardbank.services.verdict_store import tables
from hardbank.shared.calls.spending import total
from hardbank.shared.database.engine import insert_new
from hardbank.v1.model_pb2 import Spend
from hardbank.v1.verdict_pb2 import ModelCall

_AMOUNTS = [field.name for field in Spend.DESCRIPTOR.fields]
_totals = tables.spending.c


class _Totals:
    """A table of running totals under a key of two columns."""

    def __init__(self, table: sa.Table) -> None:
        self._table = table
        self._keys = [column.name for column in table.primary_key]
        self._add = (
            table.update()
            .where(*(table.c[name] == sa.bindparam(f"for_{name}") for name in self._keys))
            .values({name: table.c[name] + sa.bindparam(f"for_{name}") for name in _AMOUNTS})
        )

    def add(self, connection: sa.Connection, spent: Iterable[tuple[tuple[str, str], Spend]]) -> None:
        charges: dict[tuple[str, str], list[Spend]] = defaultdict(list)
        for key, spend in spent:
            charges[key].append(spend)
        for key, parts in charges.items():
            whole = total(parts)
            row = dict(zip(self._keys, key, strict=True)) | {name: getattr(whole, name) for name in _AMOUNTS}
            if not connection.execute(self._add, {f"for_{name}": value for name, value in row.items()}).rowcount:
                connection.execute(self._table.insert(), row)


_BY_CAMPAIGN = _Totals(tables.spending)
_BY_PROFILE = _Totals(tables.profile_spending)


def charge(connection: sa.Connection, calls: Sequence[ModelCall]) -> None:
    """Adds calls to the totals. A call that is already stored is not charged again."""
    if not calls:
        return
    new = {(call.campaign_id, call.key): call for call in calls}
    held = tables.model_calls.c
    for row in connection.execute(sa.select(held.campaign_id, held.key).where(held.key.in_([key for _, key in new]))):
        new.pop((row.campaign_id, row.key), None)
    insert_new(connection, tables.model_calls, [tables.row(call, "campaign_id", "key") for call in new.values()])
    _BY_CAMPAIGN.add(connection, (((call.campaign_id, call.role), call.spend) for call in new.values()))
    day = _today()
    _BY_PROFILE.add(connection, (((call.profile, day), call.spend) for call in new.values() if call.profile))


def by_role(connection: sa.Connection, campaign_id: str) -> dict[str, Spend]:
    rows = connection.execute(tables.spending.select().where(_totals.campaign_id == campaign_id)).mappings()
    return {row["role"]: Spend(**{name: row[name] for name in _AMOUNTS}) for row in rows}


def of_profile_today(connection: sa.Connection, profile: str) -> Spend:
    table = tables.profile_spending
    row = connection.execute(table.select().where(table.c.profile == profile, table.c.day == _today())).first()
    return Spend(**{name: getattr(row, name) for name in _AMOUNTS}) if row else Spend()


def _today() -> str:
    return datetime.now(UTC).date().isoformat()
