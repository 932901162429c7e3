"""How much a server takes on at once. What is beyond that is refused, not queued."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from hardbank.shared.errors import OverloadedError

_HELD_IN_MEMORY = ("UploadBank", "UploadPredictions", "UploadMaterials")
_MAX_UPLOADS = 8
_WATCHERS_A_REQUEST = 4


class Load:
    """Counts the calls of users. Those of the services are bounded by the campaigns that they serve."""

    def __init__(self, max_requests: int) -> None:
        self._most = {
            "requests": max_requests,
            "watchers": max_requests * _WATCHERS_A_REQUEST,
            "uploads": min(max_requests, _MAX_UPLOADS),
        }
        self._now: Counter[str] = Counter()

    @contextmanager
    def taking(self, method: str) -> Iterator[None]:
        name = method.partition("/")[2]
        kind = "watchers" if name.startswith("Watch") else "uploads" if name in _HELD_IN_MEMORY else "requests"
        if self._now[kind] >= self._most[kind]:
            raise OverloadedError(f"the server is at its limit of {self._most[kind]:,} {kind} at once. Try again soon")
        self._now[kind] += 1
        try:
            yield
        finally:
            self._now[kind] -= 1
