"""Shares of a limit on calls at once."""

import random
import uuid

import pytest

from hardbank.v1.verdict_store_pb2 import LeaseSlotsRequest

pytestmark = pytest.mark.both_databases


def test_the_grants_never_pass_the_limit_and_settle_into_fair_shares(stubs):
    pool, chance = uuid.uuid4().hex, random.Random(1)
    granted = dict.fromkeys("abc", 0)

    def renew(holder, wanted):
        held = min(granted[holder], wanted)
        request = LeaseSlotsRequest(pool=pool, holder_id=pool + holder, limit=10, wanted=wanted, held=held)
        granted[holder] = stubs.verdict_store.LeaseSlots(request).granted
        assert sum(granted.values()) <= 10 and granted[holder] <= wanted

    for _ in range(40):
        renew(chance.choice("abc"), chance.randrange(11))
    for _ in range(4):
        for holder, wanted in {"a": 2, "b": 10, "c": 9}.items():
            renew(holder, wanted)

    assert granted == {"a": 2, "b": 4, "c": 4}
