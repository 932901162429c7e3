"""Hands stored deliveries to DBOS. A crash between the two leaves them stored, for the next process to hand over."""

import asyncio
import contextvars
import logging
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from hardbank.services.webhooks import store
from hardbank.shared.database.engine import Database
from hardbank.shared.rpc.status import as_ours

if TYPE_CHECKING:
    from hardbank.services.webhooks.workflows import DeliveryWorkflows

_log = logging.getLogger(__name__)


class Dispatcher:
    def __init__(self, database: Database, workflows: Callable[[], "DeliveryWorkflows"]) -> None:
        """`workflows` loads DBOS, so it is called only when there is something to deliver."""
        self._database = database
        self._workflows = workflows
        self._woken = self._finished = False
        self._task: asyncio.Task[None] | None = None

    def wake(self) -> None:
        """Call after a commit that may have stored a delivery."""
        self._woken = True
        if not self._finished and (self._task is None or self._task.done()):
            # A fresh context, or a delivery would become a child of the workflow whose step woke it.
            self._task = asyncio.create_task(self._hand_over(), context=contextvars.Context())

    async def recover(self) -> None:
        for seq in await self._database.read(partial(store.pending, has_workflow=True)):
            await self._workflows().start(seq)
        self.wake()

    async def finish(self) -> None:
        """What is stored after this waits for the next process."""
        while self._task and not self._task.done():
            await self._task
        self._finished = True

    async def _hand_over(self) -> None:
        try:
            while self._woken:
                self._woken = False
                for seq in await self._database.read(partial(store.pending, has_workflow=False)):
                    await self._workflows().start(seq)
                    await self._database.write(partial(store.set_has_workflow, seq=seq))
        except Exception as error:
            _log.warning("deliveries could not be started, and will be tried again: %s", as_ours(error) or repr(error))
