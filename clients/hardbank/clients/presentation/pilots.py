"""A pilot's projection in words, for the terminal and the console."""

from collections.abc import Callable

from hardbank.clients.presentation.labels import money
from hardbank.shared.names import counted
from hardbank.v1.campaign_pb2 import Pilot, Projection


def headline(pilot: Pilot) -> str:
    return f"A pilot asked {pilot.asked:,} of {counted(pilot.questions, 'question')}. The campaign would use:"


def rows(pilot: Pilot) -> list[list[str]]:
    """The first is the header."""
    parts = [*pilot.parts, pilot.total] if len(pilot.parts) > 1 else [pilot.total]
    amounts: dict[str, tuple[str, Callable[[float], str]]] = {
        "Calls": ("calls", _whole),
        "Tokens in": ("input_tokens", _whole),
        "Tokens out": ("output_tokens", _whole),
        "Cost": ("cost", _money if pilot.priced else lambda _: "no prices"),
        "Time": ("seconds", _duration),
    }
    body = [[title, *(_with_range(part, *how) for part in parts)] for title, how in amounts.items()]
    return [["", *(part.name.capitalize() for part in parts)], *body]


def _with_range(part: Projection, amount: str, written: Callable[[float], str]) -> str:
    likely, low, high = (written(getattr(bound, amount)) for bound in (part.likely, part.low, part.high))
    return likely if low == high else f"{likely} ({low} to {high})"


def _whole(amount: float) -> str:
    return f"{amount:,.0f}"


def _money(amount: float) -> str:
    return money(amount) if amount else "0"


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"
