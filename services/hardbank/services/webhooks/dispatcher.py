"""Sends each stored delivery in a DBOS workflow: a step for each attempt, and a durable sleep between two.

What a crash leaves unstarted, the next process starts.
"""

import asyncio
import contextvars
import itertools
import logging
import random
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from hardbank.services.webhooks import store
from hardbank.services.webhooks.destinations import AllowList
from hardbank.services.webhooks.messages import wait_before_retry
from hardbank.shared.config.settings import HardbankSection
from hardbank.shared.database.engine import Database
from hardbank.shared.durable.engine import ACTIVE, Engine, start_workflow
from hardbank.shared.errors import HardbankError, UnavailableError
from hardbank.shared.rpc.status import as_ours
from hardbank.v1 import webhook_pb2 as pb

if TYPE_CHECKING:
    import aiohttp

_log = logging.getLogger(__name__)
_FIRST_TRY_SECONDS = 3
_OUTAGE_SECONDS = 1
_TIMEOUT_SECONDS = 15


class Dispatcher:
    def __init__(self, database: Database, engine: Engine, sender: "Sender") -> None:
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


class _Outcome(NamedTuple):
    status: int
    error: str
    retry_after: float | None = None


class Sender:
    """Makes one attempt at one delivery."""

    def __init__(self, database: Database, config: HardbankSection) -> None:
        self.allowed = AllowList(config.webhook_allow)
        self._database = database
        self._first_wait = config.webhook_retry_seconds
        self._session: aiohttp.ClientSession | None = None
        # One at a time for each webhook: a healthy receiver gets events in order, and a slow one holds up no other.
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def attempt(self, seq: int, made: int) -> float | None:
        """The seconds until the next attempt, or None if there is none. A logged attempt is not made again."""
        if (waiting := await self._pending(seq)) is None:
            return None
        async with self._turns[waiting.delivery.webhook_id]:
            if (pending := await self._pending(seq)) is None:  # Its webhook was deleted meanwhile.
                return None
            delivery = pending.delivery
            if len(delivery.attempts) <= made:
                log = partial(self._log, await self._outcome(pending))
                delivery = await self._database.write(lambda db: store.update(db, seq, log))
        if delivery.state != pb.DELIVERY_STATE_PENDING:
            return None
        return max(0, delivery.next_attempt_time.ToNanoseconds() / 1e9 - time.time())

    async def aclose(self) -> None:
        if self._session:
            await self._session.close()

    async def _pending(self, seq: int) -> store.PendingDelivery | None:
        return await asyncio.shield(self._database.read(lambda db: store.get_pending(db, seq)))

    async def _outcome(self, pending: store.PendingDelivery) -> _Outcome:
        """Errors are put in our own words, since the library's quote the address."""
        import aiohttp

        try:
            return await self._post(pending)
        except HardbankError as error:
            return _Outcome(0, str(error))
        except TimeoutError:
            return _Outcome(0, f"no answer in {_TIMEOUT_SECONDS} s")
        except aiohttp.ClientSSLError:
            return _Outcome(0, "TLS failed, or the certificate is not trusted")
        except aiohttp.ClientConnectorError:
            return _Outcome(0, "could not connect")
        except (aiohttp.ClientError, OSError, ValueError) as error:
            return _Outcome(0, f"the request failed with {type(error).__name__}")

    async def _post(self, pending: store.PendingDelivery) -> _Outcome:
        import aiohttp
        from standardwebhooks import Webhook
        from yarl import URL

        from hardbank.shared.http import open_session, proxy_for, retry_after

        destination = self.allowed.check(pending.url)  # The list may have shrunk since the webhook was added.
        delivery, now = pending.delivery, datetime.now(UTC)
        headers = {
            "Content-Type": "application/json",
            "User-Agent": "hardbank",
            "webhook-id": delivery.message_id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": Webhook(pending.secret).sign(delivery.message_id, now, delivery.body),
        }
        self._session = self._session or open_session()
        async with self._session.post(
            URL(pending.url, encoded=True),  # Exactly what was checked, which also keeps a signed query valid.
            data=delivery.body.encode(),
            headers=headers,
            timeout=aiohttp.ClientTimeout(_TIMEOUT_SECONDS),
            allow_redirects=False,
            proxy=proxy_for(destination.scheme, destination.host, destination.port),
        ) as response:
            kind = response.status // 100
            error = "" if kind == 2 else f"HTTP {response.status}" + ("; redirects are not followed" * (kind == 3))
            return _Outcome(response.status, error, retry_after(response.headers))

    def _log(self, outcome: _Outcome, delivery: pb.Delivery) -> None:
        delivery.attempts.add(status_code=outcome.status, error=outcome.error).time.GetCurrentTime()
        wait = wait_before_retry(len(delivery.attempts), outcome.status, self._first_wait, outcome.retry_after)
        if not outcome.error:
            delivery.state = pb.DELIVERY_STATE_DELIVERED
        elif wait is not None:
            delivery.next_attempt_time.FromNanoseconds(int((time.time() + wait * random.uniform(1, 1.2)) * 1e9))
        elif delivery.state == pb.DELIVERY_STATE_PENDING:
            delivery.state = pb.DELIVERY_STATE_FAILED
