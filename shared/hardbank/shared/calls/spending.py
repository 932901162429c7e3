"""What calls cost, and sums of spends and forecasts."""

import uuid
from collections import Counter
from collections.abc import Iterable

from hardbank.shared.config.settings import Profile
from hardbank.v1.model_pb2 import Forecast, Spend
from hardbank.v1.verdict_pb2 import ModelCall

BUDGET = "BUDGET"
FAILED_KEY = "failed/"  # Starts the key of a failed request.
CAPS = ("max_calls", "max_tokens", "max_cost")
TOKEN_ASSUMPTIONS = (
    "Tokens are counted from the real prompts without a tokenizer, at 768 a frame, and with none from a cache.",
    "A model whose profile has a reasoning_effort reasons for 1,000 tokens a call. A pilot measures the real amounts.",
)
_REASONING_TOKENS = 1000
_CACHE_WRITE_FACTOR = 1.25  # What the vendors that count cache writes charge for them.


def priced(
    profile: Profile,
    calls: int,
    input_tokens: int,
    output_tokens: int,
    cache_read_tokens: int = 0,
    cache_write_tokens: int = 0,
    *,
    batch: bool = False,
    audio_seconds: float = 0,
) -> Spend:
    """What the calls cost, at the profile's prices or else the listed ones. The input includes the cached tokens."""
    read = min(cache_read_tokens, input_tokens)
    written = min(cache_write_tokens, input_tokens - read)
    if calls and (listing := profile.listing):
        one_call = (tokens // calls for tokens in (input_tokens, output_tokens, read, written))
        tier = None if batch else profile.extra_body.get("service_tier")
        cost = calls * listing.cost(*one_call, service_tier=tier)
    else:
        full = profile.input_price or 0
        cost = (
            (input_tokens - read - written) * full
            + read * (full if profile.cached_input_price is None else profile.cached_input_price)
            + written * (full * _CACHE_WRITE_FACTOR if profile.cache_write_price is None else profile.cache_write_price)
            + output_tokens * (profile.output_price or 0)
        ) / 1e6
    cost += audio_seconds / 60 * (profile.audio_price or 0)
    return Spend(
        calls=calls,
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        cache_read_tokens=read,
        cache_write_tokens=written,
        cost=cost * (profile.batch_price_factor if batch else 1),
    )


def failed_call(campaign_id: str, role: str, profile: Profile, spend: Spend, cause: str) -> ModelCall:
    """A request that failed, as it is stored and charged."""
    key, cause = FAILED_KEY + uuid.uuid4().hex, cause.encode(errors="replace").decode()
    call = ModelCall(campaign_id=campaign_id, key=key, role=role, profile=profile.name, spend=spend, failure=cause)
    call.spend.failed_calls = 1
    return call


def foreseen(profile: Profile, calls: int, input_tokens: int, output_tokens: int, *, batch: bool = False) -> Spend:
    """As `priced`, for calls not yet made. `output_tokens` leaves out reasoning."""
    reasons = profile.reasoning_effort not in (None, "none")
    return priced(
        profile, calls, input_tokens, output_tokens + reasons * calls * _REASONING_TOKENS, batch=batch and profile.batch
    )


def total(parts: Iterable[Spend]) -> Spend:
    sums: Counter[str] = Counter()
    for part in parts:
        for field, amount in part.ListFields():
            sums[field.name] += amount
    return Spend(**sums)


def times(spend: Spend, factor: float) -> Spend:
    amounts = {field.name: amount * factor for field, amount in spend.ListFields()}
    return Spend(**{name: amount if name == "cost" else round(amount) for name, amount in amounts.items()})


def scaled(forecast: Forecast, likely: float, most: float) -> Forecast:
    """The forecast for `likely` times the work, and for `most` times it at worst."""
    return Forecast(likely=times(forecast.likely, likely), most_calls=round(forecast.most_calls * most))


def together(forecasts: Iterable[Forecast]) -> Forecast:
    parts = list(forecasts)
    return Forecast(likely=total(part.likely for part in parts), most_calls=sum(part.most_calls for part in parts))
