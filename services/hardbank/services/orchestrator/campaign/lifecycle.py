"""A campaign's state machine. Each event changes the campaign that it is given, and does no I/O.

The only effect is a new `run`: whoever stores that change starts a workflow for it. The events of only one kind of
campaign are in harden/events.py and evaluate/events.py.
"""

import json
from collections.abc import Callable, Set

from hardbank.services.orchestrator.campaign.settings import require_limits_to_fit
from hardbank.shared import names
from hardbank.shared.calls.limits import with_defaults
from hardbank.shared.calls.spending import BUDGET
from hardbank.shared.domain.campaigns import AT_WORK, RESUMABLE, STOPPING, models_of
from hardbank.shared.errors import (
    CallFailedError,
    DiskFullError,
    HaltedError,
    HardbankError,
    PreconditionError,
    UnavailableError,
)
from hardbank.shared.models.errors import BATCH_LOST, NOT_ANSWERING
from hardbank.v1 import campaign_pb2 as pb
from hardbank.v1.campaign_pb2 import Campaign, Checkpoint, PauseCause
from hardbank.v1.model_pb2 import CallLimits

RESUMED_BY_A_SERVER = (pb.PAUSE_CAUSE_INTERRUPTED, pb.PAUSE_CAUSE_UNAVAILABLE)

_PAUSE_REASONS = {
    pb.PAUSE_CAUSE_REQUESTED: "Paused on request.",
    pb.PAUSE_CAUSE_INTERRUPTED: "The process that ran it stopped.",
}
_HALTS = {
    BUDGET: pb.PAUSE_CAUSE_BUDGET,
    BATCH_LOST: pb.PAUSE_CAUSE_ERRORS,
    NOT_ANSWERING: pb.PAUSE_CAUSE_ERRORS,
    DiskFullError.REASON: pb.PAUSE_CAUSE_DISK_FULL,
}


def label(campaign: Campaign, run: int) -> str:
    """Names the step that this run should take next. Empty when it should take none."""
    if campaign.run != run or campaign.state not in AT_WORK:
        return ""
    return f"round {campaign.checkpoint.round} {names.STAGES[campaign.checkpoint.stage]}"


def should_stop(campaign: Campaign, run: int) -> bool:
    return campaign.run != run or campaign.state != pb.CAMPAIGN_STATE_RUNNING


def is_urgent(campaign: Campaign) -> bool:
    """Whether its stop should not wait for slow calls: it is cancelled, or its process is about to end."""
    is_cancelled = campaign.state in (pb.CAMPAIGN_STATE_CANCELLING, pb.CAMPAIGN_STATE_CANCELLED)
    return is_cancelled or campaign.pause_cause == pb.PAUSE_CAUSE_INTERRUPTED


def if_current_run(run: int, event: Callable[[Campaign], None], campaign: Campaign) -> None:
    """Applies the event only if `run` is the current one, so that an older run cannot change the campaign."""
    if label(campaign, run):
        event(campaign)


def start(campaign: Campaign) -> None:
    campaign.run = 1
    become(campaign, pb.CAMPAIGN_STATE_RUNNING)
    warn(campaign, *dict.fromkeys(warning for model in models_of(campaign) for warning in model.warnings))
    go_to(campaign, 1, pb.STAGE_TRANSCRIBE if campaign.HasField("transcriber") else after_transcribing(campaign))


def after_transcribing(campaign: Campaign) -> pb.Stage.ValueType:
    return pb.STAGE_CAPTION if campaign.HasField("captioner") else pb.STAGE_CHECK


def pause(campaign: Campaign, cause: PauseCause.ValueType = pb.PAUSE_CAUSE_REQUESTED) -> None:
    if campaign.state == pb.CAMPAIGN_STATE_RUNNING:
        become(campaign, pb.CAMPAIGN_STATE_PAUSING, _PAUSE_REASONS[cause], cause)
    elif campaign.state == pb.CAMPAIGN_STATE_WAITING_FOR_REVIEW:  # So that the last decision does not resume it.
        become(campaign, pb.CAMPAIGN_STATE_PAUSED, _PAUSE_REASONS[cause], cause)
    elif campaign.state not in RESUMABLE:
        raise _refusal(campaign, "paused")
    elif campaign.pause_cause in RESUMED_BY_A_SERVER:  # So that it stays paused.
        become(campaign, campaign.state, _PAUSE_REASONS[cause], cause)


def resume(campaign: Campaign, limits: CallLimits, *, give_up: bool = False) -> None:
    """Starts a new run, for a running campaign too, so that new limits hold as soon as its calls have drained."""
    if campaign.state not in (*RESUMABLE, pb.CAMPAIGN_STATE_RUNNING):
        raise _refusal(campaign, "resumed")
    campaign.limits.CopyFrom(with_defaults(limits, campaign.limits))
    campaign.give_up = give_up
    require_limits_to_fit(campaign)
    campaign.run += 1
    become(campaign, pb.CAMPAIGN_STATE_RUNNING)
    if campaign.checkpoint.stage == pb.STAGE_PUBLISH:  # The gates may have been cut short.
        go_to(campaign, campaign.checkpoint.round, pb.STAGE_GATES)


def cancel(campaign: Campaign) -> None:
    if campaign.state in (pb.CAMPAIGN_STATE_COMPLETED, pb.CAMPAIGN_STATE_EXPIRED):
        raise _refusal(campaign, "cancelled")
    at_work = campaign.state in (pb.CAMPAIGN_STATE_RUNNING, *STOPPING)
    become(campaign, pb.CAMPAIGN_STATE_CANCELLING if at_work else pb.CAMPAIGN_STATE_CANCELLED, "Cancelled on request.")


def cancel_with_batches(campaign: Campaign) -> None:
    """Cancels a campaign that has batches out. If it has stopped, a new run cancels and collects them."""
    stopped = campaign.state not in AT_WORK
    cancel(campaign)
    if stopped:
        campaign.state = pb.CAMPAIGN_STATE_CANCELLING
        campaign.run += 1
        if campaign.checkpoint.stage == pb.STAGE_PUBLISH:
            go_to(campaign, campaign.checkpoint.round, pb.STAGE_GATES)


def interrupt(campaign: Campaign) -> None:
    """Starts pausing a running campaign whose process is about to stop."""
    if campaign.state == pb.CAMPAIGN_STATE_RUNNING:
        pause(campaign, pb.PAUSE_CAUSE_INTERRUPTED)


def abandon(campaign: Campaign) -> None:
    """Pauses a campaign that a stopped process left at work, or ends its cancelling."""
    interrupt(campaign)
    stop_if_asked(campaign)


def auto_resume(campaign: Campaign, cause: PauseCause.ValueType) -> None:
    """Resumes a campaign that is paused for `cause`, now that the cause has gone."""
    if campaign.pause_cause == cause:
        resume(campaign, CallLimits(), give_up=campaign.give_up)


def hand_over(campaign: Campaign) -> None:
    """Starts a new run for another replica, since this one is stopping. A campaign that is pausing gets none."""
    if campaign.state == pb.CAMPAIGN_STATE_RUNNING:
        take_over(campaign)


def take_over(campaign: Campaign) -> None:
    """Starts a new run from the checkpoint. The old run can change nothing more."""
    campaign.run += 1


def stop_if_asked(campaign: Campaign) -> None:
    """Completes a pause or a cancel that was asked for, once no call is in flight."""
    if campaign.state == pb.CAMPAIGN_STATE_PAUSING:
        campaign.state = pb.CAMPAIGN_STATE_PAUSED
    elif campaign.state == pb.CAMPAIGN_STATE_CANCELLING:
        campaign.state = pb.CAMPAIGN_STATE_CANCELLED


def gated(campaign: Campaign) -> None:
    """Moves on to publishing, even if the gates were cut short, so that what is settled is published."""
    go_to(campaign, campaign.checkpoint.round, pb.STAGE_PUBLISH)


def piloted(campaign: Campaign, pilot: pb.Pilot) -> None:
    campaign.pilot.CopyFrom(pilot)
    campaign.limits.ClearField("pilot")
    campaign.ClearField("progress")
    if campaign.state == pb.CAMPAIGN_STATE_RUNNING:
        become(
            campaign, pb.CAMPAIGN_STATE_PAUSED, "Its pilot is done, and those answers are kept.", pb.PAUSE_CAUSE_PILOT
        )
    stop_if_asked(campaign)


def reviewed(campaign: Campaign, run: int) -> None:
    """Resumes a campaign whose run was waiting for reviews, now that the last is closed."""
    if (campaign.state, campaign.run) == (pb.CAMPAIGN_STATE_WAITING_FOR_REVIEW, run):
        resume(campaign, CallLimits())


def expire(campaign: Campaign) -> None:
    reason = f"It had been stopped since {campaign.idle_time.ToDatetime():%Y-%m-%d}. Its verdicts stay readable."
    become(campaign, pb.CAMPAIGN_STATE_EXPIRED, reason)


def on_failure(campaign: Campaign, error: HardbankError) -> None:
    reason = f"The {names.STAGES[campaign.checkpoint.stage]} stage stopped: {error}"
    if campaign.state in STOPPING:
        stop_if_asked(campaign)
    elif isinstance(error, HaltedError):
        cause = _HALTS.get(error.reason, pb.PAUSE_CAUSE_PROVIDER)
        become(campaign, pb.CAMPAIGN_STATE_PAUSING, f"Paused, because {error}.", cause)
        if campaign.checkpoint.stage == pb.STAGE_GATES:
            gated(campaign)
        else:
            stop_if_asked(campaign)
    elif isinstance(error, CallFailedError):
        become(campaign, pb.CAMPAIGN_STATE_PAUSED, reason, pb.PAUSE_CAUSE_ERRORS)
    elif isinstance(error, UnavailableError):
        become(campaign, pb.CAMPAIGN_STATE_PAUSED, reason, pb.PAUSE_CAUSE_UNAVAILABLE)
    else:
        become(campaign, pb.CAMPAIGN_STATE_FAILED, reason)


def crashed(campaign: Campaign, error: HardbankError) -> None:
    """Stops a campaign whose run has ended because it could not store a checkpoint."""
    on_failure(campaign, error)
    stop_if_asked(campaign)


def complete(campaign: Campaign, reason: str) -> None:
    if campaign.state == pb.CAMPAIGN_STATE_CANCELLING:
        stop_if_asked(campaign)
    else:
        become(campaign, pb.CAMPAIGN_STATE_COMPLETED, reason)


def become(
    campaign: Campaign,
    state: pb.CampaignState.ValueType,
    reason: str = "",
    cause: PauseCause.ValueType = pb.PAUSE_CAUSE_UNSPECIFIED,
) -> None:
    campaign.state, campaign.state_reason, campaign.pause_cause = state, reason, cause


def go_to(campaign: Campaign, number: int, stage: pb.Stage.ValueType) -> None:
    campaign.checkpoint.CopyFrom(Checkpoint(round=number, stage=stage))
    campaign.ClearField("progress")


def warn(campaign: Campaign, *warnings: str) -> None:
    campaign.warnings.extend([warning for warning in warnings if warning not in campaign.warnings])


def sent_without(campaign: Campaign, left_out: Set[str], then: Callable[[Campaign], None]) -> None:
    """Corrects the settings on record for those that a server refused after the preflight. As in JudgeShardResponse."""
    for model in models_of(campaign):
        sent = json.loads(model.sent_json or "{}")
        for name in [name for name in sent if f"{model.fingerprint}/{name}" in left_out]:
            del sent[name]
            model.sent_json = json.dumps(sent, sort_keys=True)
            warn(campaign, f"{model.name}: the server refused {name} after the preflight, so calls went without it.")
    then(campaign)


def _refusal(campaign: Campaign, verb: str) -> PreconditionError:
    state = names.STATES[campaign.state]
    return PreconditionError(
        f"campaign {campaign.campaign_id} is {state}, so it cannot be {verb}", reason="WRONG_STATE"
    )
