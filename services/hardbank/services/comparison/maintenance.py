"""Comparison's part in maintenance."""

from hardbank.services.comparison import store
from hardbank.shared.maintenance.stores import MaintenanceSpec

MAINTENANCE = MaintenanceSpec([store.STORE])
