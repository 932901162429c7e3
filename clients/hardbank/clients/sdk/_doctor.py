"""Checks an installation, however broken it is. It starts no services, and makes no home."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path

import grpc

from hardbank.clients.hosting.home import Home, Owner
from hardbank.clients.hosting.services import examine_here
from hardbank.shared import names
from hardbank.shared.access.credentials import sendable
from hardbank.shared.config.settings import DEFAULT_FILE, Config, HardbankSection
from hardbank.shared.errors import HardbankError, InvalidInputError, NotAllowedError, UnauthenticatedError
from hardbank.shared.maintenance.checks import AREAS, Subject, of_variables
from hardbank.shared.rpc.security import each_address, open_channel
from hardbank.shared.rpc.status import from_rpc_error
from hardbank.v1.access_pb2 import GetCallerRequest
from hardbank.v1.access_pb2_grpc import AccessServiceStub
from hardbank.v1.model_pb2 import ModelSpec
from hardbank.v1.ops_pb2 import Check, DiagnoseRequest
from hardbank.v1.ops_pb2_grpc import OpsServiceStub

_GREETING_SECONDS = 45  # A server waits 30 s for its database before it says so.
_DIAGNOSIS_SECONDS = 600
_SERVER = Subject("services", "server")


def diagnose(
    *,
    server: str | None = None,
    token: str | None = None,
    home: str | Path | None = None,
    config: str | Path | None = None,
    models: Sequence[str] = (),
    call_models: bool = False,
) -> list[Check]:
    """Asks the server if there is one, and otherwise checks this machine. Only `call_models` costs money."""
    checks: list[Check] = []
    ours = _load(config, checks, server=server, home=home)
    asked = DiagnoseRequest(models=[ModelSpec(spec=spec) for spec in models], call_models=call_models)
    token = token or os.environ.get("HARDBANK_TOKEN")
    checks += of_variables()
    if ours.server:
        for address in each_address(ours.server):  # One would answer for its own process alone.
            checks += _of_server(address, ours, token, asked)
    else:
        checks += _of_home(ours, token, asked)
    distinct = {(check.area, check.name, check.detail): check for check in checks}
    return sorted(distinct.values(), key=lambda check: (*AREAS, check.area).index(check.area))


def _load(path: str | Path | None, checks: list[Check], **flags: object) -> HardbankSection:
    """Loads the config without the parts that cannot be read, so that the other checks can still run."""
    path = path or os.environ.get("HARDBANK_CONFIG") or (DEFAULT_FILE if DEFAULT_FILE.is_file() else None)
    subject = Subject("config", "file")
    variables = {name: value for name, value in os.environ.items() if name.startswith("HARDBANK_")}
    try:
        Config.load(path, {}, lambda warning: checks.append(subject.warning(warning, "Move or rename it.")))
        checks.append(subject.ok(f"{path} is valid" if path else "there is none, so the defaults hold"))
    except HardbankError as error:
        checks.append(subject.failed(error, "Correct it. The checks below were made without it."))
        path = os.devnull
    for name in list(variables):
        try:
            Config.load(os.devnull, {name: variables[name]}, lambda _: None)
        except HardbankError as error:
            checks.append(Subject("config", name).failed(error, "Correct it. The checks below were made without it."))
            del variables[name]
    return Config.load(path, variables, lambda _: None, **flags).hardbank


def _of_home(config: HardbankSection, token: str | None, asked: DiagnoseRequest) -> Iterator[Check]:
    owner = _owner(config.home)
    if owner and owner.long_lived:
        found = list(_of_server(owner.socket if owner.is_ours else owner.address, config, token, asked, owner))
        yield from found
        if len(found) > 1:
            return
    elif owner:
        yield _SERVER.ok(f"none is running. A command, process {owner.pid}, is using the home")
    else:
        yield _SERVER.ok("none is running, so each command starts the services itself")
    try:
        yield from examine_here(config, asked)
    except ImportError as error:
        yield Subject("services", "installation").failed(error, "Install hardbank again.")


def _owner(path: Path) -> Owner | None:
    with suppress(OSError, InvalidInputError):
        if (path / "run" / "owner.json").exists():
            home = Home(path)
            if not home.try_to_own():
                return home.owner()
            home.release()
    return None


def _of_server(
    address: str, config: HardbankSection, token: str | None, asked: DiagnoseRequest, owner: Owner | None = None
) -> Iterator[Check]:
    """A server's checks, or a single failed one if it could not be asked."""
    shown = f"{owner.address}, process {owner.pid}," if owner else address
    try:
        with closing(open_channel(address, config, token and sendable(token, "a token"))) as channel:
            AccessServiceStub(channel).GetCaller(GetCallerRequest(), timeout=_GREETING_SECONDS)
            found = OpsServiceStub(channel).Diagnose(asked, timeout=_DIAGNOSIS_SECONDS)
    except HardbankError as error:
        yield _SERVER.failed(error, "Correct the address, the token or tls_ca.")
    except grpc.RpcError as error:
        yield _refusal(shown, from_rpc_error(error))
    else:
        if found.version == (ours := names.hardbank_version()):
            yield _SERVER.ok(f"{shown} runs version {ours}")
        else:
            yield _SERVER.warning(f"{shown} runs version {found.version}, and this is {ours}", "Upgrade the older one.")
        yield from found.checks


def _refusal(shown: str, error: HardbankError) -> Check:
    if isinstance(error, UnauthenticatedError | NotAllowedError):
        role = "admin" if error.reason == "INLINE_MODEL" else "operator"
        remedy = f"Set HARDBANK_TOKEN. An admin makes one with: hardbank token create NAME --role {role}"
        return Subject("services", "token").failed(error, remedy)
    if error.reason.startswith("DATABASE"):
        remedy = "Start the database. For its own checks, run doctor without --server where the server runs."
        return Subject("database", "the server's").failed(error, remedy)
    return _SERVER.failed(
        f"{shown} does not answer as hardbank: {error}",
        "Start or restart it with `hardbank serve`, or correct the address. For TLS, write grpcs:// or set tls_ca.",
    )
