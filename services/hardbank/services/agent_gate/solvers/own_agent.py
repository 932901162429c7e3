"""The user's own agent: what its kinds share, and the kind that speaks gRPC. `http_agent` has the other."""

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from urllib.parse import urlsplit

import grpc

from hardbank.services.agent_gate.solvers.base import CallError, Job, Solver, read_response
from hardbank.shared.access.addresses import HIDDEN, echoes_of
from hardbank.shared.calls.spending import priced
from hardbank.shared.config.settings import Profile
from hardbank.shared.errors import InvalidInputError, PreconditionError
from hardbank.shared.hashing import digest
from hardbank.shared.models.metered import Models
from hardbank.shared.telemetry.context import trace_headers
from hardbank.v1.model_pb2 import Forecast, ModelInfo, Spend
from hardbank.v1.solver_pb2 import AnswerRequest, AnswerResponse
from hardbank.v1.solver_pb2_grpc import SolverStub
from hardbank.v1.verdict_pb2 import Attempt, ModelCall

_TRANSIENT = ("UNAVAILABLE", "DEADLINE_EXCEEDED", "RESOURCE_EXHAUSTED", "ABORTED", "INTERNAL", "UNKNOWN")

ChannelTo = Callable[[str, bool, Path | None], grpc.aio.Channel]


class OwnAgent(Solver):
    def __init__(self, profile: Profile, settings: object, models: Models) -> None:
        try:
            self.url = urlsplit(profile.spec)
            has_address = self.url.hostname and self.url.port != 0 and not any(map(str.isspace, profile.spec))
        except ValueError:
            has_address = False
        if not has_address:
            raise InvalidInputError("the solver's address needs a valid host and port", reason="BAD_ADDRESS")
        if "@" in self.url.netloc:
            raise InvalidInputError(
                "the solver's address holds a password, which would be stored. Use a profile with api_key_env",
                reason="BAD_ADDRESS",
            )
        if self.url.query == HIDDEN:
            raise InvalidInputError(
                "the solver's address was copied from a campaign, which hides its query. Give the whole address",
                reason="BAD_ADDRESS",
            )
        self._echoes = echoes_of(profile.spec)
        self._profile = profile
        self._quota = models.call_store.quota_of(profile)
        self._key = _key(profile.api_key_env)
        address = f"{self.url.scheme}://{self.url.netloc}{self.url.path}"
        self.info = ModelInfo(
            name=f"{address} (revision {profile.revision})" if profile.revision else address,
            fingerprint=digest("own", profile.spec, settings),
            reusable=bool(profile.revision),  # Without one, anything may be behind the address by now.
            metered=True,
            priced=profile.input_price is not None,
        )

    async def forecast(self, request: AnswerRequest, job: Job) -> Forecast:
        return Forecast(likely=Spend(calls=1), most_calls=2)

    def quota(self) -> AbstractAsyncContextManager[None]:
        return self._quota.held()

    def charge(self, attempt: Attempt) -> ModelCall:
        spend = priced(self._profile, 1, attempt.usage.input_tokens, attempt.usage.output_tokens)
        return ModelCall(spend=spend, profile=self._profile.name, latency=attempt.latency)

    def headers(self) -> dict[str, str]:
        return trace_headers() | ({"authorization": f"Bearer {self._key}"} if self._key else {})

    def quoted(self, text: str) -> str:
        """Part of an error reply, fit to be stored."""
        return " ".join(self._without_secrets(text).split())[:200]

    def read(self, response: AnswerResponse, options: Sequence[str]) -> Attempt:
        attempt = read_response(response, options)
        attempt.reply = self._without_secrets(attempt.reply)
        return attempt

    def _without_secrets(self, text: str) -> str:
        text = text.replace(self._key, "[key]") if self._key else text
        return self._echoes.sub(HIDDEN, text) if self._echoes else text


class GrpcAgent(OwnAgent):
    def __init__(self, profile: Profile, settings: object, models: Models, channel_to: ChannelTo) -> None:
        super().__init__(profile, settings, models)
        self._stub = SolverStub(channel_to(self.url.netloc, self.url.scheme == "grpcs", profile.tls_ca))

    async def answer(self, request: AnswerRequest, job: Job) -> Attempt:
        try:
            response = await self._stub.Answer(request, timeout=job.timeout, metadata=tuple(self.headers().items()))
        except grpc.aio.AioRpcError as error:
            code = error.code().name
            raise CallError(f"{code} {self.quoted(error.details() or '')}", transient=code in _TRANSIENT) from error
        return self.read(response, request.options)


def _key(variable: str) -> str:
    key = os.environ.get(variable, "").strip() if variable else ""
    if variable and not (key and key.isascii() and key.isprintable()):
        raise PreconditionError(f"the solver's profile needs a key in the variable {variable}", reason="NO_KEY")
    return key
