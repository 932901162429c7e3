"""How AgentGate and MirrorGen use VerdictStore: many small reads and writes, in few calls."""

from collections import defaultdict
from collections.abc import Awaitable
from typing import TYPE_CHECKING, NamedTuple

from hardbank.shared.batching import Batcher
from hardbank.v1.verdict_pb2 import Attempt, WriterCall
from hardbank.v1.verdict_store_pb2 import FindCallsRequest, RecordRequest

if TYPE_CHECKING:
    from hardbank.v1.verdict_store_pb2_grpc import VerdictStoreServiceAsyncStub


class _Lookup(NamedTuple):
    campaign_id: str
    reuse: bool
    key: str
    is_attempt: bool


class Ledger:
    def __init__(self, store: "VerdictStoreServiceAsyncStub") -> None:
        self._store = store
        self._writes: Batcher[RecordRequest, None] = Batcher(self._write, weigh=RecordRequest.ByteSize)
        self._reads: Batcher[_Lookup, Attempt | WriterCall | None] = Batcher(self._read)

    def record(self, records: RecordRequest) -> Awaitable[None]:
        """Done when the records are durable. They are committed together."""
        return self._writes.submit(records)

    async def find_attempt(self, campaign_id: str, key: str, *, reuse: bool) -> Attempt | None:
        found = await self._reads.submit(_Lookup(campaign_id, reuse, key, is_attempt=True))
        return found if isinstance(found, Attempt) else None

    async def find_writer_call(self, campaign_id: str, key: str, *, reuse: bool) -> WriterCall | None:
        found = await self._reads.submit(_Lookup(campaign_id, reuse, key, is_attempt=False))
        return found if isinstance(found, WriterCall) else None

    async def _write(self, batch: list[RecordRequest]) -> list[None]:
        merged = RecordRequest()
        for records in batch:
            merged.MergeFrom(records)
        await self._store.Record(merged)
        return [None] * len(batch)

    async def _read(self, batch: list[_Lookup]) -> list[Attempt | WriterCall | None]:
        requests: dict[tuple[str, bool], FindCallsRequest] = defaultdict(FindCallsRequest)
        for lookup in batch:
            request = requests[lookup.campaign_id, lookup.reuse]
            (request.attempt_keys if lookup.is_attempt else request.writer_call_keys).append(lookup.key)
        found: dict[_Lookup, Attempt | WriterCall] = {}
        for (campaign_id, reuse), request in requests.items():
            request.campaign_id, request.reuse = campaign_id, reuse
            calls = await self._store.FindCalls(request)
            found.update({_Lookup(campaign_id, reuse, call.key, True): call for call in calls.attempts})
            found.update({_Lookup(campaign_id, reuse, call.key, False): call for call in calls.writer_calls})
        return [found.get(lookup) for lookup in batch]
