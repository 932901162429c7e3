"""The user's own agent, as a `Solver` gRPC service."""

from collections.abc import Callable

import grpc

from hardbank.services.agent_gate.solvers.base import CallError, Job, read_response
from hardbank.services.agent_gate.solvers.own_agent import OwnAgent
from hardbank.shared.config.settings import Profile
from hardbank.v1.solver_pb2 import AnswerRequest
from hardbank.v1.solver_pb2_grpc import SolverStub
from hardbank.v1.verdict_pb2 import Attempt

_TRANSIENT = ("UNAVAILABLE", "DEADLINE_EXCEEDED", "RESOURCE_EXHAUSTED", "ABORTED", "INTERNAL", "UNKNOWN")


class GrpcAgent(OwnAgent):
    def __init__(self, profile: Profile, settings: object, channel_to: Callable[[str], grpc.aio.Channel]) -> None:
        super().__init__(profile, settings)
        self._stub = SolverStub(channel_to(self.url.netloc))

    async def answer(self, request: AnswerRequest, job: Job) -> Attempt:
        try:
            response = await self._stub.Answer(request, timeout=job.timeout, metadata=tuple(self.headers().items()))
        except grpc.aio.AioRpcError as error:
            code = error.code().name
            raise CallError(f"{code} {self.quoted(error.details() or '')}", transient=code in _TRANSIENT) from error
        return read_response(response, request.options)
