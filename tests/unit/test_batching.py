"""Callers share a round trip."""

import asyncio

import pytest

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


@pytest.mark.parametrize(("paced", "first_goes_on_early"), [(True, True), (False, False)])
async def test_the_first_of_many_paced_callers_goes_on_before_the_last_wakes(paced, first_goes_on_early):
    steps = []

    async def send(batch):
        return batch

    async def call(number):
        steps.append(("woke", await batcher.submit(number, paced=paced)))
        await asyncio.sleep(0)
        steps.append(("went on", number))

    batcher = Batcher(send)
    await asyncio.gather(*map(call, range(64)))

    assert [number for step, number in steps if step == "woke"] == list(range(64))
    assert (steps.index(("went on", 0)) < steps.index(("woke", 63))) == first_goes_on_early
