"""Comparison's part in maintenance."""

from pathlib import Path

from hardbank.services.comparison import store
from hardbank.shared.maintenance.stores import MaintenanceSpec, Store

_MIGRATIONS = Path(__file__).parent / "migrations"

MAINTENANCE = MaintenanceSpec([Store("comparison", {"comparison": _MIGRATIONS}, [store.metadata])])
