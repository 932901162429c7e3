"""Finds each service's MaintenanceSpec. None is loaded before it is needed."""

from dataclasses import replace
from importlib import import_module

import sqlalchemy as sa

from hardbank.shared import names
from hardbank.shared.maintenance.stores import MaintenanceSpec, Store
from hardbank.v1.ops_pb2 import OperationResult

# Otherwise a service's spec is in the package of its own name.
_PACKAGES = {
    names.ORCHESTRATOR: ("orchestrator", "webhooks", "access", "ops"),
    names.AGENT_GATE: (),
    names.MIRROR_GEN: (),
}


def specs_of(service: str) -> list[MaintenanceSpec]:
    if service in (names.REVIEW, names.COMPARISON):  # Each has a store, and no actions or checks of its own.
        return [MaintenanceSpec([import_module(f"hardbank.services.{service}.store").STORE])]
    packages = _PACKAGES.get(service, [service.replace("-", "_")])
    return [import_module(f"hardbank.services.{package}.maintenance").MAINTENANCE for package in packages]


def stores_of(service: str) -> dict[str, Store]:
    """The service's stores by name. Specs that name the same store share its transactions."""
    stores: dict[str, Store] = {}
    for store in (store for spec in specs_of(service) for store in spec.stores):
        stores[store.name] = _joined(stores[store.name], store) if store.name in stores else store
    return stores


def _joined(owner: Store, guest: Store) -> Store:
    def after_restore(connection: sa.Connection, result: OperationResult) -> None:
        owner.after_restore(connection, result)
        guest.after_restore(connection, result)

    def secrets(connection: sa.Connection) -> list[str]:
        return [*owner.secrets(connection), *guest.secrets(connection)]

    migrations, metadata = {**owner.migrations, **guest.migrations}, [*owner.metadata, *guest.metadata]
    return replace(owner, migrations=migrations, metadata=metadata, after_restore=after_restore, secrets=secrets)
