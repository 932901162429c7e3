"""Gets a solver's attempt at a question: from the record if it is there, and otherwise by a call that is stored."""

import asyncio
import random
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from hardbank.services.agent_gate.pending import Pending
from hardbank.services.agent_gate.probes import probe_entries
from hardbank.services.agent_gate.prompt_cache import PromptCache
from hardbank.services.agent_gate.shard import CampaignLimiter, Draining, DrainingError
from hardbank.services.agent_gate.solvers.base import CallError, Job, Solver
from hardbank.shared.calls.store import CallStore
from hardbank.shared.domain import images
from hardbank.shared.domain.campaigns import lacks_vision
from hardbank.shared.domain.identity import shown
from hardbank.shared.domain.questions import LETTERS, MIRROR_SUFFIX, with_passage
from hardbank.shared.domain.replies import READING
from hardbank.shared.domain.reuse import reads_the_same
from hardbank.shared.domain.speech import UNTRANSCRIBED
from hardbank.shared.errors import CallFailedError, HaltedError
from hardbank.shared.gates.races import rotated
from hardbank.shared.gates.repair import NOT_LISTED
from hardbank.shared.hashing import digest
from hardbank.shared.models.errors import NOT_ANSWERING, NotAnsweringError
from hardbank.shared.models.images import fetch
from hardbank.shared.models.metered import Account, CallGatherer
from hardbank.shared.rpc.peers import Peers
from hardbank.shared.telemetry import metrics
from hardbank.shared.telemetry.audit import Audit
from hardbank.v1 import decision_pb2
from hardbank.v1.agent_gate_pb2 import Shard
from hardbank.v1.decision_pb2 import DECISION_KIND_GENERATE, DECISION_KIND_RETRIEVE, Decision
from hardbank.v1.question_pb2 import Mirror, Question
from hardbank.v1.solver_pb2 import AnswerRequest
from hardbank.v1.verdict_pb2 import OUTCOME_ERROR, OUTCOME_NO_ANSWER, Attempt, Entry
from hardbank.v1.verdict_store_pb2 import RecordRequest

_FIRST_WAIT_SECONDS = 0.5
_LONGEST_WAIT_SECONDS = 60
_LONGEST_NOTED = 8000  # A passage may come before the wording, and every attempt has a span.

_Describe = Callable[[Attempt], str]


@dataclass
class AttemptRunner:
    """Asks one model in one role, for one shard."""

    shard: Shard
    solver: Solver
    limiter: CampaignLimiter
    call_store: CallStore
    audit: Audit
    draining: Draining
    peers: Peers
    prompt_cache: PromptCache
    occasion: str = ""  # Tells apart an evaluation's repeats of one request.
    role: str = "solver"
    who: str = "The solver"
    native_tools: bool = False
    outbox: CallGatherer | None = None
    left_out: set[str] = field(default_factory=set)  # As in JudgeShardResponse. A shard's runners share it.

    def request(self, entry: Entry, mirror: Mirror | None = None) -> AnswerRequest:
        """The full view of a question or its mirror. It holds neither the key nor the source nodes."""
        question = self._as_asked(entry.question)
        fields = shown(question)
        if mirror:
            fields.update(question=mirror.question, options=mirror.options)
        if not self.solver.takes_passage:
            fields["question"] = with_passage(fields.pop("passage", ""), fields["question"])
        return AnswerRequest(
            **fields,
            question_id=question.question_id + (MIRROR_SUFFIX if mirror else ""),
            view="full",
            max_steps=self.shard.max_steps,
            material_id=entry.material_id,
            task_type=question.task_type if self.solver.sees_task_type and question.video_id else "",
        )

    def job(self, entry: Entry) -> Job:
        question = self._as_asked(entry.question)
        return Job(self._account, entry.material_problem, self.native_tools, question=question, probes=self._probes)

    @cached_property
    def _account(self) -> Account:
        shard = self.shard
        return Account(shard.campaign_id, self.role, shard.limits, self._before_call, self.outbox, batchable=True)

    async def _probes(self) -> AsyncIterator[AnswerRequest]:
        for entry in await probe_entries(self.peers, self.shard, self.solver.info.fingerprint):
            with suppress(CallError):
                yield await self._as_sent(self.request(entry), self.job(entry))

    def _as_asked(self, question: Question) -> Question:
        """Without what cannot be shown, where the user has said to go on without it."""
        if not ((waived := self.shard.ask_without) or self.shard.without_images):
            return question
        no_video = "video" in waived and self.solver.info.needs_materials
        cannot_see = "image" in waived and lacks_vision(self.solver.info)
        no_images = question.images and (self.shard.without_images or cannot_see)
        if not (no_video or no_images):
            return question
        asked = Question()
        asked.CopyFrom(question)
        if no_video:
            asked.ClearField("video_id")
            asked.ClearField("clip")
        if no_images:
            asked.ClearField("images")
        return asked

    async def ask(self, entry: Entry, request: AnswerRequest, pending: Pending, turn: int = 0) -> Attempt:
        """The last attempt of this turn. What may wait for the verdict's commit is added to `pending`."""
        job = self.job(entry)
        if self.solver.starts_with_material(request) and self.prompt_cache.will_be_read(entry):
            job = replace(job, worth_caching=True)
        attempt = await self._attempt(entry, request, 2 * turn + 1, job, pending)
        if attempt.outcome == OUTCOME_NO_ANSWER and not attempt.final:
            job = replace(job, was_cut_off=attempt.truncated)
            attempt = await self._attempt(entry, request, 2 * turn + 2, job, pending)
        return attempt

    def find(self, key: str) -> Awaitable[Attempt | None]:
        return self.call_store.find_attempt(self.shard.campaign_id, key, reuse=self._may_reuse)

    @cached_property
    def _may_reuse(self) -> bool:
        return self.solver.info.reusable and not (self.shard.fresh or self.occasion)

    async def key(self, request: AnswerRequest, number: int, job: Job) -> str:
        request.ClearField("attempt_id")
        return digest(
            await self.solver.fingerprint_for(request, job),
            request,
            f"{self.occasion}/{number}" if self.occasion else number,
        )

    def check_not_draining(self) -> None:
        if self.draining.is_set():
            raise DrainingError

    def _before_call(self) -> None:
        if self.draining.is_set() or self.shard.stored_only:
            raise DrainingError

    async def _attempt(self, entry: Entry, request: AnswerRequest, number: int, job: Job, pending: Pending) -> Attempt:
        campaign_id, key = self.shard.campaign_id, await self.key(request, number, job)
        request.attempt_id = digest(campaign_id, key)[:32]
        await pending.store_attempts()
        stored, begun = await self._look_up(key, self.solver.first_call_key(request))
        if stored and (stored.campaign_id == campaign_id or self._still_holds(stored, request)):
            return self._reuse(
                stored, request, pending, partial(_describe, entry.question.question_id, request, number)
            )
        if begun:
            job = replace(job, begun=True)
        else:
            self._before_call()
        while isinstance(outcome := await self._try(entry, request, key, number, job, pending), CallError):
            # It waits without its slot, and then behind the other questions, so that an outage uses up no one's tries.
            if outcome.retry_after is None:
                await self._wait(_FIRST_WAIT_SECONDS * 2 ** (job.tries - 1) * random.uniform(0.5, 1))
            job = replace(job, tries=job.tries + 1)
        metrics.ATTEMPTS.add(metrics.OUTCOMES[outcome.outcome])
        return outcome

    async def _try(
        self, entry: Entry, request: AnswerRequest, key: str, number: int, job: Job, pending: Pending
    ) -> Attempt | CallError:
        """The attempt once it is stored, or a failure that is worth another try."""
        campaign_id, waits = self.shard.campaign_id, job.worth_caching and not self.shard.limits.batch
        in_order = self.prompt_cache.first_alone(self.solver.info.fingerprint, entry) if waits else nullcontext()
        # The slot is held until what was paid for is durable, so a crash loses no more calls than there are slots.
        async with in_order, self.limiter, self.solver.quota():
            trail: list[Decision] = []
            describe = partial(_describe, entry.question.question_id, request, number)
            if isinstance(attempt := await self._call(request, job, trail, describe), CallError):
                await self.call_store.record(RecordRequest(decisions=trail))
                await self._wait(attempt.retry_after or 0)  # It asked for fewer calls, so no other takes the slot.
                return attempt
            self.left_out.update(f"{self.solver.info.fingerprint}/{name}" for name in self.solver.left_out())
            failed = attempt.outcome == OUTCOME_ERROR
            attempt.record_id = uuid.uuid4().hex if failed else request.attempt_id
            attempt.campaign_id, attempt.key, attempt.number = campaign_id, key, number
            attempt.question_id, attempt.view = request.question_id, request.view
            attempt.solver_fingerprint, attempt.reading = self.solver.info.fingerprint, READING
            attempt.full_evidence = self._sends_evidence(request)
            pending.add_attempt(attempt, trail)
            if not failed and (call := self.solver.charge(attempt)):
                call.campaign_id, call.key, call.role = campaign_id, request.attempt_id, self.role
                pending.records.model_calls.append(call)
            if not self.solver.stores_its_calls:
                await pending.store_attempts()
        return attempt

    async def _look_up(self, key: str, call_key: str) -> tuple[Attempt | None, bool]:
        """The stored attempt, and whether its first call is stored. One request finds both."""
        attempt = self.find(key)
        if not call_key:
            return await attempt, False
        # Reuse finds no more here, since the call's key covers the campaign.
        call = self.call_store.find_model_call(self.shard.campaign_id, call_key, reuse=self._may_reuse)
        try:
            return await attempt, await call is not None
        finally:
            call.cancel()  # Or a failure of both would be logged as never retrieved.

    def _reuse(self, attempt: Attempt, request: AnswerRequest, pending: Pending, describe: _Describe) -> Attempt:
        if attempt.campaign_id == self.shard.campaign_id:
            return attempt  # Its span was committed with it.
        trail: list[Decision] = []
        with self.audit.decision("reuse_attempt", DECISION_KIND_RETRIEVE, trail, **_span_inputs(request)) as note:
            note.say(
                f"{self.who} was not asked again. In campaign {attempt.campaign_id}, it {describe(attempt)}.",
                reused_from=attempt.campaign_id,
            )
        copy = pending.records.attempts.add()
        copy.CopyFrom(attempt)
        copy.record_id, copy.reused_from = request.attempt_id, attempt.campaign_id
        copy.campaign_id = self.shard.campaign_id
        pending.records.decisions.extend(trail)
        return attempt

    async def _call(
        self, request: AnswerRequest, job: Job, trail: list[Decision], describe: _Describe
    ) -> Attempt | CallError:
        self.check_not_draining()
        if self.solver.info.metered and not job.begun:  # Replies that are paid for are used at any cap.
            await self.call_store.require_budget(self.shard.campaign_id, self.shard.limits)
        with self.audit.decision("ask_solver", DECISION_KIND_GENERATE, trail, **_span_inputs(request)) as note:
            try:
                attempt = await self._timed(request, job)
            except CallError as error:
                # An evaluation measures the outage, and giving up closes its questions. All else waits for a person.
                if isinstance(error.__cause__, NotAnsweringError) and not (self.shard.trials or self.shard.give_up):
                    raise HaltedError(str(error), reason=NOT_ANSWERING) from error
                if error.transient and job.tries < self.shard.limits.max_tries:
                    note.status = decision_pb2.DECISION_STATUS_RETRY
                    note.say(f"{self.who} could not be asked, and was tried again: {error}.")
                    return error
                exhausted = decision_pb2.DECISION_STATUS_RETRY_EXHAUSTED
                note.status = exhausted if error.transient else decision_pb2.DECISION_STATUS_ERROR
                note.say(f"{self.who} could not be asked: {error}.")
                return Attempt(outcome=OUTCOME_ERROR, detail=str(error))
            note.say(f"{self.who} {describe(attempt)}.", reply=attempt.reply[-500:])
            return attempt

    async def _wait(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self.draining.wait(), min(seconds, _LONGEST_WAIT_SECONDS))

    async def _timed(self, request: AnswerRequest, job: Job) -> Attempt:
        request, started = await self._as_sent(request, job), time.monotonic_ns()
        attempt = await self.solver.answer(request, job)
        # The wait for a batch says nothing of the solver's speed. The user's own agent is timed without any outage.
        if not (attempt.batched or attempt.HasField("latency")):
            attempt.latency.FromNanoseconds(time.monotonic_ns() - started)
        return attempt

    async def _as_sent(self, request: AnswerRequest, job: Job) -> AnswerRequest:
        if job.question.images and not self.solver.info.predictions_id:
            request = await self._with_images(request, job.question)
        if UNTRANSCRIBED in job.material_problem and request.video_id and not self.solver.info.predictions_id:
            raise CallError(job.material_problem, transient=False)  # The user's own agent too was to be given it.
        if self._sends_evidence(request) and self.solver.with_evidence:
            request = await self.solver.with_evidence(request)
        return request

    def _sends_evidence(self, request: AnswerRequest) -> bool:
        return request.view == "evidence" and bool(request.material_id and self.solver.with_evidence)

    def _still_holds(self, stored: Attempt, request: AnswerRequest) -> bool:
        """Whether an earlier campaign's attempt would be the same today."""
        return reads_the_same(stored, request.options) and stored.full_evidence == self._sends_evidence(request)

    async def _with_images(self, request: AnswerRequest, question: Question) -> AnswerRequest:
        """As it is sent. Until now it has held only the images' hashes, by which its attempt is known."""
        numbers = images.option_numbers(request.passage + request.question, request.options, len(question.images))
        sent = AnswerRequest()
        sent.CopyFrom(request)
        sent.options[:] = [images.renumbered(option, numbers) for option in request.options]
        try:
            # Also for the blind view, or a question that can never be asked in full could still get a verdict.
            files = await fetch(self.peers, question)
        except CallFailedError as error:
            raise CallError(str(error), transient=False) from error
        for number, file in enumerate(files if request.images else (), 1):
            sent.images[numbers.get(number, number) - 1].CopyFrom(file)
        return sent


def _span_inputs(request: AnswerRequest) -> dict[str, object]:
    return {
        "question_id": request.question_id,
        "view": request.view,
        "question": request.question[-_LONGEST_NOTED:],
        "options": list(request.options),
    }


def _describe(question_id: str, request: AnswerRequest, number: int, attempt: Attempt) -> str:
    """The letter is that of the options' own order, however they were rotated for this try."""
    to_mirror = " to the mirror" if request.question_id == question_id + MIRROR_SUFFIX else ""
    if to_mirror and NOT_LISTED in request.options:  # A repair's check, whose letters are not the question's.
        said = (
            "gave no answer"
            if attempt.outcome == OUTCOME_NO_ANSWER
            else f'answered "{request.options[attempt.choice]}"'
        )
        return f"{said} when the key was left out"
    if attempt.outcome == OUTCOME_NO_ANSWER:
        return f"gave no answer{to_mirror}: {attempt.detail}"
    text, turn = request.options[attempt.choice], (number - 1) // 2
    place = rotated(request.options, -turn).index(text) if turn else attempt.choice
    shown_as = f" (shown as {LETTERS[attempt.choice]})" if place != attempt.choice else ""
    blind = " with no material" if request.view == "blind" else ""
    return f'answered {LETTERS[place]}, "{text}"{shown_as}{to_mirror}{blind}'
