"""Meters each request of one call to a model: its tries, its checks for a cut prompt, and the probes in an outage."""

import io
import time
import uuid
import wave
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Protocol

from hardbank.shared.calls.spending import failed_call, priced
from hardbank.shared.calls.store import CallStore, ProfileQuota
from hardbank.shared.config.settings import Profile
from hardbank.shared.models.cut_prompts import TAG
from hardbank.shared.models.errors import ModelError
from hardbank.shared.models.failure import Cause, Failure, Reach
from hardbank.shared.models.meter import Meter
from hardbank.shared.models.outages import Breaker
from hardbank.shared.models.tokens import estimate_tokens
from hardbank.shared.models.types import Audio, Chat, Completion, Message
from hardbank.v1.model_pb2 import CallLimits, Spend
from hardbank.v1.verdict_pb2 import ModelCall
from hardbank.v1.verdict_store_pb2 import RecordRequest

if TYPE_CHECKING:
    from hardbank.shared.models.client import ModelClient

_OF_THE_SERVER = (Cause.OUTAGE, Cause.REFUSED, Cause.REDIRECT)
_FAILURES_OF_AN_OUTAGE = 16  # Eight calls at once are held before their last tries.
_SHORT_PROBES = 2  # Then a real request is repeated, since a server may answer only short ones.
_SAMPLE_RATE = 16_000


class Model(Protocol):
    """As much of `metered.Model` as its meters use."""

    name: str
    profile: Profile
    quota: ProfileQuota
    client: "ModelClient"

    def charged(self, campaign_id: str, role: str, key: str, completion: Completion) -> ModelCall: ...


class Account(Protocol):
    """As much of `metered.Account` as the meters use."""

    @property
    def campaign_id(self) -> str: ...
    @property
    def role(self) -> str: ...
    @property
    def limits(self) -> CallLimits: ...
    @property
    def before_call(self) -> Callable[[], None]: ...


class CampaignMeter(Meter):
    """Checks the caps before each request, and charges each one whose reply the caller does not store."""

    def __init__(self, model: Model, call_store: CallStore, account: Account) -> None:
        self._model = model
        self._call_store = call_store
        self._account = account
        self._storing: list[Awaitable[None]] = []

    async def before(self, chat: Chat) -> None:
        await self.settle()
        await self._model.quota.require_budget()
        await self._call_store.require_budget(self._account.campaign_id, self._account.limits)

    def unused(self, completion: Completion) -> None:
        self._store(self._model.charged(self._account.campaign_id, "preflight", uuid.uuid4().hex, completion))

    def failed(self, chat: Chat, failure: Failure) -> None:
        profile, (read, written), seconds = self._model.profile, failure.usage, 0.0
        if failure.reach is Reach.SERVED:
            read, seconds = read or estimate_tokens(chat), chat.audio.seconds if chat.audio else 0
        spend = Spend() if failure.reach is Reach.UNSENT else priced(profile, 1, read, written, audio_seconds=seconds)
        cause = f"{self._model.name}: {self._model.client.provider.address.quoted(failure.said)}"
        self._store(failed_call(self._account.campaign_id, self._account.role, profile, spend, cause))

    async def settle(self) -> None:
        """Waits until all that it has charged is durable."""
        while self._storing:
            await self._storing.pop()

    def _store(self, call: ModelCall) -> None:
        self._storing.append(self._call_store.record(RecordRequest(model_calls=[call])))


class CallMeter(CampaignMeter):
    """For a call that does the campaign's work. It is held back while its model is down. Close it once it is stored."""

    def __init__(self, model: Model, call_store: CallStore, account: Account, breaker: Breaker | None) -> None:
        super().__init__(model, call_store, account)
        self._breaker = breaker
        self._recoveries = breaker.recoveries if breaker else None  # None once it may not start again.
        self._began = 0.0
        self.has_sent = False
        self._reply: Completion | None = None
        self._unstored: ModelCall | None = None

    @property
    def for_checks(self) -> Meter:
        return _CheckMeter(self)

    async def before(self, chat: Chat) -> None:
        await self.settle()
        if await self._held(chat) or self.has_sent:
            self._account.before_call()
            await self._model.quota.require_budget()
        await self._call_store.require_budget(self._account.campaign_id, self._account.limits)
        self._began, self.has_sent = time.monotonic(), True

    def answered(self, chat: Chat, completion: Completion) -> None:
        self._reply = completion
        if self._breaker:
            self._breaker.succeeded(self._began)
            self._breaker.known_good = _Answered(chat)

    def unused(self, completion: Completion) -> None:
        super().unused(completion)
        if completion is self._reply:
            self.close()

    def failed(self, chat: Chat, failure: Failure) -> None:
        super().failed(chat, failure)
        if self._breaker and failure.cause in _OF_THE_SERVER:
            self._breaker.failed(self._began, self._said(failure), 1 / _FAILURES_OF_AN_OUTAGE)

    async def was_outage(self, chat: Chat, failure: Failure) -> bool:
        if not (breaker := self._breaker) or failure.cause not in (Cause.OUTAGE, Cause.THROTTLED):
            return False
        if failure.cause is Cause.THROTTLED:  # Only a call that has waited in vain counts.
            breaker.failed(self._began, self._said(failure), 1)
        breaker.doubt()
        await self._held(chat)
        if self._recoveries in (None, breaker.recoveries):
            return False
        self._recoveries = None
        return True

    def close(self) -> None:
        if self._unstored:
            self._call_store.unstored.remove(self._unstored)
        self._reply = self._unstored = None

    async def before_check(self, chat: Chat) -> None:
        if self._reply and not self._unstored:
            self._unstored = self._model.charged(self._account.campaign_id, "", "", self._reply)
            self._call_store.unstored.append(self._unstored)
        await super().before(chat)

    async def _held(self, chat: Chat) -> bool:
        if not (breaker := self._breaker):
            return False

        async def probe(_: int, timeout: float) -> None:
            self._account.before_call()
            answered: _Answered | None = breaker.known_good
            request = answered.chat if answered and answered.short_probes >= _SHORT_PROBES else _short(chat)
            began, meter = time.monotonic(), _CheckMeter(self)
            with suppress(ModelError):
                self.unused(await self._model.client.unchecked(request, timeout=timeout, max_tries=0, meter=meter))
                if answered:
                    answered.short_probes = 0 if request is answered.chat else answered.short_probes + 1
                breaker.succeeded(began)
                return
            breaker.failed(began, self._said(meter.failure) if meter.failure else "it kept throttling the calls", 0)

        return await breaker.wait(probe, self._account.limits.timeout.ToNanoseconds() / 1e9)

    def _said(self, failure: Failure) -> str:
        return self._model.client.provider.address.quoted(failure.said)


class _CheckMeter(Meter):
    def __init__(self, call: CallMeter) -> None:
        self.failure: Failure | None = None
        self._call = call

    async def before(self, chat: Chat) -> None:
        await self._call.before_check(chat)

    def unused(self, completion: Completion) -> None:
        self._call.unused(completion)

    def failed(self, chat: Chat, failure: Failure) -> None:
        self.failure = failure
        CampaignMeter.failed(self._call, chat, failure)


class _Answered:
    """The latest request that was answered, and how many short probes have passed since."""

    def __init__(self, chat: Chat) -> None:
        self.chat = chat
        self.short_probes = 0


def _short(like: Chat) -> Chat:
    """A request that costs next to nothing."""
    if not like.audio:
        return Chat((Message("system", (f"This is a {TAG} check.",)), Message("user", ("Reply with OK.",))))
    with wave.open(silence := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, _SAMPLE_RATE, 0, "NONE", ""))
        file.writeframes(bytes(2 * _SAMPLE_RATE))
    return Chat((), audio=Audio(silence.getvalue(), 1))
