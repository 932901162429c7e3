"""VerdictStore's record of batches, which is what keeps two senders from submitting one call."""

import uuid
from datetime import UTC, datetime, timedelta

import pytest

from hardbank.v1 import verdict_store_pb2 as pb
from hardbank.v1.batch_pb2 import BATCH_STATE_COLLECTED, BATCH_STATE_OUT, BATCH_STATE_SENDING, Batch, BatchLine
from hardbank.v1.model_pb2 import Spend
from hardbank.v1.verdict_pb2 import ModelCall


class Store:
    def __init__(self, stubs):
        self.stub, self.campaign_id = stubs.verdict_store, uuid.uuid4().hex

    def create(self, *keys, batch=None):
        batch = batch or Batch(batch_id=uuid.uuid4().hex, campaign_id=self.campaign_id, reserved=Spend(calls=len(keys)))
        lines = [BatchLine(key=key, batch_id=batch.batch_id) for key in keys]
        return batch if self.stub.CreateBatch(pb.CreateBatchRequest(batch=batch, lines=lines)).created else None

    def update(self, batch, state, *failed):
        batch.state, lines = state, [BatchLine(key=key, failures=1, cause="OUTAGE") for key in failed]
        return self.stub.UpdateBatch(pb.UpdateBatchRequest(batch=batch, failed=lines)).batch.state

    def lines(self, *keys):
        found = self.stub.FindCalls(pb.FindCallsRequest(campaign_id=self.campaign_id, batch_line_keys=keys))
        return {line.key: line.batch_id for line in found.batch_lines}

    def batches(self):
        return self.stub.ListBatches(pb.ListBatchesRequest(campaign_id=self.campaign_id)).batches

    @property
    def reserved(self):
        return self.stub.GetSpend(pb.GetSpendRequest(campaign_id=self.campaign_id)).reserved.calls


@pytest.fixture
def store(stubs):
    return Store(stubs)


def test_a_call_that_is_out_or_answered_keeps_a_whole_batch_from_being_stored(store, stubs):
    first = store.create("a", "b")
    store.stub.Record(pb.RecordRequest(model_calls=[ModelCall(campaign_id=store.campaign_id, key="c")]))

    assert (store.create("b", "x"), store.create("c", "x")) == (None, None)
    assert store.create("a", "b", batch=first)
    assert (store.lines("a", "x"), store.reserved) == ({"a": first.batch_id}, 2)
    assert [each.sender_alive for each in store.batches()] == [True]
    assert Store(stubs).create("a", "c")


def test_a_sender_that_stalled_cannot_bring_back_a_batch_that_was_closed(store):
    stalled = store.create("a", "b")
    store.update(stalled, BATCH_STATE_COLLECTED, "a", "b")
    again = store.create("a")

    for state in (BATCH_STATE_SENDING, BATCH_STATE_OUT, BATCH_STATE_COLLECTED):
        assert store.update(stalled, state, "a") == BATCH_STATE_COLLECTED
    assert (store.lines("a", "b"), store.reserved) == ({"a": again.batch_id, "b": ""}, 1)


def test_forgetting_failures_keeps_what_is_out_and_purging_keeps_nothing(store):
    store.update(store.create("failed"), BATCH_STATE_COLLECTED, "failed")
    out = store.create("out")

    store.stub.ForgetBatchFailures(pb.ForgetBatchFailuresRequest(campaign_id=store.campaign_id))
    assert store.lines("failed", "out") == {"out": out.batch_id}

    store.stub.PurgeCampaign(pb.PurgeCampaignRequest(campaign_id=store.campaign_id))
    assert (store.lines("out"), len(store.batches()), store.reserved) == ({}, 0, 0)


def test_a_batch_that_is_left_out_counts_against_the_daily_caps_of_its_own_day_only(store):
    profile = uuid.uuid4().hex
    for days, calls in ((0, 3), (1, 50)):
        batch = Batch(batch_id=uuid.uuid4().hex, campaign_id=store.campaign_id, profile=profile)
        batch.reserved.calls = calls
        batch.create_time.FromDatetime(datetime.now(UTC) - timedelta(days=days))
        store.create(f"sent {days} days ago", batch=batch)

    assert store.stub.GetProfileSpend(pb.GetProfileSpendRequest(profile=profile)).reserved.calls == 3
    assert store.reserved == 53
