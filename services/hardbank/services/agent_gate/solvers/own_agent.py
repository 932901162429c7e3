"""The user's own agent: what its kinds share, and the kind that speaks gRPC. `http_agent` has the other."""

import asyncio
import os
import time
import uuid
from abc import abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from copy import copy
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import grpc

from hardbank.services.agent_gate.solvers.base import CallError, Job, Solver, read_response
from hardbank.shared.access.addresses import HIDDEN, echoes_of
from hardbank.shared.calls.spending import failed_call, priced
from hardbank.shared.config.settings import Profile
from hardbank.shared.errors import InvalidInputError, PreconditionError
from hardbank.shared.hashing import digest
from hardbank.shared.long_replies import off_loop
from hardbank.shared.models.errors import NotAnsweringError
from hardbank.shared.models.metered import Models
from hardbank.shared.models.outages import Breaker
from hardbank.shared.telemetry.context import trace_headers
from hardbank.v1.model_pb2 import Forecast, ModelInfo, Spend
from hardbank.v1.solver_pb2 import AnswerRequest, AnswerResponse
from hardbank.v1.solver_pb2_grpc import SolverStub
from hardbank.v1.verdict_pb2 import Attempt, ModelCall
from hardbank.v1.verdict_store_pb2 import RecordRequest

_TRANSIENT = ("UNAVAILABLE", "DEADLINE_EXCEEDED", "RESOURCE_EXHAUSTED", "ABORTED", "INTERNAL", "UNKNOWN")
_UNSENT = ("failed to connect", "errors resolving", "DNS resolution failed")  # gRPC has no status of their own.
_QUESTIONS_OF_AN_OUTAGE = 40  # Retries do not count, since those of broken questions bunch up at a stage's end.
_QUESTIONS_OF_A_DOUBT = 8  # Enough for a probe before a question's last failure stands, if the agent has worked.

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
        if self.url.query.startswith(HIDDEN):
            raise InvalidInputError(
                "the solver's address was copied from a campaign, which hides its query. Give the whole address",
                reason="BAD_ADDRESS",
            )
        self._echoes = echoes_of(profile.spec)
        self._profile = profile
        self._models = models
        self._probes: list[AnswerRequest] | None = None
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

    @abstractmethod
    async def send(self, request: AnswerRequest, timeout: float) -> Attempt:
        """Makes one request, or raises CallError."""

    async def answer(self, request: AnswerRequest, job: Job) -> Attempt:
        breaker = self._models.breakers.get(job.account.limits.stage_id, self.info.fingerprint, self.info.name)
        if not breaker:
            return await self._metered(request, job, job.timeout, None)
        recoveries = breaker.recoveries
        await self._wait_out_outage(breaker, request, job)
        try:
            return await self._metered(request, job, job.timeout, breaker)
        except CallError as error:
            if not error.transient or job.tries < job.account.limits.max_tries:
                raise
            if breaker.known_good and breaker.weight >= _QUESTIONS_OF_A_DOUBT / _QUESTIONS_OF_AN_OUTAGE:
                breaker.doubt()
            await self._wait_out_outage(breaker, request, job)
            if breaker.recoveries == recoveries:
                raise
        return await self._metered(request, job, job.timeout, breaker)  # Its last try fell in an outage.

    async def _wait_out_outage(self, breaker: Breaker, request: AnswerRequest, job: Job) -> None:
        try:
            if await breaker.wait(partial(self._probe, breaker, request, job), job.timeout):
                await self._check_limits(job)
        except NotAnsweringError as error:
            raise CallError(str(error), transient=False) from error

    async def _metered(self, request: AnswerRequest, job: Job, timeout: float, breaker: Breaker | None) -> Attempt:
        """Charges a request that fails. One that is answered is charged with its attempt."""
        began = time.monotonic()
        try:
            attempt = await self.send(request, timeout)
        except asyncio.CancelledError:
            self._charge_failure(job, CallError("the campaign stopped before the reply came", transient=True))
            raise
        except CallError as error:
            if breaker:
                breaker.failed(began, str(error), (job.tries == 1) / _QUESTIONS_OF_AN_OUTAGE)
            await self._charge_failure(job, error)
            raise
        attempt.latency.FromNanoseconds(int((time.monotonic() - began) * 1e9))
        if breaker:
            breaker.succeeded(began)
            breaker.known_good = request
        return attempt

    def _charge_failure(self, job: Job, error: CallError) -> Awaitable[None]:
        spend = priced(self._profile, int(error.sent), error.usage.input_tokens, error.usage.output_tokens)
        call = failed_call(job.account.campaign_id, job.account.role, self._profile, spend, str(error))
        return self._models.call_store.record(RecordRequest(model_calls=[call]))

    async def _probe(self, breaker: Breaker, held: AnswerRequest, job: Job, number: int, timeout: float) -> None:
        """Every other probe is a question from elsewhere, since the last that worked may be of a video that broke."""
        if breaker.known_good and number % 2 == 0:
            request = copy(breaker.known_good)
        else:
            if self._probes is None:
                self._probes = [each async for each in job.probes()] if job.probes else []
            others = self._probes or [held]
            request = copy(others[(number // 2 if breaker.known_good else number) % len(others)])
        request.attempt_id = uuid.uuid4().hex  # So that the agent does not give a reply that it has kept.
        await self._check_limits(job)
        with suppress(CallError):
            call = self.charge(await self._metered(request, job, timeout, breaker))
            call.campaign_id, call.key, call.role = job.account.campaign_id, request.attempt_id, "preflight"
            await self._models.call_store.record(RecordRequest(model_calls=[call]))

    async def _check_limits(self, job: Job) -> None:
        job.account.before_call()
        await self._quota.require_budget()
        await self._models.call_store.require_budget(job.account.campaign_id, job.account.limits)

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

    async def send(self, request: AnswerRequest, timeout: float) -> Attempt:
        try:
            response = await self._stub.Answer(request, timeout=timeout, metadata=tuple(self.headers().items()))
        except grpc.aio.AioRpcError as error:
            code, said = error.code().name, error.details() or ""
            sent = not (code == "UNAVAILABLE" and said.startswith(_UNSENT))
            raise CallError(f"{code} {self.quoted(said)}", transient=code in _TRANSIENT, sent=sent) from error
        return await off_loop(response.ByteSize(), self.read, response, request.options)


def _key(variable: str) -> str:
    key = os.environ.get(variable, "").strip() if variable else ""
    if variable and not (key and key.isascii() and key.isprintable()):
        raise PreconditionError(f"the solver's profile needs a key in the variable {variable}", reason="NO_KEY")
    return key
