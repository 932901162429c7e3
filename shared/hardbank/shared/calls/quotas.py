"""A profile's own limits, which hold over all campaigns, services and replicas."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext

from hardbank.shared.batching import Batcher
from hardbank.shared.calls.slots import LeasedSlots
from hardbank.shared.calls.spending import BUDGET
from hardbank.shared.config.settings import Profile
from hardbank.shared.errors import HaltedError
from hardbank.shared.rpc.peers import Peers
from hardbank.v1.model_pb2 import Spend
from hardbank.v1.verdict_store_pb2 import GetProfileSpendRequest


class ProfileQuota:
    """A profile's limit on calls at once, and its daily caps. It may have neither."""

    def __init__(self, peers: Peers, profile: Profile) -> None:
        self._name = profile.name
        self._store = peers.verdict_store
        self._slots = profile.concurrency and LeasedSlots(peers, f"profile/{profile.name}", profile.concurrency)
        self._caps = profile.model_dump(include={"daily_calls", "daily_tokens", "daily_cost"}, exclude_none=True)
        self._spent: Batcher[None, Spend] = Batcher(self._add_up)

    @asynccontextmanager
    async def held(self) -> AsyncIterator[None]:
        """Hold it from before a paid call until that is stored."""
        async with self._slots or nullcontext():
            if self._caps:
                self._require_room(await self._spent.submit(None))
            yield

    def _require_room(self, spent: Spend) -> None:
        tokens = spent.input_tokens + spent.output_tokens
        used = {"daily_calls": spent.calls, "daily_tokens": tokens, "daily_cost": spent.cost}
        for name, cap in self._caps.items():
            if used[name] >= cap:
                raise HaltedError(
                    f'the profile "{self._name}" has reached its {name} of {cap:.10g}. '
                    "Resume after midnight UTC, or raise that in the config",
                    reason=BUDGET,
                )

    async def _add_up(self, callers: list[None]) -> list[Spend]:
        return [(await self._store.GetProfileSpend(GetProfileSpendRequest(profile=self._name))).today] * len(callers)
