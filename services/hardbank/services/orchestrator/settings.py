"""A campaign's settings: their defaults and bounds, and what makes two campaigns the same."""

from hardbank.shared import limits
from hardbank.shared.axes import AxisTable
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.hashing import digest
from hardbank.v1.campaign_pb2 import Campaign, HardenSettings

_DEFAULTS = HardenSettings(max_rounds=5, agent_max_steps=40, difficulty_warn_threshold=0.85)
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
    axis_table(settings)
    return settings


def axis_table(settings: HardenSettings) -> AxisTable:
    return AxisTable(settings.sub_patterns, settings.axes)


def identity(campaign: Campaign) -> str:
    """Covers the bank's content, the materials, the models and the settings, and not how hard it is driven."""
    return digest(
        campaign.input_bank.content_hash,
        campaign.harden.material_set_id,
        campaign.solver.fingerprint,
        campaign.writer.fingerprint,
        campaign.captioner.fingerprint,
        campaign.harden.settings,
    )


def require_prices(campaign: Campaign) -> None:
    """A cap on cost would never be reached by a model whose calls count as free."""
    unpriced = [
        each.name for each in (campaign.solver, campaign.writer, campaign.captioner) if each.metered and not each.priced
    ]
    if unpriced and campaign.limits.HasField("max_cost"):
        raise InvalidInputError(
            f"a cap on cost needs input_price and output_price in the profile of {unpriced[0]}", reason="NO_PRICES"
        )
