"""The log lines and metrics for changes to campaigns. They are written only once a change is committed."""

import logging

from hardbank.shared import names
from hardbank.shared.telemetry import journal, metrics
from hardbank.v1 import campaign_pb2 as pb
from hardbank.v1.campaign_pb2 import Campaign

_ASKED = (pb.PAUSE_CAUSE_REQUESTED, pb.PAUSE_CAUSE_INTERRUPTED)


def report(before: Campaign, after: Campaign) -> None:
    if before.run and after.run > before.run:
        resumed(after)
    if after.checkpoint != before.checkpoint:
        metrics.CHECKPOINTS_SAVED.add(names.STAGES[after.checkpoint.stage])
        _log(logging.DEBUG, after, f"stored its checkpoint {_place(after)}")
    if after.rounds_finished > before.rounds_finished:
        _log(logging.INFO, after, f"finished round {after.rounds_finished}")
    if after.state != before.state:
        metrics.CAMPAIGN_CHANGES.add(names.STATES[after.state])
        cause = f" ({names.PAUSE_CAUSES[after.pause_cause]})" if after.pause_cause else ""
        _log(_level(after), after, f"is {names.STATES[after.state]}{cause}, {_place(after)}")


def resumed(campaign: Campaign) -> None:
    metrics.CHECKPOINTS_RESUMED.add(names.STAGES[campaign.checkpoint.stage])
    _log(logging.INFO, campaign, f"goes on from its checkpoint {_place(campaign)}")


def _level(campaign: Campaign) -> int:
    if campaign.state == pb.CAMPAIGN_STATE_FAILED:
        return logging.ERROR
    stalled = campaign.state == pb.CAMPAIGN_STATE_PAUSED and campaign.pause_cause not in _ASKED
    return logging.WARNING if stalled else logging.INFO


def _place(campaign: Campaign) -> str:
    return f"at round {campaign.checkpoint.round}, stage {names.STAGES[campaign.checkpoint.stage]}"


def _log(level: int, campaign: Campaign, what: str) -> None:
    ids = {"campaign_id": campaign.campaign_id, "trace_id": campaign.trace_id, "span_id": campaign.root_span_id}
    journal.log.log(level, "Campaign %s %s", campaign.campaign_id, what, extra={"service": names.ORCHESTRATOR, **ids})
