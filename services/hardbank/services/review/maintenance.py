"""Review's part in maintenance."""

from pathlib import Path

from hardbank.services.review import store
from hardbank.shared.maintenance.stores import Duties, Store

DUTIES = Duties([Store("review", {"review": Path(__file__).parent / "migrations"}, [store.metadata])])
