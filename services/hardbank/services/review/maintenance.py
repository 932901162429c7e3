"""Review's part in maintenance."""

from pathlib import Path

from hardbank.services.review import store
from hardbank.shared.maintenance.stores import MaintenanceSpec, Store

MAINTENANCE = MaintenanceSpec([Store("review", {"review": Path(__file__).parent / "migrations"}, [store.metadata])])
