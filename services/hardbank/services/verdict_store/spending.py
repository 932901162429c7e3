"""Metered calls, and each campaign's running totals, which are read before every capped call."""

from collections import defaultdict
from collections.abc import Sequence

import sqlalchemy as sa

from hardbank.services.verdict_store import tables
from hardbank.shared.database.engine import insert_new
from hardbank.shared.spending import total
from hardbank.v1.model_pb2 import Spend
from hardbank.v1.verdict_pb2 import ModelCall

_AMOUNTS = [field.name for field in Spend.DESCRIPTOR.fields]
_totals = tables.spending.c
_CHARGE = (
    tables.spending.update()
    .where(_totals.campaign_id == sa.bindparam("campaign"), _totals.role == sa.bindparam("for_role"))
    .values({name: _totals[name] + sa.bindparam(f"more_{name}") for name in _AMOUNTS})
)


def charge(connection: sa.Connection, calls: Sequence[ModelCall]) -> None:
    """A call that is already stored is not charged again."""
    if not calls:
        return
    new = {(call.campaign_id, call.key): call for call in calls}
    held = tables.model_calls.c
    for row in connection.execute(sa.select(held.campaign_id, held.key).where(held.key.in_([key for _, key in new]))):
        new.pop((row.campaign_id, row.key), None)
    rows = [
        {"campaign_id": call.campaign_id, "key": call.key, "body": call.SerializeToString()} for call in new.values()
    ]
    insert_new(connection, tables.model_calls, rows)

    charges: dict[tuple[str, str], list[Spend]] = defaultdict(list)
    for call in new.values():
        charges[call.campaign_id, call.role].append(call.spend)
    for (campaign_id, role), parts in charges.items():
        more = {name: getattr(total(parts), name) for name in _AMOUNTS}
        change = {"campaign": campaign_id, "for_role": role} | {f"more_{name}": more[name] for name in more}
        if not connection.execute(_CHARGE, change).rowcount:
            connection.execute(tables.spending.insert(), {"campaign_id": campaign_id, "role": role, **more})


def by_role(connection: sa.Connection, campaign_id: str) -> dict[str, Spend]:
    rows = connection.execute(tables.spending.select().where(_totals.campaign_id == campaign_id)).mappings()
    return {row["role"]: Spend(**{name: row[name] for name in _AMOUNTS}) for row in rows}
