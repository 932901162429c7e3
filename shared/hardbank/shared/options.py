"""A question's options as a model is shown them."""

import re
from collections.abc import Sequence

from hardbank.shared.questions import LETTERS

_REFERS_TO_OTHERS = re.compile(r"\b[A-Z] ?(?:,|&|and|or|nor) ?[A-Z]\b|[A-Z][和与或、][A-Z]|(?i:of the above)|以上|上述")


def lettered(options: Sequence[str]) -> str:
    return "\n".join(f"{letter}. {option}" for letter, option in zip(LETTERS, options, strict=False))


def refer_to_each_other(options: Sequence[str]) -> bool:
    """As "Both A and B" does, so that their order cannot change."""
    return any(map(_REFERS_TO_OTHERS.search, options))
