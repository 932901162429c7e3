"""Finds each service's part in maintenance. None is loaded before it is needed."""

from importlib import import_module

from hardbank.shared import names
from hardbank.shared.maintenance.stores import MaintenanceSpec

_STATELESS = (names.AGENT_GATE, names.MIRROR_GEN)


def maintenance_of(service: str) -> MaintenanceSpec:
    if service in _STATELESS:
        return MaintenanceSpec()
    duties: MaintenanceSpec = import_module(f"hardbank.services.{service.replace('-', '_')}.maintenance").MAINTENANCE
    return duties
