"""What a step makes of outages and of an upgrade, with scripted stages."""

from types import SimpleNamespace

import pytest

from hardbank.services.orchestrator import upgrade
from hardbank.services.orchestrator.runtime import stepper
from hardbank.shared.config.profiles import MODEL_CHANGED
from hardbank.shared.errors import PreconditionError, UnavailableError
from hardbank.v1 import campaign_pb2 as pb
from hardbank.v1.campaign_pb2 import Campaign


def running(stage):
    return Campaign(run=1, state=pb.CAMPAIGN_STATE_RUNNING, checkpoint={"round": 2, "stage": stage})


@pytest.mark.parametrize("outages_before", range(5))
async def test_a_lasting_outage_pauses_the_campaign_whenever_the_upgrade_is_met(monkeypatch, outages_before):
    campaign, down = running(pb.STAGE_GATES), UnavailableError("down")
    failures = [*[down] * outages_before, PreconditionError("changed", reason=MODEL_CHANGED), *[down] * 20]

    async def get(_):
        return campaign

    async def fail(*_):
        raise failures.pop(0)

    monkeypatch.setattr(stepper, "_RETRY_SECONDS", 0)
    monkeypatch.setattr(stepper.Stepper, "_run_stage", fail)
    (await stepper.Stepper(SimpleNamespace(get=get), None, None, 0)._outcome(campaign))(campaign)

    assert campaign.pause_cause == pb.PAUSE_CAUSE_UNAVAILABLE


@pytest.mark.parametrize(
    ("stage", "done", "tries"),
    [
        (pb.STAGE_CALIBRATE, [10, 20, 30, 40, 50, 60, 70], 11),
        (pb.STAGE_REFILL, [10, 5, 10, 5, 10, 5, 10], 5),
        (pb.STAGE_GATES, [10, 5, 10, 5, 10, 5, 10], 11),
    ],
)
async def test_lost_replicas_pause_a_stage_only_when_it_gets_no_further(monkeypatch, stage, done, tries):
    campaign, made = running(stage), []

    async def get(_):
        return campaign

    async def fail(self, run_stage, campaign, progress):
        progress.done = done[len(made)] if len(made) < len(done) else 0
        made.append(progress)
        raise UnavailableError("a replica is gone")

    monkeypatch.setattr(stepper, "_RETRY_SECONDS", 0)
    monkeypatch.setattr(stepper.Stepper, "_run_stage", fail)
    await stepper.Stepper(SimpleNamespace(get=get), None, None, 0)._outcome(campaign)

    assert len(made) == tries


@pytest.mark.parametrize(
    ("role", "stage", "left"),
    [
        ("solver", pb.STAGE_GATES, []),
        ("checker", pb.STAGE_GATES, []),
        ("writer", pb.STAGE_GATES, ["output_bank", "findings", "holdout_result"]),
        ("holdout", pb.STAGE_PUBLISH, ["output_bank", "findings"]),
    ],
)
def test_what_was_published_under_the_old_fingerprint_is_withdrawn(role, stage, left):
    campaign, now, results = running(stage), running(stage), ["output_bank", "findings", "holdout_result"]
    getattr(campaign, role).fingerprint, getattr(now, role).fingerprint = "old", "new"
    for name in results:
        getattr(campaign, name).SetInParent()

    upgrade._adopt(campaign, now, [])

    assert [name for name in results if campaign.HasField(name)] == left
