"""What calls cost, and when a campaign has reached a cap."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from hardbank.shared.config.settings import Profile
from hardbank.shared.errors import HaltedError
from hardbank.v1.model_pb2 import CallLimits, Forecast, Spend

if TYPE_CHECKING:
    from hardbank.shared.calls.store import CallStore

BUDGET = "BUDGET"
CAPS = ("max_calls", "max_tokens", "max_cost")


def priced(profile: Profile, calls: int, input_tokens: int, output_tokens: int, cached_tokens: int = 0) -> Spend:
    """Prices are for a million tokens. Cached tokens are counted within the input."""
    full, written = profile.input_price or 0, profile.output_price or 0
    cached = full if profile.cached_input_price is None else profile.cached_input_price
    cost = (input_tokens - cached_tokens) * full + cached_tokens * cached + output_tokens * written
    return Spend(calls=calls, input_tokens=input_tokens, output_tokens=output_tokens, cost=cost / 1e6)


def total(parts: Iterable[Spend]) -> Spend:
    whole = Spend()
    for part in parts:
        whole.calls += part.calls
        whole.input_tokens += part.input_tokens
        whole.output_tokens += part.output_tokens
        whole.cost += part.cost
    return whole


def scaled(forecast: Forecast, likely: float, most: float) -> Forecast:
    """The forecast for `likely` times the work, and for `most` times it at worst."""
    each = forecast.likely
    spend = Spend(
        calls=round(each.calls * likely),
        input_tokens=round(each.input_tokens * likely),
        output_tokens=round(each.output_tokens * likely),
        cost=each.cost * likely,
    )
    return Forecast(likely=spend, most_calls=round(forecast.most_calls * most))


def together(forecasts: Iterable[Forecast]) -> Forecast:
    parts = list(forecasts)
    return Forecast(likely=total(part.likely for part in parts), most_calls=sum(part.most_calls for part in parts))


async def require_budget(call_store: "CallStore", campaign_id: str, limits: CallLimits) -> None:
    """Call it before each paid call. Every finished call is on record by then, so only those in flight overshoot."""
    caps = [name for name in CAPS if limits.HasField(name)]  # type: ignore[arg-type]
    if not caps:
        return
    spent = await call_store.spent(campaign_id)
    used = {"max_calls": spent.calls, "max_tokens": spent.input_tokens + spent.output_tokens, "max_cost": spent.cost}
    for name in caps:
        if used[name] >= (cap := getattr(limits, name)):
            flag = "--" + name.replace("_", "-")
            raise HaltedError(f"it has reached its cap of {flag} {cap:.10g}. Raise the cap to go on", reason=BUDGET)
