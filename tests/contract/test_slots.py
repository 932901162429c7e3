"""What keeps replicas from making too many calls."""

import random
import time
import uuid

import grpc

from hardbank.v1.agent_gate_pb2 import JudgeShardRequest, Shard
from hardbank.v1.agent_gate_pb2_grpc import AgentGateServiceStub
from hardbank.v1.verdict_pb2 import Entry
from hardbank.v1.verdict_store_pb2 import LeaseSlotsRequest
from tests.support import banks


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


def test_a_shard_whose_caller_falls_silent_ends_with_the_calls_in_flight(server, agent):
    entries = [Entry(question=question, round=1) for question in banks.messages(banks.plain(20))]
    shard = Shard(campaign_id=uuid.uuid4().hex, entries=entries, solver={"spec": agent.url}, limits={"concurrency": 2})
    agent.hold_after(0)

    def commands():
        yield JudgeShardRequest(shard=shard)
        agent.wait_for(2)
        yield JudgeShardRequest(drain_after={"nanos": 1000})
        time.sleep(1)
        agent.release()

    with grpc.insecure_channel(server) as channel:
        judged = [
            name for response in AgentGateServiceStub(channel).JudgeShard(commands()) for name in response.verdicts
        ]

    assert len(judged) == len(agent.requests) == 2
