"""What calls cost, and sums of spends and forecasts."""

from collections.abc import Iterable

from hardbank.shared.config.settings import Profile
from hardbank.v1.model_pb2 import Forecast, Spend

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
