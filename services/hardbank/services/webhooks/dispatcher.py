"""Starts a DBOS workflow for each stored delivery: a step for each attempt, and a durable sleep between two.

What a crash leaves unstarted, the next process starts.
"""

import asyncio
import contextvars
import itertools
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from hardbank.services.webhooks import store
from hardbank.services.webhooks.sender import Sender
from hardbank.shared.database.engine import Database
from hardbank.shared.durable.engine import ACTIVE, Engine, start_workflow
from hardbank.shared.errors import UnavailableError
from hardbank.shared.rpc.status import as_ours

_log = logging.getLogger(__name__)
_FIRST_TRY_SECONDS = 3
_OUTAGE_SECONDS = 1


class Dispatcher:
    def __init__(self, database: Database, engine: Engine, sender: Sender) -> None:
        engine.before_close.append(self._finish)
        self._database = database
        self._engine = engine
        self._sender = sender
        self._workflow = engine.define(self._define)  # Loads DBOS, so it is called only when there is a delivery.
        self._untried: dict[int, asyncio.Event] = {}
        self._woken = self._finished = False
        self._task: asyncio.Task[None] | None = None

    def wake(self) -> None:
        """Call after a commit that may have stored a delivery."""
        self._woken = True
        if not self._finished and (self._task is None or self._task.done()):
            # A fresh context, or a delivery would become a child of the workflow whose step woke it.
            self._task = asyncio.create_task(self._start_new(), context=contextvars.Context())

    async def recover(self) -> None:
        for seq in await self._database.read(partial(store.pending, has_workflow=True)):
            await self._start(seq)
        self.wake()

    async def _finish(self) -> None:
        """Waits a moment for first attempts, and never for a retry. The next process goes on with the rest."""
        while self._task and not self._task.done():
            await self._task
        self._finished = True
        with suppress(TimeoutError):
            async with asyncio.timeout(_FIRST_TRY_SECONDS):
                for tried in list(self._untried.values()):
                    await tried.wait()

    async def _start_new(self) -> None:
        try:
            while self._woken:
                self._woken = False
                for seq in await self._database.read(partial(store.pending, has_workflow=False)):
                    await self._start(seq)
                    await self._database.write(partial(store.set_has_workflow, seq=seq))
        except Exception as error:
            _log.warning("deliveries could not be started, and will be tried again: %s", as_ours(error) or repr(error))

    async def _start(self, seq: int) -> None:
        """For a delivery that is pending. If its workflow ended nonetheless, on a full disk say, it gets a new one."""
        from dbos import DBOS

        workflow, workflow_id = self._workflow(), f"delivery/{seq}"
        if status := await DBOS.get_workflow_status_async(workflow_id):
            if status.status in ACTIVE:
                return
            await DBOS.delete_workflow_async(workflow_id)
        self._untried[seq] = asyncio.Event()
        await start_workflow(workflow_id, workflow, seq)

    def _define(self) -> Callable[[int], Any]:
        from dbos import DBOS

        @DBOS.workflow(name="delivery", max_recovery_attempts=None)
        async def delivery(seq: int) -> None:
            self._engine.track(DBOS.workflow_id)
            for made in itertools.count():
                wait = await DBOS.run_step_async({"name": "attempt"}, self._attempt, seq, made)
                if tried := self._untried.pop(seq, None):
                    tried.set()
                if wait is None:
                    return
                await DBOS.sleep_async(wait)

        return delivery

    async def _attempt(self, seq: int, made: int) -> float | None:
        """Outlasts an outage of the database. An error would end the workflow, and leave the delivery pending."""
        while True:
            with suppress(UnavailableError):
                return await self._sender.attempt(seq, made)
            await asyncio.sleep(_OUTAGE_SECONDS)
