"""A profile's own limits, which hold over all campaigns, services and replicas."""

from typing import TYPE_CHECKING

from hardbank.shared.batching import Batcher
from hardbank.shared.calls.slots import LeasedSlots
from hardbank.shared.calls.spending import BUDGET
from hardbank.shared.config.settings import Profile
from hardbank.shared.errors import HaltedError
from hardbank.v1.model_pb2 import Spend
from hardbank.v1.verdict_store_pb2 import GetProfileSpendRequest

if TYPE_CHECKING:
    from hardbank.v1.verdict_store_pb2_grpc import VerdictStoreServiceAsyncStub


class ProfileQuota:
    """A profile's limits, held from before a paid call until it is stored. The base class has no limits."""

    profile = ""  # What to charge the call to.

    async def __aenter__(self) -> None:
        return

    async def __aexit__(self, *_: object) -> None:
        return


class _LimitedQuota(ProfileQuota):
    def __init__(self, store: "VerdictStoreServiceAsyncStub", profile: Profile) -> None:
        self.profile = profile.name
        self._store = store
        self._slots = profile.concurrency and LeasedSlots(store, f"profile/{profile.name}", profile.concurrency)
        caps = {"daily_calls": profile.daily_calls, "daily_tokens": profile.daily_tokens}
        self._caps = {name: cap for name, cap in {**caps, "daily_cost": profile.daily_cost}.items() if cap is not None}
        self._spent: Batcher[None, Spend] = Batcher(self._add_up)

    async def __aenter__(self) -> None:
        if self._slots:
            await self._slots.__aenter__()
        try:
            if self._caps:
                self._require_room(await self._spent.submit(None))
        except BaseException:
            await self.__aexit__()
            raise

    async def __aexit__(self, *_: object) -> None:
        if self._slots:
            await self._slots.__aexit__()

    def _require_room(self, spent: Spend) -> None:
        tokens = spent.input_tokens + spent.output_tokens
        used = {"daily_calls": spent.calls, "daily_tokens": tokens, "daily_cost": spent.cost}
        for name, cap in self._caps.items():
            if used[name] >= cap:
                raise HaltedError(
                    f'the profile "{self.profile}" has reached its {name} of {cap:.10g}. '
                    "Resume after midnight UTC, or raise that in the config",
                    reason=BUDGET,
                )

    async def _add_up(self, callers: list[None]) -> list[Spend]:
        return [(await self._store.GetProfileSpend(GetProfileSpendRequest(profile=self.profile))).today] * len(callers)


class ProfileQuotas:
    """One service's quotas, by the profile's name."""

    def __init__(self, store: "VerdictStoreServiceAsyncStub") -> None:
        self._store = store
        self._named: dict[str, ProfileQuota] = {"": ProfileQuota()}

    def of(self, profile: Profile) -> ProfileQuota:
        if profile.name not in self._named:
            self._named[profile.name] = _LimitedQuota(self._store, profile)
        return self._named[profile.name]
