"""Follows a campaign's batches at their vendors, and stores their replies. All of it is safe to repeat."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from hardbank.shared import names
from hardbank.shared.batching import MESSAGE_BUDGET
from hardbank.shared.calls.spending import total
from hardbank.shared.calls.store import CallStore
from hardbank.shared.errors import HaltedError, PreconditionError
from hardbank.shared.hashing import digest
from hardbank.shared.models.batches import rules
from hardbank.shared.models.batches.api import LEFT_OUT, BatchApi, BatchApiError, Reply, Status, call_id
from hardbank.shared.models.errors import BATCH_LOST
from hardbank.shared.models.failure import Cause, Failure
from hardbank.shared.models.metered import Model, Models, Step, note_reply
from hardbank.shared.models.retries import as_error
from hardbank.shared.models.types import Completion
from hardbank.shared.telemetry.context import restored
from hardbank.v1.agent_gate_pb2 import CollectBatchesRequest, CollectBatchesResponse
from hardbank.v1.batch_pb2 import (
    BATCH_STATE_COLLECTED,
    BATCH_STATE_DELETED,
    BATCH_STATE_OUT,
    Batch,
    BatchLine,
    BatchWait,
)
from hardbank.v1.decision_pb2 import Decision
from hardbank.v1.model_pb2 import Spend
from hardbank.v1.verdict_store_pb2 import RecordRequest

_REPLIES_A_COMMIT = 200


async def collect(models: Models, request: CollectBatchesRequest) -> CollectBatchesResponse:
    response = CollectBatchesResponse()
    for batch in await models.call_store.batches.of(request.campaign_id):
        if batch.state == BATCH_STATE_DELETED:
            continue
        model = models.open(models.resolve(batch.model, batch.role))
        address, api = model.client.provider.address, model.client.provider.batch_api()
        if api is None or address.shown != batch.address:
            if not rules.is_out(batch):
                continue
            raise PreconditionError(
                f"a batch is out at {batch.address}, and {batch.model.spec} now leads elsewhere. Restore its profile"
            )
        collector = Collector(models.call_store, model, api, batch)
        if rules.is_out(batch):
            await collector.follow(response.wait, cancel=request.cancel, give_up=request.give_up)
        if not rules.is_out(collector.batch) and (problem := await collector.delete()):
            name = collector.batch.vendor_id or batch.batch_id
            response.warnings.append(
                f"The files of the batch {name} could not be deleted at {address.shown}: {problem}"
            )
    return response


class Collector:
    """Takes one batch to its end."""

    def __init__(self, call_store: CallStore, model: Model, api: BatchApi, batch: Batch) -> None:
        self.batch = batch
        self._call_store = call_store
        self._model = model
        self._api = api
        self._address = model.client.provider.address

    async def follow(self, wait: BatchWait, *, cancel: bool, give_up: bool) -> None:
        """Collects the batch if it has ended, and otherwise adds it to `wait`."""
        try:
            status = await self._status()
            if status and status.ended:
                await self._collect(status)
                return
            if not (status or self.batch.sender_alive):
                said = self.batch.problem or "its sender stopped before the vendor took the batch"
                await self.fail(Failure(Cause.OUTAGE, said), free=not self.batch.problem)
                return
            if status and status.vendor_id and cancel:
                with suppress(BatchApiError):  # It is refused for one that is ending already.
                    await self._api.cancel(status.vendor_id)
            wait.calls_done += status.calls_done if status else 0
        except BatchApiError as error:
            if error.failure.cause not in rules.PASSING:
                # Gemini answers 403 for what it does not have.
                is_lost = error.failure.cause not in (Cause.BAD_KEY, Cause.QUOTA) or error.status == 403
                if is_lost and give_up:
                    await self.fail(Failure(Cause.OUTAGE, f"its batch was given up: {error}"))
                    return
                raise self._halt(error, is_lost=is_lost) from error
            wait.problem = self._address.quoted(error.failure.said)
        if not wait.batches:
            wait.since.CopyFrom(self.batch.create_time)
        wait.batches += 1
        wait.calls += self.batch.reserved.calls

    async def fail(self, failure: Failure, *, free: bool = False) -> None:
        """Ends a batch that has no results."""
        await self._close(await self._lines(), [], failure, free=free)

    async def delete(self) -> str:
        """Deletes what the vendor holds of a collected batch. Gives the problem, if it could not."""
        try:
            await self._api.delete(self.batch)
        except BatchApiError as error:
            return self._address.quoted(error.failure.said)
        self.batch.state = BATCH_STATE_DELETED
        await self._call_store.batches.update(self.batch)
        return ""

    async def _status(self) -> Status | None:
        if self.batch.vendor_id:
            return await self._api.status(self.batch.vendor_id)
        if (status := await self._api.find(self.batch)) and status.vendor_id:
            self.batch.vendor_id, self.batch.state = status.vendor_id, BATCH_STATE_OUT
            await self._call_store.batches.update(self.batch)
        return status

    async def _lines(self) -> dict[str, BatchLine]:
        lines = await self._call_store.batches.lines(self.batch.batch_id)
        return {call_id(line.batch_id, line.position): line for line in lines}

    async def _collect(self, status: Status) -> None:
        open_lines, records, weight = await self._lines(), RecordRequest(), 0
        failed: list[BatchLine] = []
        used = Spend()
        async for named, result in self._api.results(status):
            if (line := open_lines.pop(named, None)) is None:
                continue
            if isinstance(outcome := await self._read(line, result, records), Failure):
                failed.append(rules.failed(line, outcome, self._address.quoted(outcome.said)))
                continue
            used = total((used, records.model_calls[-1].spend))
            weight += records.model_calls[-1].ByteSize()
            if len(records.model_calls) == _REPLIES_A_COMMIT or weight >= MESSAGE_BUDGET:
                await self._call_store.record(records)
                records, weight = RecordRequest(), 0
        if status.failure is LEFT_OUT and status.calls_done and not (used.calls or failed):
            # Such as a gateway's page in place of the file. Closing the batch would delete its results.
            raise BatchApiError(Failure(Cause.REFUSED, "it has ended, but its results hold none of its calls"))
        await self._call_store.record(records)
        self.batch.used.CopyFrom(used)
        await self._close(open_lines, failed, status.failure)

    async def _read(self, line: BatchLine, result: Reply | Failure, records: RecordRequest) -> Completion | Failure:
        """Adds a reply to the records, with its span in the audit trail."""
        model, batch, context = self._model, self.batch, json.loads(line.context_json)
        if isinstance(result, Failure):
            return result
        reply = await model.client.batch_reply(
            result, context["sent"], context["input_tokens"], context["output_limit"]
        )
        if isinstance(reply, Failure):
            return reply
        reply.batch_id = batch.vendor_id
        summary = f"{model.name} replied in the batch {batch.vendor_id}."
        step = Step(line.key, context["name"], lambda _: summary, context["kind"], context["given"])
        trail: list[Decision] = []
        with (
            restored(context["trace"]),
            model.audit.decision(step.name, step.kind, trail, model=model.name, **step.given) as note,
        ):
            note_reply(note, step, reply)
        # Collecting again must not tell of the reply twice.
        trail[0].span_id = digest(batch.batch_id, line.key)[:16]
        records.decisions.extend(trail)
        records.model_calls.append(model.charged(batch.campaign_id, batch.role, line.key, reply))
        records.model_calls[-1].question_id = trail[0].question_id
        return reply

    async def _close(
        self, unanswered: Mapping[str, BatchLine], failed: list[BatchLine], failure: Failure, *, free: bool = False
    ) -> None:
        batch, said = self.batch, self._address.quoted(failure.said)
        if failure.cause in (Cause.FILTERED, Cause.CUT_OFF):  # Said of a whole batch, it is no model's reply.
            failure = replace(failure, cause=Cause.REFUSED)
        if failure.cause is Cause.THROTTLED:  # A smaller batch may be taken, so this costs no try.
            batch.too_many_tokens, batch.problem, free = True, said, True
        failed += [rules.failed(line, failure, said, free=free) for line in unanswered.values()]
        batch.state = BATCH_STATE_COLLECTED
        self.batch = await self._call_store.batches.update(batch, failed)

    def _halt(self, error: BatchApiError, *, is_lost: bool) -> HaltedError:
        """Asking again could pay twice, so that is left to a person."""
        name, calls = self.batch.vendor_id or self.batch.batch_id, names.counted(self.batch.reserved.calls, "call")
        if not is_lost:
            cause = as_error(error.failure, self._model.client.model, self._address)
            return HaltedError(f"{cause}, and a batch of {calls} is out there", reason=cause.reason)
        return HaltedError(
            f"the batch {name} cannot be read at {self._address.shown} ({self._address.quoted(error.failure.said)}). "
            f"Use the key that sent it, or resume and give up on it, which sends its {calls} again",
            reason=BATCH_LOST,
        )
