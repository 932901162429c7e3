"""The store of paid calls: a client of VerdictStore that sends many small reads and writes in few RPCs."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

from hardbank.shared.batching import Batcher
from hardbank.shared.calls.batches import BatchStore
from hardbank.shared.calls.slots import LeasedSlots
from hardbank.shared.calls.spending import BUDGET, CAPS, total
from hardbank.shared.config.settings import Profile
from hardbank.shared.errors import HaltedError
from hardbank.shared.rpc.peers import Peers
from hardbank.shared.telemetry.context import current_subject
from hardbank.v1.batch_pb2 import BatchLine
from hardbank.v1.model_pb2 import CallLimits, Spend
from hardbank.v1.verdict_pb2 import Attempt, ModelCall, WriterCall
from hardbank.v1.verdict_store_pb2 import FindCallsRequest, GetProfileSpendRequest, GetSpendRequest, RecordRequest

# For each kind of call, its field in FindCallsResponse and that of its keys in FindCallsRequest.
_KINDS = {
    "attempts": "attempt_keys",
    "writer_calls": "writer_call_keys",
    "model_calls": "model_call_keys",
    "batch_lines": "batch_line_keys",
}
# Calls that start together end together, and each slot then stands idle until all their replies have been handled.
# Pacing spreads them out. It takes more CPU time, which is scarce only with a model faster than this.
_SLOW_MILLISECONDS = 100


@dataclass(frozen=True)
class Budget:
    """Caps on calls, tokens and cost, and what counts against them: what is paid for, and the batches that are out."""

    caps: Mapping[str, float]  # Each name ends in what it caps.
    spent: Spend
    explain: Callable[[str, float], str]

    def reached(self, *more: Spend) -> HaltedError | None:
        """The error to halt with if no further call may be made, once `more` is spent too."""
        spent = total((self.spent, *more))
        used = {"calls": spent.calls, "tokens": spent.input_tokens + spent.output_tokens, "cost": spent.cost}
        for name, cap in self.caps.items():
            if used[name.partition("_")[2]] >= cap:
                return HaltedError(self.explain(name, cap), reason=BUDGET)
        return None


class ProfileQuota:
    """A profile's limit on calls at once, and its daily caps. It may have neither."""

    def __init__(self, peers: Peers, profile: Profile) -> None:
        self._name = profile.name
        self._store = peers.verdict_store
        self._slots = profile.concurrency and LeasedSlots(peers, f"profile/{profile.name}", profile.concurrency)
        self._caps = profile.model_dump(include={"daily_calls", "daily_tokens", "daily_cost"}, exclude_none=True)
        self._spent: Batcher[None, Spend] = Batcher(self._add_up)

    def held(self) -> AbstractAsyncContextManager[None]:
        """Hold it from before a paid call until that is stored."""
        return self._held() if self._slots or self._caps else nullcontext()

    @asynccontextmanager
    async def _held(self) -> AsyncIterator[None]:
        async with self._slots or nullcontext():
            await self.require_budget()
            yield

    async def require_budget(self) -> None:
        if self._caps and (halt := (await self.budget()).reached()):
            raise halt

    async def budget(self) -> Budget:
        return Budget(self._caps, await self._spent.submit(None) if self._caps else Spend(), self._explain)

    def _explain(self, name: str, cap: float) -> str:
        return (
            f'the profile "{self._name}" has reached its {name} of {cap:.10g}. '
            "Resume after midnight UTC, or raise that in the config"
        )

    async def _add_up(self, callers: list[None]) -> list[Spend]:
        spent = await self._store.GetProfileSpend(GetProfileSpendRequest(profile=self._name))
        return [total((spent.today, spent.reserved))] * len(callers)


class _Lookup(NamedTuple):
    campaign_id: str
    reuse: bool
    kind: str
    key: str


class CallStore:
    def __init__(self, peers: Peers) -> None:
        self.batches = BatchStore(peers)
        self.unstored: list[ModelCall] = []  # Replies that are being checked. They count against the caps already.
        self._peers = peers
        self._quotas: dict[str, ProfileQuota] = {}
        self._writes: Batcher[bytes, None] = Batcher(self._write, weigh=len)
        self._reads: Batcher[_Lookup, Any] = Batcher(self._read, max_items=256)
        self._totals: Batcher[str, Spend] = Batcher(self._add_up)

    def record(self, records: RecordRequest, *, can_wait: bool = False) -> Awaitable[None]:
        """Done when the records are durable. They are committed together. With a slot held, they cannot wait."""
        is_slow = False
        for call in records.model_calls:
            call.question_id = call.question_id or current_subject().question_id
            is_slow |= call.latency.ToMilliseconds() > _SLOW_MILLISECONDS
        return self._writes.submit(records.SerializeToString(), can_wait=can_wait, paced=is_slow)

    async def flush(self) -> None:
        """Waits for the records of callers that have stopped waiting."""
        await self._writes.flush()

    def find_attempt(self, campaign_id: str, key: str, *, reuse: bool) -> Awaitable[Attempt | None]:
        return self._reads.submit(_Lookup(campaign_id, reuse, "attempts", key))

    def find_writer_call(self, campaign_id: str, key: str, *, reuse: bool) -> Awaitable[WriterCall | None]:
        return self._reads.submit(_Lookup(campaign_id, reuse, "writer_calls", key))

    def find_model_call(self, campaign_id: str, key: str, *, reuse: bool) -> asyncio.Future[ModelCall | None]:
        return self._reads.submit(_Lookup(campaign_id, reuse, "model_calls", key))

    def find_batch_line(self, campaign_id: str, key: str) -> Awaitable[BatchLine | None]:
        return self._reads.submit(_Lookup(campaign_id, False, "batch_lines", key))

    def quota_of(self, profile: Profile) -> ProfileQuota:
        if profile.name not in self._quotas:
            self._quotas[profile.name] = ProfileQuota(self._peers, profile)
        return self._quotas[profile.name]

    async def require_budget(self, campaign_id: str, limits: CallLimits) -> None:
        """Halts a campaign that has reached a cap. Call it before each paid call, so only those in flight overshoot."""
        if not any(map(limits.HasField, CAPS)):  # type: ignore[arg-type]
            return
        unstored = [call.spend for call in self.unstored if call.campaign_id == campaign_id]
        if halt := (await self.budget(campaign_id, limits)).reached(*unstored):
            raise halt

    async def budget(self, campaign_id: str, limits: CallLimits) -> Budget:
        caps = {name: getattr(limits, name) for name in CAPS if limits.HasField(name)}  # type: ignore[arg-type]
        return Budget(caps, await self._totals.submit(campaign_id) if caps else Spend(), _explain_cap)

    async def _write(self, batch: list[bytes]) -> list[None]:
        await self._peers.verdict_store.Record(RecordRequest.FromString(b"".join(batch)))  # Parsing merges them.
        return [None] * len(batch)

    async def _read(self, batch: list[_Lookup]) -> list[Any]:
        requests: dict[tuple[str, bool], FindCallsRequest] = defaultdict(FindCallsRequest)
        for lookup in batch:
            getattr(requests[lookup.campaign_id, lookup.reuse], _KINDS[lookup.kind]).append(lookup.key)
        found: dict[_Lookup, Any] = {}
        for (campaign_id, reuse), request in requests.items():
            request.campaign_id, request.reuse = campaign_id, reuse
            calls = await self._peers.verdict_store.FindCalls(request)
            found |= {
                _Lookup(campaign_id, reuse, kind, call.key): call for kind in _KINDS for call in getattr(calls, kind)
            }
        return [found.get(lookup) for lookup in batch]

    async def _add_up(self, batch: list[str]) -> list[Spend]:
        spent = {each: await self._peers.verdict_store.GetSpend(GetSpendRequest(campaign_id=each)) for each in {*batch}}
        return [total((spent[each].total, spent[each].reserved)) for each in batch]


def _explain_cap(name: str, cap: float) -> str:
    return f"it has reached its cap on {name.removeprefix('max_')}, which is {cap:.10g}. Raise the cap to go on"
