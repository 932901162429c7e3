"""Vendors' list prices, from the table that the genai-prices package ships. Nothing is fetched."""

from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import cache
from urllib.parse import urlsplit

_VENDORS = {"anthropic": "anthropic", "gemini": "google"}  # The table's names for the providers that are one vendor's.
_LOCAL = ("corp", "home", "internal", "lan", "local", "localhost", "svc")


@dataclass(frozen=True)
class Listing:
    """A model's place in the table."""

    vendor: str
    model: str

    def cost(self, input_tokens: int, output_tokens: int, read: int, written: int, *, service_tier: object) -> float:
        """Of one call, in US dollars. A rate may depend on the call's size and on the time of day."""
        from genai_prices import Usage, calc_price

        usage = Usage(
            input_tokens=input_tokens, output_tokens=output_tokens, cache_read_tokens=read, cache_write_tokens=written
        )
        context = {"service_tier": service_tier} if isinstance(service_tier, str) else None
        return float(calc_price(usage, self.model, provider_id=self.vendor, price_context=context).total_price)

    @property
    def source(self) -> str:
        from genai_prices import __version__

        return f"list prices in US dollars, from genai-prices {__version__}, which has changes up to {_last_change()}"


@cache
def find(spec: str, base_url: str) -> Listing | None:
    """A compatible server is known by its address, so a model that the user serves never gets a vendor's price."""
    kind, _, model = spec.partition(":")
    if kind not in _VENDORS and not _is_public(base_url):
        return None  # Without loading the table, which takes most of a second.
    from genai_prices import Usage, calc_price

    usage = Usage(input_tokens=1, output_tokens=1)
    try:
        if kind in _VENDORS:
            found = calc_price(usage, model, provider_id=_VENDORS[kind])
        else:
            found = calc_price(usage, model, provider_api_url=base_url)
    except LookupError:
        return None
    # One with no price for tokens is billed by something else, or not known. It must not pass for free.
    return Listing(found.provider.id, model) if found.total_price else None


def _is_public(base_url: str) -> bool:
    """Whether it could be a vendor's: HTTPS on its usual port, at a name that is neither local nor an IP address."""
    url = urlsplit(base_url)
    name, _, ending = (url.hostname or "").rpartition(".")
    return (
        url.scheme == "https" and url.port in (None, 443) and bool(name) and ending.isalpha() and ending not in _LOCAL
    )


@cache
def _last_change() -> date:
    """The table has no date of its own, so this is that of its latest price that has come into force."""
    from genai_prices.data_snapshot import get_snapshot
    from genai_prices.types import StartDateConstraint

    today = datetime.now(UTC).date()
    models = [model for provider in get_snapshot().providers for model in provider.models]
    conditions = [price.constraint for model in models if isinstance(model.prices, list) for price in model.prices]
    return max(
        each.start_date for each in conditions if isinstance(each, StartDateConstraint) and each.start_date <= today
    )
