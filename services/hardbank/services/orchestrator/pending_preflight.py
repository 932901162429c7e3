"""Runs the preflight that a cap cut short when the campaign was created, before any other call."""

import copy
from functools import partial

from hardbank.services.orchestrator import upgrade
from hardbank.services.orchestrator.campaign import lifecycle
from hardbank.services.orchestrator.campaign.work import Work
from hardbank.services.orchestrator.store import Event
from hardbank.shared.calls.spending import BUDGET
from hardbank.shared.calls.store import CallStore
from hardbank.shared.domain.campaigns import kind_of, models_of
from hardbank.shared.errors import HaltedError
from hardbank.v1.campaign_pb2 import STAGE_CHECK, STAGE_PUBLISH, Campaign
from hardbank.v1.model_pb2 import Preflight


def is_due(campaign: Campaign) -> bool:
    """The check and publishing go first, so that a campaign which pauses here accounts for its questions."""
    return campaign.checkpoint.stage not in (STAGE_CHECK, STAGE_PUBLISH) and _pending(campaign) is not None


async def run(work: Work) -> Event:
    """Runs in place of the campaign's next stage. Raises HaltedError while a cap still stands in its way."""
    now, preflight = copy.copy(work.campaign), copy.copy(_pending(work.campaign) or Preflight())
    preflight.limits.CopyFrom(now.limits)
    await work.unless_stopped(upgrade.DESCRIBE[kind_of(now)](work.peers, now, preflight))
    if work.stopping.is_set():
        return lifecycle.stop_if_asked
    if is_due(now):
        await CallStore(work.peers).require_budget(now.campaign_id, now.limits)
        raise HaltedError("a profile has reached a daily cap. Resume after midnight UTC", reason=BUDGET)
    work.note.say("The preflight that a cap had cut short was finished.")
    return partial(_adopt, now=now)


def _pending(campaign: Campaign) -> Preflight | None:
    return next((each.pending_preflight for each in models_of(campaign) if each.HasField("pending_preflight")), None)


def _adopt(campaign: Campaign, now: Campaign) -> None:
    for old, new in zip(models_of(campaign), models_of(now), strict=True):
        old.ClearField("pending_preflight")
        old.native_tools, old.sent_json, old.warnings[:] = new.native_tools, new.sent_json, new.warnings
        lifecycle.warn(campaign, *new.warnings)
