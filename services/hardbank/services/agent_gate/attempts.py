"""Gets a solver's attempt at a question: from the record if it is there, and otherwise by a call that is stored."""

import asyncio
import random
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass

from hardbank.services.agent_gate.solvers.base import CallError, Solver
from hardbank.shared.hashing import digest
from hardbank.shared.ledger import Ledger
from hardbank.shared.questions import LETTERS
from hardbank.shared.telemetry.audit import Audit
from hardbank.v1 import decision_pb2
from hardbank.v1.agent_gate_pb2 import Shard
from hardbank.v1.decision_pb2 import DECISION_KIND_GENERATE, DECISION_KIND_RETRIEVE, Decision
from hardbank.v1.solver_pb2 import AnswerRequest
from hardbank.v1.verdict_pb2 import OUTCOME_ERROR, OUTCOME_NO_ANSWER, Attempt
from hardbank.v1.verdict_store_pb2 import RecordRequest

_FIRST_WAIT_SECONDS = 0.5
_LONGEST_WAIT_SECONDS = 60
_FAILURES_OF_AN_OUTAGE = 20


class DrainingError(Exception):
    """The shard is draining, so the question stays as it was."""


class Lane:
    """What the shards of one campaign share."""

    def __init__(self, concurrency: int) -> None:
        self.solver_slots = asyncio.Semaphore(concurrency)
        self.writer_slots = asyncio.Semaphore(concurrency)
        self.failures_in_a_row = 0


@dataclass
class Asker:
    shard: Shard
    solver: Solver
    lane: Lane
    ledger: Ledger
    audit: Audit
    draining: asyncio.Event

    async def ask(self, request: AnswerRequest, pending: RecordRequest) -> Attempt:
        """The last attempt at the request. What may wait for the verdict's commit is added to `pending`."""
        attempt = await self._attempt(request, 1, pending)
        if attempt.outcome == OUTCOME_NO_ANSWER and not attempt.final:
            attempt = await self._attempt(request, 2, pending)
        return attempt

    def check_not_draining(self) -> None:
        if self.draining.is_set():
            raise DrainingError

    async def _attempt(self, request: AnswerRequest, number: int, pending: RecordRequest) -> Attempt:
        campaign_id = self.shard.campaign_id
        request.ClearField("attempt_id")
        key = digest(self.solver.info.fingerprint, request, number)
        request.attempt_id = digest(campaign_id, key)[:32]
        reuse = self.solver.info.reusable and not self.shard.fresh
        if stored := await self.ledger.find_attempt(campaign_id, key, reuse=reuse):
            return self._reuse(stored, request, pending)
        # The slot is held until the attempt is durable, so a crash loses no more calls than there are slots.
        async with self.lane.solver_slots:
            trail: list[Decision] = []
            attempt = await self._call(request, trail)
            attempt.record_id = uuid.uuid4().hex if attempt.outcome == OUTCOME_ERROR else request.attempt_id
            attempt.campaign_id, attempt.key, attempt.number = campaign_id, key, number
            attempt.question_id = request.question_id
            await self.ledger.record(RecordRequest(attempts=[attempt], decisions=trail))
        return attempt

    def _reuse(self, attempt: Attempt, request: AnswerRequest, pending: RecordRequest) -> Attempt:
        if attempt.campaign_id == self.shard.campaign_id:
            return attempt  # Its span was committed with it.
        trail: list[Decision] = []
        with self.audit.decision("reuse_attempt", DECISION_KIND_RETRIEVE, trail, **_shown(request)) as note:
            note.say(
                f"The solver was not asked again. In campaign {attempt.campaign_id}, it {_told(attempt, request)}.",
                reused_from=attempt.campaign_id,
            )
        copy = pending.attempts.add()
        copy.CopyFrom(attempt)
        copy.record_id, copy.reused_from = request.attempt_id, attempt.campaign_id
        copy.campaign_id = self.shard.campaign_id
        pending.decisions.extend(trail)
        return attempt

    async def _call(self, request: AnswerRequest, trail: list[Decision]) -> Attempt:
        tries = 0
        while True:
            self.check_not_draining()
            tries += 1
            with self.audit.decision("ask_solver", DECISION_KIND_GENERATE, trail, **_shown(request)) as note:
                try:
                    attempt = await self._timed(request)
                except CallError as error:
                    note.status = self._after_failure(error, tries)
                    if note.status != decision_pb2.DECISION_STATUS_RETRY:
                        note.say(f"The call to the solver failed: {error}.")
                        return Attempt(outcome=OUTCOME_ERROR, detail=str(error))
                    note.say(f"The call to the solver failed, and was tried again: {error}.")
                    wait = error.retry_after or _FIRST_WAIT_SECONDS * 2 ** (tries - 1) * random.uniform(0.5, 1)
                else:
                    self.lane.failures_in_a_row = 0
                    note.say(f"The solver {_told(attempt, request)}.", reply=attempt.reply[-500:])
                    return attempt
            with suppress(TimeoutError):
                await asyncio.wait_for(self.draining.wait(), min(wait, _LONGEST_WAIT_SECONDS))

    async def _timed(self, request: AnswerRequest) -> Attempt:
        started = time.monotonic_ns()
        attempt = await self.solver.answer(request, self.shard.limits.timeout.ToNanoseconds() / 1e9)
        attempt.latency.FromNanoseconds(time.monotonic_ns() - started)
        return attempt

    def _after_failure(self, error: CallError, tries: int) -> decision_pb2.DecisionStatus.ValueType:
        """In an outage each question gets one try, so that a dead agent does not cost the whole bank's back-off."""
        if not error.transient:
            return decision_pb2.DECISION_STATUS_ERROR
        outage = self.lane.failures_in_a_row >= _FAILURES_OF_AN_OUTAGE and error.retry_after is None
        if tries < self.shard.limits.max_tries and not outage:
            return decision_pb2.DECISION_STATUS_RETRY
        self.lane.failures_in_a_row += 1
        return decision_pb2.DECISION_STATUS_RETRY_EXHAUSTED


def _shown(request: AnswerRequest) -> dict[str, object]:
    return {"question_id": request.question_id, "question": request.question, "options": list(request.options)}


def _told(attempt: Attempt, request: AnswerRequest) -> str:
    if attempt.outcome == OUTCOME_NO_ANSWER:
        return f"gave no answer: {attempt.detail}"
    return f'answered {LETTERS[attempt.choice]}, "{request.options[attempt.choice]}"'
