"""Review's part in maintenance."""

from hardbank.services.review import store
from hardbank.shared.maintenance.stores import MaintenanceSpec

MAINTENANCE = MaintenanceSpec([store.STORE])
