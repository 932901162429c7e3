"""Has every process of an installation check itself."""

import asyncio
from collections.abc import Sequence

from hardbank.services.ops.calls import each_replica, stub_of
from hardbank.shared import names
from hardbank.shared.access.credentials import SERVICE_KEY_VARIABLE
from hardbank.shared.errors import UnauthenticatedError
from hardbank.shared.maintenance.checks import Subject
from hardbank.shared.rpc.peers import Peers
from hardbank.shared.rpc.status import as_ours
from hardbank.v1.maintenance_pb2 import ExamineRequest
from hardbank.v1.ops_pb2 import Check, DiagnoseRequest

_PROCESS_SECONDS = 150


async def diagnose(peers: Peers, asked: DiagnoseRequest) -> list[Check]:
    """A finding that several processes share is given once."""
    together: dict[int, list[str]] = {}
    for service in names.SERVICES:
        together.setdefault(id(peers.channels[service]), []).append(service)
    found = await asyncio.gather(*(_at_one_address(peers, services, asked) for services in together.values()))
    merged: dict[tuple[str, str, str], Check] = {}
    for services, checks in zip(together.values(), found, strict=True):
        for check in checks:
            first = merged.setdefault((check.area, check.name, check.detail), check)
            if check.area != "services":
                first.services.extend([service for service in services if service not in first.services])
    for check in merged.values():
        if len(check.services) == len(names.SERVICES):
            check.ClearField("services")
    return list(merged.values())


async def _at_one_address(peers: Peers, services: Sequence[str], asked: DiagnoseRequest) -> list[Check]:
    subject = Subject("services", "all services" if len(services) == len(names.SERVICES) else ", ".join(services))
    request, examine = ExamineRequest(services=services, asked=asked), stub_of(peers, services[0]).Examine
    answers = []
    try:
        async for answer in each_replica(examine, request, timeout=_PROCESS_SECONDS):
            answers.append(answer)  # noqa: PERF401 (those before a failure are kept)
    except Exception as error:
        failure = as_ours(error)
        if isinstance(failure, UnauthenticatedError):
            remedy = f"Give every service the same {SERVICE_KEY_VARIABLE}."
        else:
            remedy = f"Run `hardbank serve {' '.join(services)}`, or correct the Orchestrator's --peer for it."
        own = subject.failed(failure or repr(error), remedy)
    else:
        ours, running = names.hardbank_version(), names.counted(len(answers), "replica")
        if others := {answer.version for answer in answers} - {ours}:
            own = subject.warning(f"version {min(others)} runs here, and {ours} in front", "Finish the upgrade.")
        else:
            own = subject.ok(f"{running} answered")
    return [own, *(check for answer in answers for check in answer.checks)]
