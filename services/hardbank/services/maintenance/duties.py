"""Finds each service's part in maintenance. None is loaded before it is needed."""

from importlib import import_module

from hardbank.shared import names
from hardbank.shared.maintenance.stores import Duties

_STATELESS = (names.AGENT_GATE, names.MIRROR_GEN)


def duties_of(service: str) -> Duties:
    if service in _STATELESS:
        return Duties()
    duties: Duties = import_module(f"hardbank.services.{service.replace('-', '_')}.maintenance").DUTIES
    return duties
