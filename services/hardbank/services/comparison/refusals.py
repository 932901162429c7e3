"""Why a request to this service cannot be met yet, and what to do next."""

from hardbank.shared import names, wording
from hardbank.shared.domain.campaigns import is_finished
from hardbank.shared.errors import PreconditionError
from hardbank.v1.analysis_pb2 import GENERATION_STATUS_COMPLETED, GENERATION_STATUS_GENERATING, Analysis
from hardbank.v1.campaign_pb2 import CAMPAIGN_STATE_CANCELLED, CAMPAIGN_STATE_CANCELLING, Campaign
from hardbank.v1.evaluation_pb2 import LINE_OFFICIAL


def require_finished(campaign: Campaign, reason: str = "CAMPAIGN_UNFINISHED") -> None:
    if is_finished(campaign):
        return
    cancelled = campaign.state in (CAMPAIGN_STATE_CANCELLING, CAMPAIGN_STATE_CANCELLED)
    advice = "Use another campaign" if cancelled else "Wait for it to finish, or resume it if it has stopped"
    raise PreconditionError(
        f"campaign {campaign.campaign_id} is {names.STATES[campaign.state]}, and not finished. {advice}", reason=reason
    )


def require_official(campaign: Campaign, done: str) -> None:
    if campaign.evaluate.line != LINE_OFFICIAL:
        raise PreconditionError(
            f"only an official evaluation can be {done}. To compare with {campaign.campaign_id}, "
            f"use {wording.option('--baseline')}",
            reason="NOT_OFFICIAL",
        )
    require_finished(campaign)


def answered_too_little(campaign: Campaign, availability: float) -> PreconditionError:
    lower = f", or evaluate it with a lower {wording.option('--min-availability')}"
    advice = "Mend the agent" + (lower if availability else "")
    return PreconditionError(
        f"campaign {campaign.campaign_id} answered {availability:.1%} of its attempts, which is too little for a "
        f"baseline. {advice}",
        reason="ANSWERED_TOO_LITTLE",
    )


def require_completed(analysis: Analysis, reason: str = "NO_ANALYSIS") -> None:
    status, campaign_id = analysis.generation.status, analysis.campaign_id
    if status == GENERATION_STATUS_COMPLETED:
        return
    generating = status == GENERATION_STATUS_GENERATING
    generate = wording.either(f"Run: hardbank analysis generate {campaign_id}", "Generate it on its Analysis tab")
    advice = "Wait for the one being written" if generating else generate
    raise PreconditionError(f"campaign {campaign_id} has no completed analysis. {advice}", reason=reason)


def no_baseline(campaign: Campaign) -> PreconditionError:
    why = (
        "no earlier official campaign with the same target, bank name and plan has passed the gate"
        if campaign.HasField("evaluate")
        else "a hardening campaign has no automatic one"
    )
    return PreconditionError(
        f"campaign {campaign.campaign_id} has no baseline: {why}. Name one {wording.given_with('--baseline')}",
        reason="NO_BASELINE",
    )


def no_analyst() -> PreconditionError:
    return PreconditionError(
        f"there is no analyst: it is set to none. Name one {wording.given_with('--analyst')}, "
        "or set hardbank.analyst in the config",
        reason="NO_ANALYST",
    )
