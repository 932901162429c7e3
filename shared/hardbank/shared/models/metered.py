"""A model as the services use it: each call is checked against the caps, stored, charged and traced.

A call that is stored is not made again. Work of many calls resumes by running from its start over the stored replies.
"""

import json
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, closing, nullcontext
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, Any, NoReturn, Protocol
from weakref import WeakValueDictionary

from hardbank.shared.calls.limits import with_defaults
from hardbank.shared.calls.slots import LeasedSlots
from hardbank.shared.calls.spending import BUDGET, priced
from hardbank.shared.calls.store import CallStore
from hardbank.shared.config.profiles import resolve_profile
from hardbank.shared.config.settings import Profile
from hardbank.shared.domain.replies import final_text
from hardbank.shared.errors import HaltedError
from hardbank.shared.hashing import digest
from hardbank.shared.long_replies import off_loop
from hardbank.shared.models.errors import ModelHaltedError
from hardbank.shared.models.outages import Breakers
from hardbank.shared.models.prompts import Prompts
from hardbank.shared.models.request_meter import CallMeter, CampaignMeter
from hardbank.shared.models.types import Chat, Completion, Rehearsal
from hardbank.shared.telemetry.audit import Audit, Note
from hardbank.shared.wiring import Host
from hardbank.v1 import decision_pb2
from hardbank.v1.decision_pb2 import DECISION_KIND_GENERATE, Decision, DecisionKind
from hardbank.v1.model_pb2 import CallLimits, ModelInfo, ModelSpec, Preflight
from hardbank.v1.verdict_pb2 import ModelCall
from hardbank.v1.verdict_store_pb2 import RecordRequest

if TYPE_CHECKING:
    import aiohttp

    from hardbank.shared.models.batches.api import BatchApi
    from hardbank.shared.models.client import ModelClient, ModelClients


class CallGatherer(Protocol):
    """Takes a call for a later batch."""

    async def defer(
        self, model: "Model", api: "BatchApi", account: "Account", step: "Step", chat: Chat
    ) -> NoReturn: ...


@dataclass(frozen=True)
class Account:
    """The campaign and role that calls are charged to. `before_call` may raise to stop the work between two calls."""

    campaign_id: str
    role: str
    limits: CallLimits
    before_call: Callable[[], None] = lambda: None
    outbox: CallGatherer | None = None  # Set for work whose calls go in batches.
    batchable: bool = False  # Whether they would, in a campaign that uses batches.

    def direct(self) -> "Account":
        """For calls that never go in a batch."""
        return replace(self, outbox=None, batchable=False)


@dataclass(frozen=True)
class Step:
    """Names one call. `key` must cover all that its request depends on; `describe` puts its reply into words."""

    key: str
    name: str
    describe: Callable[[Completion], str]
    kind: DecisionKind.ValueType = DECISION_KIND_GENERATE
    given: dict[str, object] = field(default_factory=dict)
    shared: bool = False  # Any campaign's reply will do.


class Model:
    """A profile's model, with the call store, caps and audit trail around its client."""

    def __init__(
        self, profile: Profile, client: "ModelClient", call_store: CallStore, audit: Audit, breakers: Breakers
    ) -> None:
        self.profile = profile.served_at(client.provider.address.base_url)
        self.name = profile.spec
        self.client = client
        self._call_store = call_store
        self._breakers = breakers
        self.audit = audit
        self._identity = client.provider.identity()
        self.quota = call_store.quota_of(profile)

    def describe(self, prompts: Prompts | None, versions: Sequence[object] = (None,), **settings: object) -> ModelInfo:
        """Describes one use of the model.

        `versions` numbers the code that builds its requests, oldest first. One that brought settings of its own is
        a dict of those and its "version". `settings` is whatever else can change its output.
        """
        profile = self.profile

        def covering(prompts_hash: str, version: object) -> dict[str, object]:
            own = version if isinstance(version, dict) else {} if version is None else {"version": version}
            built_in = {"prompts": prompts_hash, **own}
            return {"model": self.name, "revision": profile.revision, **self._identity, **settings, **built_in}

        covered = covering(prompts.hash if prompts else "", versions[-1])
        earlier = [covering(*each) for each in product(prompts.hashes if prompts else [""], versions)]
        # A profile with no temperature was once sent 0, whatever its model.
        so_far = {digest(each | once) for each in earlier for once in ({}, {"temperature": profile.temperature})}
        shown = covered | {"base_url": self._identity["base_url"].partition("?")[0]}
        return ModelInfo(
            name=self.name,
            fingerprint=digest(covered),
            earlier_fingerprints=sorted(so_far - {digest(covered)}),
            needs_materials=True,
            reusable=True,
            metered=True,
            priced=profile.input_price is not None or profile.listing is not None,
            price_source=profile.listing.source if profile.listing else "",
            sees_frames=profile.sees_frames,
            settings_json=json.dumps(shown, sort_keys=True),
        )

    async def stored(self, account: Account, step: Step) -> Completion | None:
        call = await self._call_store.find_model_call(account.campaign_id, step.key, reuse=step.shared)
        if call is None:
            return None
        completion = Completion.model_validate_json(call.completion_json)
        # An earlier version may have left reasoning in it.
        completion.text = await off_loop(completion.length, final_text, completion.text)
        return None if completion.is_empty and call.campaign_id != account.campaign_id else completion

    async def has_stored(self, account: Account, key: str) -> bool:
        return await self._call_store.find_model_call(account.campaign_id, key, reuse=False) is not None

    async def chat(self, account: Account, step: Step, chat: Chat) -> Completion:
        """Raises ModelError when this call fails, and HaltedError when the campaign must pause."""
        return await self.stored(account, step) or await self.call(account, step, chat)

    async def call(self, account: Account, step: Step, chat: Chat) -> Completion:
        """With an outbox it raises Deferred instead of answering. The reply is stored when its batch is collected."""
        if account.outbox and self.profile.batch and (api := self.client.provider.batch_api()):
            account.before_call()
            await account.outbox.defer(self, api, account, step, chat)
        breaker = self._breakers.get(account.limits.stage_id, self.client, f"the model {self.name}")
        async with self.quota.held():
            with closing(CallMeter(self, self._call_store, account, breaker)) as meter:
                return await self._call(account, step, chat, meter)

    async def _call(self, account: Account, step: Step, chat: Chat, meter: CallMeter) -> Completion:
        account.before_call()
        trail: list[Decision] = []
        try:
            with self.audit.decision(step.name, step.kind, trail, model=self.name, **step.given) as note:
                started = time.monotonic_ns()
                completion = await self._send(account.limits, step, chat, trail, meter)
                note_reply(note, step, completion)
            call = self.charged(
                account.campaign_id, account.role, step.key, completion, chat.audio.seconds if chat.audio else 0
            )
            call.latency.FromNanoseconds(time.monotonic_ns() - started)
            if account.batchable and self.profile.batch:
                tokens = completion.input_tokens, completion.output_tokens
                call.batch_cost = priced(self.profile, 1, *tokens, batch=True).cost
        except Exception:
            if meter.has_sent:
                await self._call_store.record(RecordRequest(decisions=trail))
            await meter.settle()
            raise
        await self._call_store.record(RecordRequest(model_calls=[call], decisions=trail))
        await meter.settle()
        return completion

    async def require_room(self, account: Account, chat: Chat) -> None:
        """Raises ModelError if the server would cut the prompt. A batch's calls are checked before they are sent."""
        meter = CampaignMeter(self, self._call_store, account)
        try:
            await self.client.require_uncut(
                chat,
                Completion(ending="finished", usage_estimated=True),
                timeout=account.limits.timeout.ToNanoseconds() / 1e9,
                max_tries=account.limits.max_tries,
                meter=meter,
            )
        except ModelHaltedError as error:
            raise HaltedError(str(error), reason=error.reason) from error
        finally:
            await meter.settle()

    def charged(
        self, campaign_id: str, role: str, key: str, completion: Completion, audio_seconds: float = 0
    ) -> ModelCall:
        """A reply as it is stored, with its cost."""
        cache = completion.cached_tokens, completion.cache_write_tokens
        tokens = completion.input_tokens, completion.output_tokens, *cache
        return ModelCall(
            campaign_id=campaign_id,
            key=key,
            role=role,
            profile=self.profile.name,
            spend=priced(self.profile, 1, *tokens, batch=bool(completion.batch_id), audio_seconds=audio_seconds),
            completion_json=completion.model_dump_json(),
        )

    async def preflight(
        self, request: Preflight, info: ModelInfo, *, images: int, tools: bool, rehearsal: Rehearsal
    ) -> None:
        """Puts what it finds into `info`. Raises PreconditionError when the model cannot do the work.

        One that meets a cap is left in `info` for later.
        """
        side = self.profile.frame_side
        tried = [tool.name for tool in rehearsal.tools], [schema.__name__ for schema in rehearsal.schemas]
        key = digest("preflight", self.name, self._identity, images, side, tools, tried, rehearsal.context_tokens)
        call = await self._call_store.find_model_call(request.campaign_id, key, reuse=not request.fresh)
        if call is None:
            from hardbank.shared.models.preflight import preflight

            timeout = request.limits.timeout.ToNanoseconds() / 1e9 or 300
            size = (side, side * 9 // 16)
            meter = CampaignMeter(self, self._call_store, Account(request.campaign_id, "preflight", request.limits))
            async with self.quota.held():
                try:
                    found = await preflight(
                        self.client,
                        images=images,
                        tools=tools,
                        timeout=timeout,
                        frame_size=size,
                        rehearsal=rehearsal,
                        meter=meter,
                    )
                except HaltedError as error:
                    if error.reason != BUDGET:
                        raise
                    info.pending_preflight.CopyFrom(request)
                    return
                finally:
                    await meter.settle()
            call = ModelCall(campaign_id=request.campaign_id, key=key, role="preflight")  # Its requests are charged.
            call.completion_json = json.dumps(asdict(found))
            await self._call_store.record(RecordRequest(model_calls=[call]))
        abilities: dict[str, Any] = json.loads(call.completion_json)
        info.native_tools = abilities["tools"]
        info.sent_json = json.dumps(abilities["sent"], sort_keys=True)
        info.warnings.extend(abilities["warnings"])

    async def _send(
        self, limits: CallLimits, step: Step, chat: Chat, trail: list[Decision], meter: CallMeter
    ) -> Completion:
        def note_retry(cause: str) -> None:
            with self.audit.decision(step.name, step.kind, trail, model=self.name) as note:
                note.status = decision_pb2.DECISION_STATUS_RETRY
                note.say(f"The call to {self.name} failed, and was tried again: {cause}.")

        timeout = limits.timeout.ToNanoseconds() / 1e9
        try:
            return await self.client.chat(
                chat, timeout=timeout, max_tries=limits.max_tries, on_retry=note_retry, meter=meter
            )
        except ModelHaltedError as error:
            raise HaltedError(str(error), reason=error.reason) from error


class Models:
    """One service's models, with the audit trail and the call store that it shares with them."""

    def __init__(self, host: Host, service: str) -> None:
        self.audit = host.audit(service)
        self.call_store = CallStore(host.peers)
        self.breakers = Breakers(host.config.outage_seconds)
        self._host = host
        self._slots: WeakValueDictionary[tuple[str, int], LeasedSlots] = WeakValueDictionary()

    def slots(self, campaign_id: str, limits: CallLimits) -> AbstractAsyncContextManager[None]:
        """A campaign's limit on calls at once, where other replicas may make some. Elsewhere its caller keeps to it."""
        if not self._host.may_have_replicas:
            return nullcontext()
        concurrency = with_defaults(limits).concurrency
        new = LeasedSlots(self._host.peers, f"campaign/{campaign_id}", concurrency)
        return self._slots.setdefault((campaign_id, concurrency), new)

    def resolve(self, model: ModelSpec, role: str) -> Profile:
        return resolve_profile(self._host.config.profiles, model, role)

    def open(self, profile: Profile, *, transcribes: bool = False) -> Model:
        client = self._clients.get(profile.spec, profile, transcribes=transcribes)
        return Model(profile, client, self.call_store, self.audit, self.breakers)

    @cached_property
    def session(self) -> "aiohttp.ClientSession":
        """The service's pool of connections. The HTTP client loads on first use."""
        from hardbank.shared.http import open_session

        session = open_session()
        self._host.resources.push_async_callback(session.close)
        return session

    @cached_property
    def _clients(self) -> "ModelClients":
        from hardbank.shared.models.client import ModelClients

        return ModelClients(self._host.exporter, self.audit.service, self.session)


def note_reply(note: Note, step: Step, completion: Completion) -> None:
    note.say(
        step.describe(completion),
        reply=completion.transcript[-2000:],
        ending=completion.ending,
        input_tokens=completion.input_tokens,
        output_tokens=completion.output_tokens,
        sent=completion.sent,
    )
