"""Callers share a round trip."""

import asyncio

from hardbank.shared.batching import Batcher


async def test_an_item_that_can_wait_joins_the_next_that_cannot_or_else_goes_alone():
    sent = []

    async def send(batch):
        sent.append(batch)
        return [item.upper() for item in batch]

    batcher = Batcher(send)
    early = batcher.submit("a", can_wait=True)
    await asyncio.sleep(0)
    assert [await batcher.submit("b"), await early, await batcher.submit("c", can_wait=True)] == ["B", "A", "C"]
    batcher.submit("d", can_wait=True)
    await batcher.flush()

    assert sent == [["a", "b"], ["c"], ["d"]]
