"""A small cache for results that are slow to load."""

import asyncio
import contextvars
from collections import OrderedDict
from collections.abc import Callable, Coroutine
from typing import Any, Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Memo(Generic[K, V]):
    """Keeps the most recently used results. Concurrent callers share one load, and a failure is not kept."""

    def __init__(self, load: Callable[[K], Coroutine[Any, Any, V]], size: int) -> None:
        self._load = load
        self._size = size
        self._results: OrderedDict[K, asyncio.Task[V]] = OrderedDict()

    async def get(self, key: K) -> V:
        task = self._results.pop(key, None)
        if task is None or (task.done() and (task.cancelled() or task.exception())):
            task = asyncio.create_task(self._load(key), context=contextvars.Context())
        self._results[key] = task
        if len(self._results) > self._size:
            self._results.popitem(last=False)
        return await asyncio.shield(task)
