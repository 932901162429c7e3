"""Whether each service answers. The front server's own health check cannot tell, for a service in another process."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from hardbank.clients.console.services import Services
from hardbank.shared import names
from hardbank.shared.errors import HardbankError, InvalidInputError, NotFoundError
from hardbank.v1.agent_gate_pb2 import DescribeSolverRequest
from hardbank.v1.comparison_pb2 import DescribeAnalystRequest
from hardbank.v1.materials_pb2 import GetMaterialRequest
from hardbank.v1.mirror_gen_pb2 import DescribeWriterRequest
from hardbank.v1.model_pb2 import ModelSpec
from hardbank.v1.orchestrator_pb2 import GetCampaignRequest
from hardbank.v1.review_pb2 import GetReviewRequest
from hardbank.v1.verdict_store_pb2 import GetBankRequest

_WAIT_SECONDS = 3
_NO_MODEL = ModelSpec(spec=" ")


class Probe(NamedTuple):
    service: str
    seconds: float
    problem: str


def probe_all(services: Services) -> list[Probe]:
    """Each is asked for something that does not exist, which costs it nothing. Its own refusal shows that it is up."""

    def probe(service: str, asked: tuple[Callable[..., Any], object]) -> Probe:
        (call, request), start, problem = asked, time.monotonic(), ""
        try:
            with services.calls():
                call(request, timeout=_WAIT_SECONDS)
        except (InvalidInputError, NotFoundError):
            pass
        except HardbankError as error:
            problem = str(error)
        return Probe(service, time.monotonic() - start, problem)

    with services.calls() as stubs:
        calls = {
            names.ORCHESTRATOR: (stubs.orchestrator.GetCampaign, GetCampaignRequest()),
            names.AGENT_GATE: (stubs.agent_gate.DescribeSolver, DescribeSolverRequest(solver=_NO_MODEL)),
            names.MIRROR_GEN: (stubs.mirror_gen.DescribeWriter, DescribeWriterRequest(writer=_NO_MODEL)),
            names.VERDICT_STORE: (stubs.verdict_store.GetBank, GetBankRequest()),
            names.MATERIALS: (stubs.materials.GetMaterial, GetMaterialRequest()),
            names.COMPARISON: (stubs.comparison.DescribeAnalyst, DescribeAnalystRequest(analyst=_NO_MODEL)),
            names.REVIEW: (stubs.review.GetReview, GetReviewRequest()),
        }
    with ThreadPoolExecutor(len(calls)) as threads:
        return list(threads.map(probe, calls, calls.values()))
