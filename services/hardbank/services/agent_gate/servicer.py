"""AgentGate's RPCs."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, closing, nullcontext, suppress
from dataclasses import replace
from functools import partial
from weakref import WeakValueDictionary

from hardbank.services.agent_gate.attempts import AttemptRunner
from hardbank.services.agent_gate.judge import Judge
from hardbank.services.agent_gate.prompt_cache import PromptCache
from hardbank.services.agent_gate.shard import CampaignLimiter, Draining, DrainingError, Judging, judge_all
from hardbank.services.agent_gate.solvers.registry import Solvers
from hardbank.services.agent_gate.trials import run_trial, try_once
from hardbank.shared import names
from hardbank.shared.calls.limits import with_defaults
from hardbank.shared.calls.spending import together
from hardbank.shared.config.profiles import require_unchanged
from hardbank.shared.domain.questions import grading_error
from hardbank.shared.domain.thresholds import of_preset
from hardbank.shared.errors import InvalidInputError, UnavailableError
from hardbank.shared.gates.question_run import Policy
from hardbank.shared.models.metered import Models
from hardbank.shared.rpc.server import Context
from hardbank.shared.wiring import Host
from hardbank.v1 import agent_gate_pb2 as pb
from hardbank.v1 import agent_gate_pb2_grpc as rpc
from hardbank.v1.gates_pb2 import PRESET_BASIC


async def add_to(host: Host) -> None:
    rpc.add_AgentGateServiceServicer_to_server(AgentGate(host), host.server)


class AgentGate(rpc.AgentGateServiceServicer):
    def __init__(self, host: Host) -> None:
        self._host = host
        self._models = Models(host, names.AGENT_GATE)
        self._solvers = Solvers(host, self._models)
        self._limiters: WeakValueDictionary[tuple[str, int], CampaignLimiter] = WeakValueDictionary()

    async def DescribeSolver(self, request: pb.DescribeSolverRequest, context: Context) -> pb.DescribeSolverResponse:
        solver = await self._solvers.open(request.solver, request.max_steps, as_checker=request.as_checker)
        if request.HasField("preflight"):
            await solver.preflight(request.preflight)
        return pb.DescribeSolverResponse(solver=solver.info)

    async def ForecastShard(self, request: pb.ForecastShardRequest, context: Context) -> pb.ForecastShardResponse:
        runner = await self._runner_for(request.shard, Draining(), as_checker=request.as_checker)
        asks = [(runner.request(entry), runner.job(entry)) for entry in request.shard.entries]
        for ask, _ in asks if request.as_checker else ():
            ask.view = "evidence"
        keys = [await runner.key(ask, 1, job) for ask, job in asks]
        stored = await asyncio.gather(*map(runner.find, keys))
        forecast = together([await runner.solver.forecast(ask, job) for ask, job in asks])
        return pb.ForecastShardResponse(forecast=forecast, reusable=sum(each is not None for each in stored))

    async def CheckBatchSupport(
        self, request: pb.CheckBatchSupportRequest, context: Context
    ) -> pb.CheckBatchSupportResponse:
        from hardbank.shared.models.batches.support import check  # It loads the HTTP client.

        return pb.CheckBatchSupportResponse(warnings=await check(self._models, request))

    async def CollectBatches(self, request: pb.CollectBatchesRequest, context: Context) -> pb.CollectBatchesResponse:
        from hardbank.shared.models.batches.collecting import collect

        return await collect(self._models, request)

    async def JudgeShard(
        self, request_iterator: AsyncIterator[pb.JudgeShardRequest], context: Context
    ) -> AsyncIterator[pb.JudgeShardResponse]:
        commands = aiter(request_iterator)
        shard = (first := await anext(commands, pb.JudgeShardRequest())).shard
        if not shard.campaign_id:
            raise InvalidInputError("the first message must be a shard with a campaign_id")
        draining = Draining()
        hangs_after = partial(self._models.breakers.hangs_after, shard.limits.stage_id)
        listener = asyncio.create_task(_await_drain(first, commands, draining, hangs_after))
        on_stop = asyncio.create_task(self._host.stopping.wait())
        on_stop.add_done_callback(lambda _: draining.set())
        outbox = None
        if shard.limits.batch:
            from hardbank.shared.models.batches.outbox import Outbox

            outbox = Outbox(self._models.call_store)
        try:
            with closing(outbox) if outbox else nullcontext():
                runner = replace(await self._runner_for(shard, draining), outbox=outbox)
                work = await self._work_of(shard, runner)
                if runner.solver.stores_its_calls and not shard.limits.batch:  # A provider's model, asked directly.
                    work = runner.prompt_cache.in_groups(work)
                left, deferred = len(work), 0
                async with aclosing(judge_all(work, draining)) as progress:
                    async for response in progress:
                        left, deferred = left - len(response.verdicts), deferred + response.deferred
                        response.ClearField("deferred")
                        if response.verdicts:
                            response.left_out.extend(runner.left_out)
                            yield response
                if left > deferred:
                    await self._models.call_store.flush()  # The calls that were cut off are charged.
                if outbox and deferred:
                    with suppress(DrainingError):
                        await outbox.send()
                        left -= deferred
                        yield pb.JudgeShardResponse(deferred=deferred)
        finally:
            listener.cancel()
            on_stop.cancel()
        if left and self._host.stopping.is_set():
            raise UnavailableError("AgentGate is stopping", reason="UNREACHABLE")

    async def _work_of(self, shard: pb.Shard, first: AttemptRunner) -> list[Judging]:
        if shard.trials:
            if [trial.question_id for trial in shard.trials] != [entry.question.question_id for entry in shard.entries]:
                raise InvalidInputError("a shard's trials must name its entries, in their order")
            return [partial(run_trial, first, *pair) for pair in zip(shard.entries, shard.trials, strict=True)]
        if shard.holdout or shard.calibrate:
            who = "The held-out solver" if shard.holdout else shard.solver_info.name or first.who
            runner = replace(first, role="holdout" if shard.holdout else "solver", who=who)
            return [partial(try_once, runner, entry) for entry in shard.entries]
        thresholds = of_preset(PRESET_BASIC, shard.thresholds)
        policy = Policy(thresholds, shard.panel_rule, shard.count_no_answer_as_wrong, shard.give_up)
        panel = [first, *[await self._other_runner(first, member, "solver") for member in shard.panel]]
        if shard.panel:
            panel = [replace(runner, who=f"Solver {number}") for number, runner in enumerate(panel, 1)]
        checker = await self._other_runner(first, shard.checker, "checker") if shard.HasField("checker") else None
        judge = Judge(panel, checker, policy, self._host.peers, self._solvers.material_cache)
        return [partial(judge.judge, entry) for entry in shard.entries]

    async def _other_runner(self, first: AttemptRunner, model: pb.Participant, role: str) -> AttemptRunner:
        solver = await self._solvers.open(model.spec, first.shard.max_steps, as_checker=role == "checker")
        require_unchanged(role, model.info.fingerprint, solver.info.fingerprint)
        return replace(first, solver=solver, role=role, who=f"The {role}", native_tools=model.info.native_tools)

    async def _runner_for(self, shard: pb.Shard, draining: Draining, *, as_checker: bool = False) -> AttemptRunner:
        for entry in shard.entries:
            if fault := grading_error(entry.question):
                raise InvalidInputError(f'"{entry.question.question_id}" cannot be judged: {fault}')
        shard.limits.CopyFrom(with_defaults(shard.limits))
        solver = await self._solvers.open(shard.solver, shard.max_steps, as_checker=as_checker)
        require_unchanged("solver", shard.solver_info.fingerprint, solver.info.fingerprint)
        limiter = self._limiter(shard)
        limiter.shards.add(draining)
        call_store, audit, native_tools = self._models.call_store, self._models.audit, shard.solver_info.native_tools
        peers, cache = self._host.peers, PromptCache(shard, limiter)
        return AttemptRunner(
            shard, solver, limiter, call_store, audit, draining, peers, cache, native_tools=native_tools
        )

    def _limiter(self, shard: pb.Shard) -> CampaignLimiter:
        campaign_id, concurrency, is_shared = shard.campaign_id, shard.limits.concurrency, self._host.may_have_replicas
        slots = self._models.slots(campaign_id, shard.limits) if is_shared else asyncio.Semaphore(concurrency)
        return self._limiters.setdefault((campaign_id, concurrency), CampaignLimiter(slots, concurrency))


async def _await_drain(
    first: pb.JudgeShardRequest,
    others: AsyncIterator[pb.JudgeShardRequest],
    draining: Draining,
    hangs_after: Callable[[], float],
) -> None:
    command: pb.JudgeShardRequest | None = first
    while command is not None and not command.drain:
        seconds = command.drain_after.ToNanoseconds() / 1e9
        alarm = asyncio.get_running_loop().call_later(seconds, draining.set) if seconds else None
        if (command := await anext(others, None)) is None:
            return
        if alarm:
            alarm.cancel()
    draining.set()
    async with asyncio.TaskGroup() as waits:
        async for command in others:
            if command.cut_off:
                draining.cut_off()
            elif command.cut_off_if_hung:
                waits.create_task(draining.cut_off_if_hung(hangs_after))
