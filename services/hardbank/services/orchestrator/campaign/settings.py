"""A campaign's settings: their defaults and bounds, and what makes two campaigns the same."""

from hardbank.shared import limits
from hardbank.shared.domain.axes import AxisTable
from hardbank.shared.domain.campaigns import models_of
from hardbank.shared.domain.thresholds import of_preset
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.hashing import digest
from hardbank.v1.campaign_pb2 import Campaign, HardenSettings
from hardbank.v1.gates_pb2 import PANEL_RULE_ANY, PRESET_BASIC, PanelRule, Preset

_DEFAULTS = HardenSettings(
    max_rounds=5, agent_max_steps=40, difficulty_warn_threshold=0.85, preset=PRESET_BASIC, panel_rule=PANEL_RULE_ANY
)
_LARGEST_AUDIT = 1000
_COUNTS = ("max_rounds", "agent_max_steps", "target_size", "limit")


def completed(given: HardenSettings) -> HardenSettings:
    settings = HardenSettings()
    settings.CopyFrom(_DEFAULTS)
    settings.MergeFrom(given)
    settings.filter_task_types[:] = sorted(set(given.filter_task_types))
    for name in _COUNTS:
        if settings.HasField(name) and not 1 <= getattr(settings, name) <= limits.MAX_QUESTIONS:  # type: ignore[arg-type]
            raise InvalidInputError(f"{name} must be from 1 to {limits.MAX_QUESTIONS:,}", reason="BAD_SETTING")
    if not 0 <= settings.difficulty_warn_threshold <= 1:
        raise InvalidInputError("difficulty_warn_threshold must be from 0 to 1", reason="BAD_SETTING")
    if not 0 <= settings.audit_sample <= _LARGEST_AUDIT:
        raise InvalidInputError(f"audit_sample must be from 0 to {_LARGEST_AUDIT:,}", reason="BAD_SETTING")
    if settings.preset not in Preset.values() or settings.panel_rule not in PanelRule.values():
        raise InvalidInputError("the preset or the panel_rule is unknown", reason="BAD_SETTING")
    settings.thresholds.CopyFrom(of_preset(settings.preset, given.thresholds))
    axis_table(settings)
    return settings


def axis_table(settings: HardenSettings) -> AxisTable:
    return AxisTable(settings.sub_patterns, settings.axes)


def identity(campaign: Campaign) -> str:
    """Covers the bank's content, the materials, the models and the settings, and not how hard it is driven."""
    return digest(
        campaign.input_bank.content_hash,
        campaign.harden.material_set_id,
        [model.fingerprint for model in models_of(campaign)],
        campaign.harden.settings,
    )


def require_prices(campaign: Campaign) -> None:
    """A cap on cost would never be reached by a model whose calls count as free."""
    unpriced = [each.name for each in models_of(campaign) if each.metered and not each.priced]
    if unpriced and campaign.limits.HasField("max_cost"):
        raise InvalidInputError(
            f"a cap on cost needs input_price and output_price in the profile of {unpriced[0]}", reason="NO_PRICES"
        )
