"""Orders a shard's calls so that a vendor's prompt cache can serve what the questions of one video share.

A cache holds a prefix only once a request with it has been read, and then for a few minutes. So one call goes ahead
alone, and a video's questions are all finished soon after they are begun.
"""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Hashable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial

from hardbank.services.agent_gate.shard import CampaignLimiter, Judging
from hardbank.shared.domain.identity import shared_material
from hardbank.v1.agent_gate_pb2 import JudgeShardResponse, Shard
from hardbank.v1.verdict_pb2 import Entry

_LONGEST_WAIT_SECONDS = 30  # A vendor has read the first request by then, however long its reply takes.


class PromptCache:
    """What one shard knows of the vendors' caches."""

    def __init__(self, shard: Shard, limiter: CampaignLimiter) -> None:
        self._shard = shard
        self._open_groups = limiter.open_groups
        self._groups = [shared_material(entry) for entry in shard.entries]
        self._sizes: Counter[Hashable] = Counter(self._groups)
        self._left = self._sizes.copy()
        self._opened: dict[Hashable, asyncio.Task[object]] = {}
        self._first_calls = limiter.first_calls

    def will_be_read(self, entry: Entry) -> bool:
        """Whether a second call is likely to show the same material. A write to the cache costs extra."""
        if not (shared := shared_material(entry)):
            return False
        race = self._shard.thresholds.cheat
        asked_again = max(race.right, race.wrong) > 1 or (entry.HasField("axis") and self._shard.HasField("commission"))
        return self._sizes[shared] > 1 or asked_again

    def in_groups(self, work: Sequence[Judging]) -> list[Judging]:
        """The same work, one piece for each of the shard's entries, which waits until its video's turn comes."""
        pairs = zip(self._groups, work, strict=True)
        return [partial(self._in_turn, group, judging) if group else judging for group, judging in pairs]

    async def _in_turn(self, group: Hashable, judging: Judging) -> JudgeShardResponse:
        if group not in self._opened:
            self._opened[group] = asyncio.create_task(self._open_groups.acquire())
        opened = self._opened[group]
        try:
            await asyncio.shield(opened)
            return await judging()
        finally:
            self._left[group] -= 1
            if not self._left[group] and not opened.cancel():
                self._open_groups.release()

    @asynccontextmanager
    async def first_alone(self, model: str, entry: Entry) -> AsyncIterator[None]:
        """Hold it around a call that starts with the entry's material. The others wait for the first to end."""
        if first := self._first_calls.get(key := (model, shared_material(entry))):
            with suppress(TimeoutError):
                await asyncio.wait_for(first.wait(), _LONGEST_WAIT_SECONDS)
            yield
            return
        first = self._first_calls[key] = asyncio.Event()
        try:
            yield
        finally:
            first.set()
