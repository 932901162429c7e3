"""Runs asynchronous servers beside synchronous code."""

import asyncio
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, contextmanager
from typing import TypeVar

T = TypeVar("T")


@contextmanager
def in_background(service: AbstractAsyncContextManager[T]) -> Iterator[T]:
    """Holds `service` open on an event loop in a thread of its own."""
    opened: Future[T] = Future()
    closed: Future[None] = Future()
    stop: Future[None] = Future()

    async def hold() -> None:
        async with service as value:
            opened.set_result(value)
            await asyncio.wrap_future(stop)

    def run() -> None:
        try:
            asyncio.run(hold())
        except BaseException as error:
            (closed if opened.done() else opened).set_exception(error)
        if not closed.done():
            closed.set_result(None)

    threading.Thread(target=run, name="hardbank", daemon=True).start()
    try:
        yield opened.result()
    finally:
        stop.set_result(None)
        if not sys.is_finalizing():  # The thread no longer runs by then.
            closed.result()
