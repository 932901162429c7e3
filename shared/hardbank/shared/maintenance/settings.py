"""Checks the settings that are read only when they are used."""

import difflib
import os
from collections.abc import Iterator

from hardbank.shared.access import credentials
from hardbank.shared.config.settings import HardbankSection
from hardbank.shared.maintenance.checks import Subject
from hardbank.shared.rpc.security import server_credentials
from hardbank.shared.telemetry.export import Exporter
from hardbank.v1.ops_pb2 import Check

_PREFIX = "HARDBANK_"
_VARIABLES_ONLY = ("CONFIG", "REVIEWER", "SERVICE_KEY", "TOKEN", "TRACE_CONTENT")


def of_variables() -> Iterator[Check]:
    """Only near misses, since Kubernetes sets variables with this prefix too."""
    known = [*_VARIABLES_ONLY, *(name.upper() for name in HardbankSection.model_fields)]
    for variable in sorted(os.environ):
        name = variable.removeprefix(_PREFIX)
        if (
            name != variable
            and name not in known
            and (close := difflib.get_close_matches(name.upper(), known, 1, 0.85))
        ):
            yield Subject("config", variable).warning(
                "nothing reads this variable", f"Rename it to {_PREFIX}{close[0]}."
            )


def of_server(config: HardbankSection) -> Iterator[Check]:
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
