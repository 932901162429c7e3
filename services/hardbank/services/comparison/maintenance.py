"""Comparison's part in maintenance."""

from pathlib import Path

from hardbank.services.comparison import store
from hardbank.shared.maintenance.stores import Duties, Store

DUTIES = Duties([Store("comparison", {"comparison": Path(__file__).parent / "migrations"}, [store.metadata])])
