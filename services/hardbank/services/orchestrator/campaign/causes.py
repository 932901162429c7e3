"""Says why calls failed, in the words of the most common failure."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

import grpc

from hardbank.shared.rpc.status import from_rpc_error
from hardbank.v1.verdict_pb2 import Verdict

_VARYING = re.compile(r"(?<!HTTP )\b[\w-]*\d[\w-]*")  # Counts, times and request ids differ within one cause.


def most_common(causes: Collection[str]) -> str:
    """A sentence to add to a message, with the space before it. Empty when no cause is known."""
    groups: dict[str, list[str]] = defaultdict(list)
    for cause in filter(None, causes):
        groups[_VARYING.sub("", cause)].append(cause)
    if not groups:
        return ""
    largest = max(groups.values(), key=len)
    share = f"most common cause ({len(largest):,} of {len(causes):,})" if len(groups) > 1 else "cause"
    return f" The {share}: {largest[-1].removesuffix('.')}."


def most_common_error(errors: Sequence[Exception]) -> Exception:
    """The first of the kind that there are most of."""
    kinds = [_VARYING.sub("", str(from_rpc_error(e) if isinstance(e, grpc.RpcError) else e)) for e in errors]
    return errors[kinds.index(Counter(kinds).most_common(1)[0][0])]


def cause_of(undecided: Verdict) -> str:
    """Its reason says which call failed, and after a colon, why."""
    return undecided.reason.partition(": ")[2]
