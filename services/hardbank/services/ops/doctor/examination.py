"""Checks what some services need of this process and machine. It needs none of them to be running."""

import asyncio
import os
import stat
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from importlib import import_module
from pathlib import Path

from hardbank.services.ops.doctor import database
from hardbank.services.ops.doctor.models import of_model
from hardbank.services.ops.specs import specs_of, stores_of
from hardbank.shared import names
from hardbank.shared.access import credentials
from hardbank.shared.config.profiles import NONE
from hardbank.shared.config.settings import HardbankSection
from hardbank.shared.maintenance.checks import Subject, of_folder, of_variables
from hardbank.shared.models.registry import is_model
from hardbank.shared.rpc.security import server_credentials
from hardbank.shared.telemetry.export import Exporter
from hardbank.v1.ops_pb2 import Check, DiagnoseRequest

_ROLES = {
    names.AGENT_GATE: ("solver", "checker", "holdout"),
    names.MIRROR_GEN: ("writer",),
    names.MATERIALS: ("captioner", "transcriber"),
    names.COMPARISON: ("analyst",),
}


async def examine(services: Collection[str], config: HardbankSection, asked: DiagnoseRequest) -> list[Check]:
    models = [
        of_model(", ".join(uses), spec, config.profiles, call=asked.call_models and not _transcribes(spec, config))
        for spec, uses in _models(services, config, asked).items()
    ]
    of_machine, of_models = await asyncio.gather(
        asyncio.to_thread(list, _of_machine(services, config)), asyncio.gather(*models)
    )
    return [*of_models, *of_machine]


def _transcribes(spec: str, config: HardbankSection) -> bool:
    """Such a model takes no chat."""
    return spec == config.transcriber or (spec in config.profiles and config.profiles[spec].audio_price is not None)


def _models(services: Collection[str], config: HardbankSection, asked: DiagnoseRequest) -> dict[str, list[str]]:
    """What each spec is used as. Any profile can be a solver, and a model's a writer too."""
    uses = [(getattr(config, role), role) for service in services for role in _ROLES.get(service, ())]
    for name, profile in config.profiles.items():
        if names.AGENT_GATE in services or (names.MIRROR_GEN in services and is_model(profile.spec or name)):
            uses.append((name, f"profile {name}"))
    if names.AGENT_GATE in services:
        uses += [(model.spec, f"model {place}") for place, model in enumerate(asked.models, 1)]
    found: dict[str, list[str]] = {}
    for spec, use in uses:
        if spec and spec != NONE:
            found.setdefault(spec, []).append(use)
    return found


def _of_machine(services: Collection[str], config: HardbankSection) -> Iterator[Check]:
    yield from _catching("config", partial(_of_server, config))
    yield from _catching("disk", partial(_of_home, config.home))
    yield from _catching("services", partial(_of_services, services, config))


def _of_services(services: Collection[str], config: HardbankSection) -> Iterator[Check]:
    for service in services:
        import_module(f"hardbank.services.{service.replace('-', '_')}.servicer")
    stores = [store for service in services for store in stores_of(service).values()]
    yield from _catching("database", partial(database.of_stores, stores, config))
    for spec in (spec for service in services for spec in specs_of(service)):
        yield from _catching("services", partial(spec.examine, config))


def _of_server(config: HardbankSection) -> Iterator[Check]:
    yield from of_variables()
    if config.tls_cert or config.tls_key:
        remedy = "Set tls_cert and tls_key to the PEM files of a certificate and its key."
        yield Subject("config", "TLS").trying(
            lambda: server_credentials(config), "the key fits the certificate", remedy
        )
    if os.environ.get(variable := credentials.SERVICE_KEY_VARIABLE):
        remedy = "Give every service the same new key."
        yield Subject("config", variable).trying(credentials.given_service_key, "set", remedy)
    if any(name.startswith("OTEL_EXPORTER_") for name in os.environ):
        remedy = "Correct the OTEL_ variables."
        yield Subject("config", "OTLP export").trying(lambda: Exporter().close(), "the settings are valid", remedy)


def _of_home(home: Path) -> Iterator[Check]:
    yield (found := of_folder("home", home, "--home or HARDBANK_HOME"))
    if not found.remedy and home.is_dir() and home.stat().st_mode & (stat.S_IROTH | stat.S_IXOTH):
        yield Subject("disk", "home's permissions").warning(
            "every user of this machine can enter the home, which holds answer keys", f"chmod o-rwx {home}"
        )


def _catching(area: str, checks: Callable[[], Iterable[Check]]) -> Iterator[Check]:
    """A fault that no check foresaw must not hide the others' findings."""
    try:
        yield from checks()
    except ImportError as error:
        yield Subject(area, "installation").failed(error, "Install hardbank again.")
    except Exception as error:
        cause = getattr(error, "orig", error)  # SQLAlchemy's own message quotes the statement.
        yield Subject(area, area).failed(f"the check itself failed: {cause!r}", "Mend what it names, and check again.")
