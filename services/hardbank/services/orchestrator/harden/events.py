"""A hardening campaign's own events: its rounds, its refills and how it ends."""

from collections.abc import Mapping, Sequence

from hardbank.services.orchestrator.campaign.lifecycle import become, complete, go_to, stop_if_asked, warn
from hardbank.services.orchestrator.harden import findings, unusable
from hardbank.shared import names
from hardbank.shared.domain.campaigns import aims_at_a_size, can_write_new, is_calibrated
from hardbank.v1 import campaign_pb2 as pb
from hardbank.v1.campaign_pb2 import Campaign, Refill
from hardbank.v1.findings_pb2 import HoldoutResult
from hardbank.v1.question_pb2 import Bank
from hardbank.v1.report_pb2 import Funnel

_NOTHING_TO_WRITE_FROM = "there are no materials to write new questions from"
_WRITER_CUT_OFF = (
    "The writer's replies were cut off, also with more room, and it wrote nothing that could be used. "
    "Raise max_output_tokens in its profile and start again, or give up to go on without."
)


def captioned(campaign: Campaign, material_set_id: str, warnings: list[str]) -> None:
    campaign.material_set_id = material_set_id
    warn(campaign, *warnings)
    go_to(campaign, 1, pb.STAGE_CHECK)


def checked(campaign: Campaign, gated: int, warnings: list[str]) -> None:
    campaign.target_size = campaign.harden.settings.target_size or gated
    warn(campaign, *warnings)
    go_to(campaign, 1, pb.STAGE_CALIBRATE if is_calibrated(campaign) else pb.STAGE_GATES)


def cut(campaign: Campaign, made: pb.Cut, warnings: list[str]) -> None:
    campaign.cut.CopyFrom(made)
    warn(campaign, *warnings)
    go_to(campaign, campaign.checkpoint.round, pb.STAGE_GATES)


def published(
    campaign: Campaign,
    bank: Bank,
    this_round: Funnel,
    overall: Funnel,
    deficit: int,
    cause: str = "",
    *,
    writer_cut_off: bool = False,
) -> None:
    """Records a published bank and picks the next stage. After a review, a round may be published again."""
    number = campaign.checkpoint.round
    campaign.output_bank.CopyFrom(bank)
    campaign.pending_reviews = overall.verdicts["pending_review"]
    if undecided := overall.verdicts["undecided"]:
        campaign.ClearField("findings")  # Both describe the bank that this one replaces.
        held_out(campaign, [])
        go_to(campaign, number, pb.STAGE_GATES)
        _pause_for_errors(
            campaign, f"Calls failed, which leaves {names.counted(undecided, 'question')} undecided.{cause}"
        )
    elif writer_cut_off and campaign.rounds_finished < number and not campaign.give_up:
        go_to(campaign, number, pb.STAGE_GATES)
        _pause_for_errors(campaign, _WRITER_CUT_OFF)
    else:
        if campaign.rounds_finished < number:
            campaign.rounds_finished = number
            campaign.ClearField("round_accuracy")
            if this_round.HasField("accuracy"):
                campaign.round_accuracy = this_round.accuracy
            _warn_if_easy(campaign, this_round)
        _after_round(campaign, deficit, overall.verdicts["rejected"])
    stop_if_asked(campaign)


def _pause_for_errors(campaign: Campaign, reason: str) -> None:
    if campaign.state == pb.CAMPAIGN_STATE_RUNNING:
        become(campaign, pb.CAMPAIGN_STATE_PAUSED, reason, pb.PAUSE_CAUSE_ERRORS)
    stop_if_asked(campaign)


def held_out(campaign: Campaign, results: Sequence[HoldoutResult]) -> None:
    """Stores the held-out solvers' results, in place of any that it has."""
    campaign.ClearField("holdout_result")
    campaign.ClearField("more_holdout_results")
    if results:
        campaign.holdout_result.CopyFrom(results[0])
        campaign.more_holdout_results.extend(results[1:])


def reopened(campaign: Campaign) -> None:
    """Goes back to the gates, for the questions that a person's decision has reopened."""
    go_to(campaign, campaign.checkpoint.round, pb.STAGE_GATES)


def refilled(campaign: Campaign, refill: Refill) -> None:
    if unusable.refill_was_cut_off(refill) and not campaign.give_up:
        _pause_for_errors(campaign, _WRITER_CUT_OFF)
        return
    campaign.refills.append(refill)
    source = "video" if campaign.harden.material_set_id else "passage"
    reasons = [] if can_write_new(campaign) else [_NOTHING_TO_WRITE_FROM]
    why = "; ".join([*reasons, *_commonest(refill.decline_reasons, source), *_commonest(refill.unrepaired, "question")])
    if not (written := refill.written + refill.repaired):
        campaign.closing.shortfall += refill.wanted
        campaign.closing.why_short = f"no more questions could be written: {why}"
        if campaign.pending_reviews:  # Some may have been decided meanwhile.
            go_to(campaign, campaign.rounds_finished, pb.STAGE_PUBLISH)
        else:
            _complete_short(campaign, campaign.closing.shortfall, campaign.closing.why_short)
        return
    if written < refill.wanted:
        warn(campaign, f"For round {refill.round}, only {written:,} of {refill.wanted:,} were written: {why}.")
    go_to(campaign, refill.round, pb.STAGE_GATES)


def _commonest(reasons: Mapping[str, int], unit: str) -> list[str]:
    ranked = sorted(reasons.items(), key=lambda reason: (-reason[1], reason[0]))
    return [f"{reason} ({names.counted(count, unit)})" for reason, count in ranked[:3]]


def _after_round(campaign: Campaign, deficit: int, rejected: int) -> None:
    if not campaign.HasField("closing"):
        number, most = campaign.checkpoint.round, campaign.harden.settings.max_rounds
        spent = f"it has had its {names.counted(most, 'round')}" if number >= most else ""
        why = _why_no_refill(campaign, spent) if deficit > 0 else ""
        if deficit > 0 and not why:
            campaign.rejections_replaced = rejected
            go_to(campaign, number + 1, pb.STAGE_REFILL)
            return
        shortfall = max(deficit - (rejected - campaign.rejections_replaced), 0)
        campaign.closing.CopyFrom(pb.Closing(shortfall=shortfall, why_short=why))
    _close(campaign, deficit)


def _close(campaign: Campaign, deficit: int) -> None:
    """Ends the campaign or waits for reviews. Rejected questions get one refill only, so that reviewing ends."""
    closing = campaign.closing
    if campaign.pending_reviews:
        if campaign.state == pb.CAMPAIGN_STATE_RUNNING:
            warn(campaign, *findings.warnings(campaign.findings))
            reason = f"A person must decide on {names.counted(campaign.pending_reviews, 'question')}."
            become(campaign, pb.CAMPAIGN_STATE_WAITING_FOR_REVIEW, reason)
    elif deficit <= 0:
        _complete(campaign, "No more questions are needed.")
    elif deficit <= closing.shortfall:
        _complete_short(campaign, deficit, closing.why_short)
    elif why := _why_no_refill(campaign, "it has had its closing refill" if closing.refilled else ""):
        _complete_short(campaign, deficit, why)
    else:
        closing.refilled = True
        go_to(campaign, campaign.checkpoint.round + 1, pb.STAGE_REFILL)


def _why_no_refill(campaign: Campaign, spent: str) -> str:
    if any(solver.predictions_id for solver in (campaign.solver, *campaign.panel)):
        return "a recorded solver cannot answer new questions, so there is only one round"
    if spent or can_write_new(campaign) or campaign.harden.settings.repair:
        return spent
    return f"{_NOTHING_TO_WRITE_FROM}. With a model as the writer, passages will do, and repairing needs none"


def _warn_if_easy(campaign: Campaign, funnel: Funnel) -> None:
    threshold = campaign.harden.settings.difficulty_warn_threshold
    if funnel.accuracy > threshold:
        share = f"{funnel.accuracy:.1%}"
        score = f"the solver got {share} right"
        if is_calibrated(campaign) and campaign.panel:
            score = f"{share} of them were answered rightly by most of the panel"
        warn(
            campaign,
            f"The questions of round {campaign.checkpoint.round} are too easy: {score}, "
            f"which is above {threshold:.0%}.",
        )


def _complete_short(campaign: Campaign, deficit: int, why: str) -> None:
    if aims_at_a_size(campaign):
        warn(campaign, f"The bank is {deficit:,} short of its target of {campaign.target_size:,}, because {why}.")
        _complete(campaign, "The bank is short of its target size.")
        return
    if deficit == campaign.target_size:
        warn(campaign, "None of the gated questions was kept.")
    _complete(campaign, f"The bank was not refilled, because {why}.")


def _complete(campaign: Campaign, reason: str) -> None:
    warn(campaign, *findings.warnings(campaign.findings))
    complete(campaign, reason)
    go_to(campaign, campaign.rounds_finished, pb.STAGE_PUBLISH)
