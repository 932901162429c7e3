"""Cache points, for the models that cache only where they are told to. Most find a shared prefix by themselves."""

import re
from typing import Any

_GPT_5_6 = r"gpt-(?:5\.(?:[6-9]|\d\d)|[6-9]|\d\d(?<!35))"
# OpenRouter, whose names start with the maker's, takes cache_control for OpenAI's models too.
_TAKES_CACHE_CONTROL = re.compile(rf"claude|^openai/{_GPT_5_6}|^(?:qwen/)?qwen[\d.]*-(?:\w+-)?(?:max|plus|flash)")
_TAKES_BREAKPOINTS = re.compile(_GPT_5_6)
_OPENAIS = re.compile(r"(?:openai/)?(?:gpt-\d|o\d)")
_MOST_CACHE_CONTROLS = 4

Parts = list[dict[str, Any]]


def points_for(model: str) -> str:
    if _TAKES_CACHE_CONTROL.search(model):
        return "cache_control"
    return "breakpoint" if _TAKES_BREAKPOINTS.match(model) else "none"


def is_openais(model: str) -> bool:
    return bool(_OPENAIS.match(model))


def mark(prefixes: list[Parts], kind: str) -> None:
    """Puts a cache point at the end of each list of a message's first parts."""
    if kind == "breakpoint":
        for parts in prefixes:
            parts[-1]["prompt_cache_breakpoint"] = {"mode": "explicit"}
        return
    # The first is what most requests share, and the last are what the next one needs.
    for parts in (*prefixes[:1], *prefixes[1:][1 - _MOST_CACHE_CONTROLS :]):
        texts = [part for part in parts if part["type"] == "text"]  # A gateway may pass it on from no other part.
        (texts or parts)[-1]["cache_control"] = {"type": "ephemeral"}
