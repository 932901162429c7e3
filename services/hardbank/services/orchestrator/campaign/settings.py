"""A campaign's settings: their defaults and bounds, and what makes two campaigns the same."""

from hardbank.shared import limits, wording
from hardbank.shared.domain.axes import AxisTable
from hardbank.shared.domain.campaigns import models_of, spec_of
from hardbank.shared.domain.thresholds import of_preset
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.hashing import digest
from hardbank.v1.campaign_pb2 import STAGE_CAPTION, STAGE_TRANSCRIBE, STAGE_UNSPECIFIED, Campaign, HardenSettings
from hardbank.v1.gates_pb2 import (
    PANEL_RULE_ANY,
    PANEL_RULE_MAJORITY,
    PRESET_BASIC,
    PRESET_CALIBRATED,
    PanelRule,
    Preset,
    Race,
)

_DEFAULTS = HardenSettings(
    max_rounds=5, agent_max_steps=40, difficulty_warn_threshold=0.85, preset=PRESET_BASIC, panel_rule=PANEL_RULE_ANY
)
_CALIBRATED = HardenSettings(panel_rule=PANEL_RULE_MAJORITY, review_share=0.07, prune_shortcuts=True)
_LARGEST_AUDIT = 1000
_REPAIR_TRIES, _MOST_REPAIR_TRIES = 2, 10
_BEFORE_THE_CHECK = (STAGE_UNSPECIFIED, STAGE_TRANSCRIBE, STAGE_CAPTION)
# With the flag of each that a form has too.
_COUNTS = {"max_rounds": "--rounds", "agent_max_steps": "", "target_size": "--target-size", "limit": "--limit"}


def completed(given: HardenSettings) -> HardenSettings:
    settings = HardenSettings()
    settings.CopyFrom(_DEFAULTS)
    if given.preset == PRESET_CALIBRATED:
        settings.MergeFrom(_CALIBRATED)
    settings.MergeFrom(given)
    _check_calibrated(settings)
    _complete_repair(settings)
    settings.filter_task_types[:] = sorted(set(given.filter_task_types))
    for name, flag in _COUNTS.items():
        if settings.HasField(name) and not 1 <= getattr(settings, name) <= limits.MAX_QUESTIONS:  # type: ignore[arg-type]
            setting = wording.either(name, wording.label(flag)) if flag else name
            raise InvalidInputError(f"{setting} must be from 1 to {limits.MAX_QUESTIONS:,}", reason="BAD_SETTING")
    if not 0 <= settings.difficulty_warn_threshold <= 1:
        raise InvalidInputError("difficulty_warn_threshold must be from 0 to 1", reason="BAD_SETTING")
    if not 0 <= settings.audit_sample <= _LARGEST_AUDIT:
        raise InvalidInputError(f"audit_sample must be from 0 to {_LARGEST_AUDIT:,}", reason="BAD_SETTING")
    if settings.preset not in Preset.values() or settings.panel_rule not in PanelRule.values():
        raise InvalidInputError("the preset or the panel_rule is unknown", reason="BAD_SETTING")
    settings.thresholds.CopyFrom(of_preset(settings.preset, given.thresholds))
    if settings.preset == PRESET_CALIBRATED:
        settings.thresholds.cheat.CopyFrom(Race(right=1, wrong=1))  # The panel answers each question once.
    axis_table(settings)
    return settings


def _check_calibrated(settings: HardenSettings) -> None:
    fault = None
    if settings.preset != PRESET_CALIBRATED:
        if settings.HasField("target_accuracy") or settings.HasField("review_share"):
            fault = "target_accuracy and review_share are for the calibrated preset. Add --preset calibrated"
    elif not 0 <= settings.target_accuracy <= 1:
        fault = "target_accuracy is a fraction from 0 to 1, such as 0.2 for 20%"
    elif not 0 <= settings.review_share <= 1:
        fault = "review_share is a fraction from 0 to 1, such as 0.07 for 7%"
    elif settings.count_no_answer_as_wrong:
        fault = "the calibrated preset never counts no answer as a miss. Turn count_no_answer_as_wrong off"
    if fault:
        raise InvalidInputError(fault, reason="BAD_SETTING")


def _complete_repair(settings: HardenSettings) -> None:
    if settings.repair and not settings.HasField("repair_tries"):
        settings.repair_tries = _REPAIR_TRIES
    fault = None
    if not settings.repair:
        if settings.HasField("repair_tries") or settings.HasField("repair_max_options"):
            fault = f"repair_tries and repair_max_options are for repairs. To use them, {wording.turn_on('--repair')}"
    elif not 1 <= settings.repair_tries <= _MOST_REPAIR_TRIES:
        fault = f"repair_tries must be from 1 to {_MOST_REPAIR_TRIES}"
    elif settings.HasField("repair_max_options") and not 2 <= settings.repair_max_options <= limits.MAX_OPTIONS:
        fault = f"repair_max_options must be from 2 to {limits.MAX_OPTIONS}"
    elif settings.max_rounds == 1:
        fault = "a repair goes through the gates in a later round, "
        fault += f"so {wording.option('--repair')} needs {wording.option('--rounds', '2 or more')}"
    if fault:
        raise InvalidInputError(fault, reason="BAD_SETTING")


def axis_table(settings: HardenSettings) -> AxisTable:
    return AxisTable(settings.sub_patterns, settings.axes)


def identity(campaign: Campaign) -> str:
    """Covers the bank's content, the materials, the models and the settings, and not how hard it is driven."""
    calibrate = campaign.calibrate
    return digest(
        campaign.input_bank.content_hash,
        spec_of(campaign).material_set_id,
        [model.fingerprint for model in models_of(campaign)],
        ["calibrate", calibrate.review] if campaign.HasField("calibrate") else campaign.harden.settings,
        *([len(campaign.more_holdouts)] if campaign.more_holdouts else []),  # Where the panel's fingerprints end.
    )


def require_limits_to_fit(campaign: Campaign) -> None:
    """Refuses limits that the campaign could not keep to."""
    _require_prices(campaign)
    if not campaign.limits.pilot:
        return
    describes_videos = campaign.HasField("captioner") or campaign.HasField("transcriber")
    if describes_videos and campaign.checkpoint.stage in _BEFORE_THE_CHECK:
        raise InvalidInputError(
            "a pilot would first pay for the captions or transcripts of every video. Run it without them",
            reason="BAD_SETTING",
        )
    if campaign.give_up:
        raise InvalidInputError(
            "a pilot cannot give up, since questions whose calls fail would seem to be free. "
            "Resume without --give-up, or run the campaign's command again without --pilot",
            reason="BAD_SETTING",
        )


def _require_prices(campaign: Campaign) -> None:
    """A cap on cost would never be reached by a model whose calls count as free."""
    unpriced = [each.name for each in models_of(campaign) if each.metered and not each.priced]
    if unpriced and campaign.limits.HasField("max_cost"):
        prices = "audio_price" if unpriced[0] == campaign.transcriber.name else "input_price and output_price"
        raise InvalidInputError(f"a cap on cost needs {prices} in the profile of {unpriced[0]}", reason="NO_PRICES")
