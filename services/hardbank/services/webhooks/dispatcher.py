"""The outbox's relay: starts a workflow for each stored delivery. What a crash leaves, the next process starts."""

import asyncio
import contextvars
import logging
from functools import partial
from typing import TYPE_CHECKING

from hardbank.services.webhooks import store
from hardbank.services.webhooks.sender import Sender
from hardbank.shared.database.engine import Database
from hardbank.shared.durable.engine import Engine
from hardbank.shared.rpc.status import as_ours

if TYPE_CHECKING:
    from hardbank.services.webhooks.workflows import DeliveryWorkflows

_log = logging.getLogger(__name__)


class Dispatcher:
    def __init__(self, database: Database, engine: Engine, sender: Sender) -> None:
        def define() -> "DeliveryWorkflows":
            from hardbank.services.webhooks.workflows import DeliveryWorkflows

            return DeliveryWorkflows(engine, sender)

        engine.before_close.append(self._finish)
        self._database = database
        self._engine = engine
        self._workflows = engine.define(define)  # Loads DBOS, so it is called only when there is something to deliver.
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

    async def _finish(self) -> None:
        """What is stored after this waits for the next process."""
        while self._task and not self._task.done():
            await self._task
        self._finished = True
        if self._engine.is_launched:
            await self._workflows().await_first_attempts()

    async def _hand_over(self) -> None:
        try:
            while self._woken:
                self._woken = False
                for seq in await self._database.read(partial(store.pending, has_workflow=False)):
                    await self._workflows().start(seq)
                    await self._database.write(partial(store.set_has_workflow, seq=seq))
        except Exception as error:
            _log.warning("deliveries could not be started, and will be tried again: %s", as_ours(error) or repr(error))
