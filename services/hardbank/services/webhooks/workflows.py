"""Deliveries as DBOS workflows: a step for each attempt, and a durable sleep between two."""

import asyncio
import itertools
from contextlib import suppress

from dbos import DBOS, SetWorkflowID

from hardbank.services.webhooks.sender import Sender
from hardbank.shared.durable.engine import ACTIVE, Engine
from hardbank.shared.errors import UnavailableError

_FIRST_TRY_SECONDS = 3
_OUTAGE_SECONDS = 1


class DeliveryWorkflows:
    """Create this before DBOS launches, which is when it recovers the deliveries that were under way."""

    def __init__(self, engine: Engine, sender: Sender) -> None:
        self._untried: dict[int, asyncio.Event] = {}

        @DBOS.workflow(name="delivery", max_recovery_attempts=None)
        async def delivery(seq: int) -> None:
            engine.track(DBOS.workflow_id)
            for made in itertools.count():
                wait = await DBOS.run_step_async({"name": "attempt"}, _attempt, sender, seq, made)
                if tried := self._untried.pop(seq, None):
                    tried.set()
                if wait is None:
                    return
                await DBOS.sleep_async(wait)

        self._workflow = delivery

    async def start(self, seq: int) -> None:
        """For a delivery that is pending. If its workflow ended nonetheless, on a full disk say, it gets a new one."""
        workflow_id = f"delivery/{seq}"
        if status := await DBOS.get_workflow_status_async(workflow_id):
            if status.status in ACTIVE:
                return
            await DBOS.delete_workflow_async(workflow_id)
        self._untried[seq] = asyncio.Event()
        with SetWorkflowID(workflow_id):
            await DBOS.start_workflow_async(self._workflow, seq)

    async def await_first_attempts(self) -> None:
        """Waits a moment for first attempts, and never for a retry. The next process goes on with the rest."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_FIRST_TRY_SECONDS):
                for tried in list(self._untried.values()):
                    await tried.wait()


async def _attempt(sender: Sender, seq: int, made: int) -> float | None:
    """Outlasts an outage of the database. An error would end the workflow, and leave the delivery pending."""
    while True:
        with suppress(UnavailableError):
            return await sender.attempt(seq, made)
        await asyncio.sleep(_OUTAGE_SECONDS)
