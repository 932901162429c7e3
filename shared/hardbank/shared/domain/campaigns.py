"""What clients and the Orchestrator both need to know about a campaign's state."""

from hardbank.shared.errors import PreconditionError
from hardbank.v1 import campaign_pb2 as pb
from hardbank.v1.evaluation_pb2 import EvaluateSpec
from hardbank.v1.findings_pb2 import HoldoutResult
from hardbank.v1.gates_pb2 import PRESET_CALIBRATED
from hardbank.v1.model_pb2 import ModelInfo, ModelSpec
from hardbank.v1.question_pb2 import Bank

LEAST_TO_FIND_BAD_KEYS = 3  # Models. Of two that agree against a key, both may well be wrong.
_ENOUGH_ANSWERS = 5  # However large the panel is.

STOPPING = (pb.CAMPAIGN_STATE_PAUSING, pb.CAMPAIGN_STATE_CANCELLING)
AT_WORK = (pb.CAMPAIGN_STATE_RUNNING, *STOPPING)
IDLE = (pb.CAMPAIGN_STATE_PAUSED, pb.CAMPAIGN_STATE_WAITING_FOR_REVIEW, pb.CAMPAIGN_STATE_FAILED)
RESUMABLE = (pb.CAMPAIGN_STATE_PAUSING, *IDLE)
ABANDONED = (pb.CAMPAIGN_STATE_CANCELLING, pb.CAMPAIGN_STATE_CANCELLED, pb.CAMPAIGN_STATE_EXPIRED)


def is_finished(campaign: pb.Campaign) -> bool:
    """Whether its figures are final. An evaluation's are, while its analysis and comparison are still to come."""
    cancelled = campaign.state in (pb.CAMPAIGN_STATE_CANCELLING, pb.CAMPAIGN_STATE_CANCELLED)
    measured = campaign.evaluation.HasField("measured_time")
    return campaign.state == pb.CAMPAIGN_STATE_COMPLETED or (measured and not cancelled)


def models_of(campaign: pb.Campaign) -> list[ModelInfo]:
    """In a fixed order. One that the campaign does not have is empty."""
    single = (campaign.solver, campaign.writer, campaign.captioner, campaign.checker, campaign.holdout)
    transcriber = [campaign.transcriber] if campaign.HasField("transcriber") else []  # So that older identities hold.
    return [*single, *campaign.panel, *campaign.more_holdouts, *transcriber]


def kind_of(campaign: pb.Campaign) -> str:
    """One of "harden", "evaluate" and "calibrate"."""
    return next((kind for kind in ("evaluate", "calibrate") if campaign.HasField(kind)), "harden")


def spec_of(campaign: pb.Campaign) -> pb.HardenSpec | EvaluateSpec | pb.CalibrateSpec:
    return getattr(campaign, kind_of(campaign))  # type: ignore[no-any-return]


def is_fresh(campaign: pb.Campaign) -> bool:
    return campaign.harden.fresh or campaign.calibrate.fresh


def is_calibrated(campaign: pb.Campaign) -> bool:
    """Whether it hardens under the calibrated preset."""
    return campaign.harden.settings.preset == PRESET_CALIBRATED


def answers_needed(models: int) -> int:
    """How many of a panel must answer a question for it to be judged. `models` leaves out any that answered nothing."""
    return min(models // 2 + 1, _ENOUGH_ANSWERS)


def aims_at_a_size(campaign: pb.Campaign) -> bool:
    """The calibrated preset is meant to shrink a bank, so it does only if it was given a size or can refill."""
    return not is_calibrated(campaign) or campaign.harden.settings.HasField("target_size") or may_refill(campaign)


def can_write_new(campaign: pb.Campaign) -> bool:
    """Whether its writer has anything to ground a new question in."""
    return bool(campaign.harden.material_set_id) or campaign.writes_from_passages


def may_refill(campaign: pb.Campaign) -> bool:
    """Whether it can have a later round, of repairs or of new questions."""
    settings = campaign.harden.settings
    recorded = any(each.predictions_id for each in (campaign.solver, *campaign.panel))
    return (can_write_new(campaign) or settings.repair) and settings.max_rounds > 1 and not recorded


def checker_of(spec: pb.HardenSpec) -> ModelSpec:
    """Where no checker is named, the writer checks its repairs."""
    return spec.writer if spec.settings.repair and not spec.checker.spec else spec.checker


def checks_all_keys(campaign: pb.Campaign) -> bool:
    """Whether it has a checker that is not only for its repairs."""
    return campaign.HasField("checker") and not (campaign.harden.settings.repair and not campaign.harden.checker.spec)


def calibrates(campaign: pb.Campaign) -> bool:
    """Whether it stores a calibration."""
    return campaign.HasField("calibrate") or is_calibrated(campaign)


def holdout_results(campaign: pb.Campaign) -> list[tuple[ModelInfo, HoldoutResult]]:
    """Each held-out solver with its result, once they are measured."""
    if not campaign.HasField("holdout_result"):
        return []
    others = zip(campaign.more_holdouts, campaign.more_holdout_results, strict=False)
    return [(campaign.holdout, campaign.holdout_result), *others]


def solver_name(campaign: pb.Campaign) -> str:
    """The solver's name, or the size of a panel that is calibrated on."""
    several = calibrates(campaign) and campaign.panel
    return f"{len(campaign.panel) + 1:,} models" if several else campaign.solver.name


def published_bank(campaign: pb.Campaign) -> Bank:
    if not campaign.HasField("output_bank"):
        raise PreconditionError(f"campaign {campaign.campaign_id} has published no bank", reason="NO_BANK_YET")
    return campaign.output_bank


def lacks_vision(model: ModelInfo) -> bool:
    """`local`, or a profile with no frames. What the user's own agent can see is not known."""
    return model.needs_materials and not model.sees_frames


def has_results(campaign: pb.Campaign) -> bool:
    """Whether one that has stopped has files to write. A pilot ends well, so its empty bank could pass for final."""
    return campaign.state != pb.CAMPAIGN_STATE_FAILED and campaign.pause_cause != pb.PAUSE_CAUSE_PILOT
