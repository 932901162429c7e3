"""Says why calls failed, in the words of the most common failure."""

import re
from collections import defaultdict
from collections.abc import Sequence

_VARYING = re.compile(r"(?<!HTTP )\b[\w-]*\d[\w-]*")  # Counts, times and request ids differ within one cause.


def most_common(causes: Sequence[str]) -> str:
    """A sentence to add to a message, with the space before it. Empty when no cause is known."""
    groups: dict[str, list[str]] = defaultdict(list)
    for cause in filter(None, causes):
        groups[_VARYING.sub("", cause)].append(cause)
    if not groups:
        return ""
    largest = max(groups.values(), key=len)
    share = f"most common cause ({len(largest):,} of {len(causes):,})" if len(groups) > 1 else "cause"
    return f" The {share}: {largest[-1].removesuffix('.')}."
