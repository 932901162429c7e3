"""Turns a request into an evaluation campaign, and refuses one that cannot work before it costs a call."""

from collections import Counter

from hardbank.services.orchestrator.campaign import admission, settings, sources
from hardbank.services.orchestrator.campaign.intake import Intake
from hardbank.services.orchestrator.evaluate import plans
from hardbank.shared import limits, names
from hardbank.shared.config.profiles import LOCAL
from hardbank.shared.domain.trials import type_scenario
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.rpc.peers import Peers
from hardbank.v1.agent_gate_pb2 import DescribeSolverRequest
from hardbank.v1.campaign_pb2 import Campaign, HardenSettings
from hardbank.v1.comparison_pb2 import DescribeAnalystRequest
from hardbank.v1.evaluation_pb2 import LINE_OFFICIAL, EvaluateSpec
from hardbank.v1.model_pb2 import CallLimits, Preflight
from hardbank.v1.verdict_pb2 import VERDICT_KIND_UNDECIDED


async def admit(peers: Peers, asked: EvaluateSpec, call_limits: CallLimits) -> Campaign:
    campaign = await admission.new_campaign(peers, Campaign(evaluate=_completed(asked)), call_limits)
    intake = await _settle_plan(peers, campaign)
    await peers.comparison.DescribeAnalyst(DescribeAnalystRequest(analyst=campaign.evaluate.analyst))
    await describe_solver(peers, campaign, None)
    await admission.require_inputs(peers, campaign, intake)
    if preflight := admission.prepare_calls(campaign, intake, call_limits):
        await describe_solver(peers, campaign, preflight)
    return campaign


async def open_intake(peers: Peers, spec: EvaluateSpec) -> Intake:
    return Intake(HardenSettings(), await sources.materials_by_video(peers, spec.material_set_id), flips=False)


def _completed(asked: EvaluateSpec) -> EvaluateSpec:
    spec = EvaluateSpec()
    spec.CopyFrom(asked)
    spec.target = spec.target.strip()
    spec.line = spec.line or LINE_OFFICIAL
    spec.solver.spec = spec.solver.spec or LOCAL
    if not (0 < len(spec.target) <= limits.MAX_ID_LENGTH and spec.target.isprintable()):
        raise InvalidInputError(
            f"the target needs a name of 1 to {limits.MAX_ID_LENGTH} printable characters", reason="BAD_SETTING"
        )
    if spec.line not in names.LINES:
        raise InvalidInputError("the line must be official or accelerated", reason="BAD_SETTING")
    steps = HardenSettings(agent_max_steps=spec.agent_max_steps or None)
    spec.agent_max_steps = settings.completed(steps).agent_max_steps
    plans.check_bounds(spec.plan)
    return spec


async def _settle_plan(peers: Peers, campaign: Campaign) -> Intake:
    spec = campaign.evaluate
    intake, scenarios = await open_intake(peers, spec), plans.Scenarios(spec.plan)
    sizes: Counter[str] = Counter()
    task_types = set()
    async for question in sources.bank_questions(peers, spec.bank_id):
        if intake.take(question).verdict.kind == VERDICT_KIND_UNDECIDED:
            sizes.update(scenarios.of(question))
            task_types.add(type_scenario(question))
    if not intake.gated:
        raise InvalidInputError("the bank holds no questions", reason="EMPTY_BANK")
    intake.require_work()
    plan = plans.completed(spec.plan, sizes, task_types)
    if len(plan.entries) < len(spec.plan.entries):
        campaign.warnings.append("The plan repeats an entry, which counts once. To ask more often, raise its count.")
    spec.plan.CopyFrom(plan)
    campaign.evaluation.plan_fingerprint = plans.fingerprint(spec.target, campaign.input_bank.name, plan)
    campaign.evaluation.scenario_sizes.update({entry.scenario: sizes[entry.scenario] for entry in plan.entries})
    return intake


async def describe_solver(peers: Peers, campaign: Campaign, preflight: Preflight | None) -> None:
    spec = campaign.evaluate
    request = DescribeSolverRequest(solver=spec.solver, max_steps=spec.agent_max_steps, preflight=preflight)
    campaign.solver.CopyFrom((await peers.agent_gate.DescribeSolver(request)).solver)
