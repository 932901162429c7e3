"""Reads a long reply in a thread, so that the event loop goes on serving the other calls."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar, TypeVarTuple

T = TypeVar("T")
Given = TypeVarTuple("Given")

_SHORT = 4096  # Most replies are, and reading one costs less than a change of threads.
_THREAD = ThreadPoolExecutor(1, "replies")  # More would only take the interpreter's lock from the loop.


async def off_loop(length: int, read: Callable[[*Given], T], *given: *Given) -> T:
    if length <= _SHORT:
        return read(*given)
    context = copy_context()
    return await asyncio.get_running_loop().run_in_executor(_THREAD, lambda: context.run(read, *given))
