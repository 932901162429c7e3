"""Divides a limit on calls at once among the processes that make them."""

from collections.abc import Mapping

import sqlalchemy as sa

from hardbank.services.verdict_store.tables import slot_leases
from hardbank.shared.database import leases
from hardbank.v1.verdict_store_pb2 import LeaseSlotsRequest, LeaseSlotsResponse

_TURN_SECONDS = 5  # Slots that do not divide evenly go round, so that a limit of one starves nobody.


def lease(connection: sa.Connection, request: LeaseSlotsRequest, seconds: float) -> LeaseSlotsResponse:
    """Takes, renews or returns a process's share of the slots.

    A slot is granted only after its last holder has said that it gave it up, or has lost its lease.
    """
    holder, columns = request.holder_id, slot_leases.c
    if not (request.wanted or request.held):
        leases.release(connection, slot_leases, holder)
        return LeaseSlotsResponse()
    stated = {"pool": request.pool, "wanted": request.wanted, "held": request.held}
    now = leases.renew(connection, slot_leases, holder, seconds, **stated)
    rows = connection.execute(slot_leases.select().where(columns.pool == request.pool)).all()
    share = fair_shares(request.limit, {row.holder: row.wanted for row in rows}, int(now // _TURN_SECONDS))[holder]
    granted = max(min(share, request.limit - sum(row.held for row in rows if row.holder != holder)), 0)
    if granted > request.held:
        connection.execute(slot_leases.update().where(columns.holder == holder).values(held=granted))
    response = LeaseSlotsResponse(granted=granted, share=share)
    response.lifetime.FromNanoseconds(int(seconds * 1e9))
    return response


def fair_shares(limit: int, wanted: Mapping[str, int], turn: int) -> dict[str, int]:
    """Equal shares, with what one does not want going to the others."""
    shares, left = {}, sorted(wanted, key=lambda holder: wanted[holder], reverse=True)
    while left and wanted[left[-1]] <= limit // len(left):
        holder = left.pop()
        shares[holder] = wanted[holder]
        limit -= wanted[holder]
    for place, holder in enumerate(sorted(left)):
        shares[holder] = limit // len(left) + ((place + turn) % len(left) < limit % len(left))
    return shares
