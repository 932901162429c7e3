"""Gathers the calls of one piece of work in temporary files, and sends each file as a batch."""

import asyncio
import hashlib
import json
import secrets
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import IO, Any, NoReturn

from hardbank.shared.calls.spending import priced, total
from hardbank.shared.calls.store import CallStore
from hardbank.shared.errors import DiskFullError, HaltedError, HardbankError
from hardbank.shared.limits import MAX_BATCH_CALLS
from hardbank.shared.models.batches import rules
from hardbank.shared.models.batches.api import BatchApi, BatchApiError, call_id
from hardbank.shared.models.batches.collecting import Collector
from hardbank.shared.models.errors import QUOTA, ContextOverflowError, Deferred, ModelHaltedError
from hardbank.shared.models.failure import Cause, Failure
from hardbank.shared.models.metered import Account, Model, Step
from hardbank.shared.models.retries import Tries, as_error
from hardbank.shared.models.throttle import Throttle
from hardbank.shared.models.tokens import estimate_tokens
from hardbank.shared.models.types import Chat
from hardbank.shared.telemetry.context import saved_context
from hardbank.v1.batch_pb2 import BATCH_STATE_OUT, BATCH_STATE_SENDING, Batch, BatchLine
from hardbank.v1.model_pb2 import ModelSpec, Spend


@dataclass(frozen=True)
class _Call:
    line: BatchLine
    end: int  # In the file.
    input_tokens: int
    output_limit: int


@dataclass
class _Draft:
    """A batch that is being gathered. Its file has no name, so a kill leaves nothing of the bank behind."""

    model: Model
    api: BatchApi
    account: Account
    batch_id: str = field(default_factory=lambda: f"hardbank-{secrets.token_hex(10)}")
    file: IO[bytes] = field(default_factory=tempfile.TemporaryFile)
    calls: list[_Call] = field(default_factory=list)

    @property
    def size(self) -> int:
        return self.calls[-1].end if self.calls else 0


class Outbox:
    """Call `send` when the work has gone as far as it can. What is not sent is gathered again by the next pass."""

    def __init__(self, call_store: CallStore) -> None:
        self._call_store = call_store
        self._drafts: dict[tuple[str, str], _Draft] = {}
        self._keys: set[str] = set()
        self._lock = asyncio.Lock()

    async def defer(self, model: Model, api: BatchApi, account: Account, step: Step, chat: Chat) -> NoReturn:
        """Raises Deferred, or the error of a call that has failed for good."""
        earlier = await self._call_store.find_batch_line(account.campaign_id, step.key) or BatchLine()
        if not earlier.batch_id:
            request, sent, refusals = await _request(model, chat, earlier, account.limits.max_tries)
            await model.require_room(account, chat)
            tokens, limit = estimate_tokens(chat), chat.max_output_tokens or model.profile.max_output_tokens
            context = {"name": step.name, "kind": step.kind, "given": step.given, "trace": saved_context()}
            context |= {"sent": sent, "input_tokens": tokens, "output_limit": limit}
            context |= {"request": _hashed(request), "refusals": refusals}
            line = BatchLine(key=step.key, context_json=json.dumps(context), failures=earlier.failures)
            async with self._lock:
                if step.key not in self._keys:
                    _append(await self._draft_with_room(model, api, account, request), line, request, tokens, limit)
                    self._keys.add(step.key)
        raise Deferred

    async def send(self) -> None:
        """Raises HaltedError, after sending what the caps allow, when they do not allow all."""
        while self._drafts:
            await self._send(self._drafts.pop(next(iter(self._drafts))))

    def close(self) -> None:
        for draft in self._drafts.values():
            with suppress(OSError):
                draft.file.close()

    async def _draft_with_room(self, model: Model, api: BatchApi, account: Account, request: bytes) -> _Draft:
        key = (model.profile.name or model.name, account.role)
        size = len(request) + len(api.line(call_id("x" * 32, MAX_BATCH_CALLS), b"")) + 1
        if size > api.max_bytes:
            raise ContextOverflowError(f"a request to {model.name} has {size / 1e6:.3g} MB, which no batch holds")
        draft = self._drafts.get(key)
        if draft and (len(draft.calls) == MAX_BATCH_CALLS or draft.size + size > api.max_bytes):
            await self._send(self._drafts.pop(key))
        if key not in self._drafts:
            self._drafts[key] = _Draft(model, api, account)
        return self._drafts[key]

    async def _send(self, draft: _Draft) -> None:
        with draft.file:
            model, account = draft.model, draft.account
            account.before_call()
            batch = Batch(
                batch_id=draft.batch_id,
                campaign_id=account.campaign_id,
                model=ModelSpec(spec=model.profile.name or model.name),
                role=account.role,
                profile=model.profile.name,
                address=model.client.provider.address.shown,
                state=BATCH_STATE_SENDING,
            )
            batch.create_time.GetCurrentTime()
            calls, halt = await self._allowed(draft, batch)
            if calls:
                draft.file.truncate(calls[-1].end)
                if seconds := await self._call_store.batches.create(batch, [call.line for call in calls]):
                    await self._submit(draft, batch, seconds)
            if halt and rules.is_out(batch):  # One that was refused at once has used up nothing.
                raise halt

    async def _allowed(self, draft: _Draft, batch: Batch) -> tuple[list[_Call], HaltedError | None]:
        """The first calls, as far as the caps and the vendor's queue allow. Puts their estimate in the batch."""
        model, account = draft.model, draft.account
        earlier = [each for each in await self._call_store.batches.of(account.campaign_id) if each.model == batch.model]
        if rules.is_queue_full(earlier, account.limits.max_tries):
            raise HaltedError(
                f"{batch.address} will not queue even one call to {model.name} ({earlier[-1].problem}). "
                "Resume when the account's other batches have ended, or with direct calls",
                reason=QUOTA,
            )
        budgets = [await self._call_store.budget(account.campaign_id, account.limits), await model.quota.budget()]
        outputs = {limit: rules.likely_output_tokens(earlier, limit) for limit in {c.output_limit for c in draft.calls}}
        batch.queued_tokens, most = rules.queued_tokens(earlier), rules.most_queued_tokens(earlier)
        reserved = Spend()
        for count, call in enumerate(draft.calls):
            halt = next(filter(None, (budget.reached(reserved) for budget in budgets)), None)
            if halt or (batch.queued_tokens and batch.queued_tokens + call.input_tokens > most):
                return draft.calls[:count], halt
            estimate = priced(model.profile, 1, call.input_tokens, outputs[call.output_limit], batch=True)
            batch.reserved.CopyFrom(reserved := total((reserved, estimate)))
            batch.queued_tokens += call.input_tokens
        return draft.calls, None

    async def _submit(self, draft: _Draft, batch: Batch, renew_seconds: float) -> None:
        """Unless the vendor clearly took or refused it, the batch stays as being sent, and is looked for later."""
        api, store, file_id = draft.api, self._call_store.batches, None
        renewing = asyncio.create_task(self._keep_renewing(batch, renew_seconds))
        try:
            file_id = await _tried(draft, lambda: api.upload(batch, draft.file), *rules.PASSING)
            if (await store.update(batch)).state != BATCH_STATE_SENDING:
                return  # This process stalled, and another has taken its calls back.
            batch.vendor_id = await _tried(draft, lambda: api.create(batch, draft.file, file_id), Cause.THROTTLED)
            batch.state = BATCH_STATE_OUT
        except BatchApiError as error:
            if file_id is None or 300 <= error.status < 500 or error.failure.cause is Cause.THROTTLED:
                await Collector(self._call_store, draft.model, api, batch).fail(error.failure)
                return
            batch.problem = draft.model.client.provider.address.quoted(error.failure.said)
        finally:
            renewing.cancel()
        if (await store.update(batch)).vendor_id != batch.vendor_id and batch.vendor_id:
            with suppress(BatchApiError):  # It stalled in the very act, so its calls are in another batch by now.
                await api.cancel(batch.vendor_id)

    async def _keep_renewing(self, batch: Batch, seconds: float) -> None:
        while True:
            await asyncio.sleep(seconds)
            with suppress(Exception):  # The sender's own write finds out about an outage.
                await self._call_store.batches.update(batch)


async def _request(
    model: Model, chat: Chat, earlier: BatchLine, max_tries: int
) -> tuple[bytes, dict[str, Any], dict[str, list[str]]]:
    """The call's request, its settings, and its refusals so far. Raises the error of a try that was its last.

    The refusals go with the call, by the request's hash, since a new process has not learnt what the vendor takes.
    """
    context, last = json.loads(earlier.context_json or "{}"), [earlier.cause, earlier.said, earlier.refused_field]
    refusals = context.get("refusals", {})
    if earlier.cause and not rules.is_tried_again(earlier, max_tries):
        if not rules.may_be_adapted(earlier, max_tries):
            raise _error(model, _failure(*last))
        refusals[context["request"]] = last
    request, sent = await model.client.batch_request(chat)
    while refusal := refusals.get(refused := _hashed(request)):
        model.client.provider.adapt_to(_failure(*refusal), chat)
        request, sent = await model.client.batch_request(chat)
        if _hashed(request) == refused:
            raise _error(model, _failure(*refusal))
    return request, sent, refusals


def _failure(cause: str, said: str, refused_field: str) -> Failure:
    return Failure(Cause[cause], said, refused_field)


def _error(model: Model, failure: Failure) -> HardbankError:
    error = as_error(failure, model.client.model, model.client.provider.address)
    return HaltedError(str(error), reason=error.reason) if isinstance(error, ModelHaltedError) else error


def _hashed(request: bytes) -> str:
    return hashlib.sha256(request).hexdigest()[:16]


def _append(draft: _Draft, line: BatchLine, request: bytes, input_tokens: int, output_limit: int) -> None:
    line.batch_id, line.position = draft.batch_id, len(draft.calls)
    try:
        written = draft.file.write(draft.api.line(call_id(line.batch_id, line.position), request) + b"\n")
        draft.file.flush()
    except OSError as error:
        raise DiskFullError(f"a batch cannot be written in {tempfile.gettempdir()}: {error.strerror}") from error
    draft.calls.append(_Call(line, draft.size + written, input_tokens, output_limit))


async def _tried(draft: _Draft, request: Callable[[], Awaitable[str]], *passing: Cause) -> str:
    """Tries again after the failures that are `passing`, unless the work is stopping."""
    tries = Tries(draft.account.limits.max_tries, draft.model.profile.max_wait_seconds, Throttle())
    while True:
        try:
            return await request()
        except BatchApiError as error:
            if error.failure.cause not in passing or (wait := tries.wait_after(error.failure)) is None:
                raise
            await asyncio.sleep(wait)
            try:
                draft.account.before_call()
            except Exception:
                raise error from None
