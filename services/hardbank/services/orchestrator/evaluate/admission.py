"""Turns a request into an evaluation campaign, and refuses one that cannot work before it costs a call."""

from collections import Counter
from dataclasses import dataclass, field

from hardbank.services.orchestrator.campaign import admission, settings, sources, speech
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
from hardbank.v1.question_pb2 import Question
from hardbank.v1.verdict_pb2 import VERDICT_KIND_UNDECIDED


@dataclass
class Validated:
    """A campaign that could start, and what a pass over its bank found."""

    campaign: Campaign
    intake: Intake
    covered: dict[int, Question] = field(default_factory=dict)  # By place in the bank, where they were kept.


async def admit(peers: Peers, asked: EvaluateSpec, call_limits: CallLimits) -> Campaign:
    found = await validate(peers, asked, call_limits, keep_questions=asked.HasField("sample"))
    if preflight := admission.prepare_calls(found.campaign, found.intake, call_limits):
        await describe_solver(peers, found.campaign, preflight)
    return found.campaign


async def validate(peers: Peers, asked: EvaluateSpec, call_limits: CallLimits, *, keep_questions: bool) -> Validated:
    """All the checks that call no model."""
    campaign = await admission.new_campaign(peers, Campaign(evaluate=_completed(asked)), call_limits)
    found = Validated(campaign, await open_intake(peers, campaign))
    await _settle_plan(peers, found, keep_questions)
    await peers.comparison.DescribeAnalyst(DescribeAnalystRequest(analyst=campaign.evaluate.analyst))
    await describe_solver(peers, campaign, None)
    await admission.require_inputs(peers, campaign, found.intake)
    return found


async def open_intake(peers: Peers, campaign: Campaign) -> Intake:
    return Intake(HardenSettings(), await sources.materials_by_video(peers, campaign.material_set_id), flips=False)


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
    if spec.HasField("sample") and not 0 < spec.sample <= plans.MAX_SAMPLE:
        raise InvalidInputError(f"a sample must hold from 1 to {plans.MAX_SAMPLE:,} questions", reason="BAD_SETTING")
    if not 0 <= spec.min_availability <= 1:
        raise InvalidInputError("the least availability must be from 0 to 1, such as 0.9", reason="BAD_SETTING")
    steps = HardenSettings(agent_max_steps=spec.agent_max_steps or None)
    spec.agent_max_steps = settings.completed(steps).agent_max_steps
    plans.check_bounds(spec.plan)
    return spec


async def _settle_plan(peers: Peers, found: Validated, keep_questions: bool) -> None:
    campaign, intake, spec = found.campaign, found.intake, found.campaign.evaluate
    scenarios, evaluation = plans.Scenarios(spec.plan), campaign.evaluation
    sizes: Counter[str] = Counter()
    task_types, position = set(), -1
    async for question in sources.bank_questions(peers, spec.bank_id):
        position += 1
        if intake.take(question).verdict.kind == VERDICT_KIND_UNDECIDED:
            if scenarios.cover(question):
                intake.unshown.add(question)
            sizes.update(scenarios.of(question))
            task_types.add(type_scenario(question))
            if keep_questions and scenarios.cover(question):
                found.covered[position] = question
    if not intake.gated:
        raise InvalidInputError("the bank holds no questions", reason="EMPTY_BANK")
    intake.require_work()
    plans.require_scenarios(spec.plan, sizes)
    if spec.sample:
        from hardbank.services.orchestrator.evaluate import series_sample  # It loads NumPy.

        evaluation.plan_fingerprint = plans.sample_fingerprint(spec, campaign.input_bank.name)
        await series_sample.settle(peers, campaign, found.covered)
        sampled = [found.covered[at] for at in evaluation.sample.positions]
        sizes = Counter(name for question in sampled for name in scenarios.of(question))
        task_types = set(map(type_scenario, sampled))
    plan = plans.completed(spec.plan, sizes, task_types)
    if len(plan.entries) < len(spec.plan.entries):
        campaign.warnings.append("The plan repeats an entry, which counts once. To ask more often, raise its count.")
    spec.plan.CopyFrom(plan)
    if not spec.sample:
        evaluation.plan_fingerprint = plans.fingerprint(spec.target, campaign.input_bank.name, plan)
    evaluation.scenario_sizes.update({entry.scenario: sizes[entry.scenario] for entry in plan.entries})
    if missed := sorted(name for name, size in evaluation.scenario_sizes.items() if not size):
        campaign.warnings.append(f"The sample holds no question of these scenarios: {names.some(missed)}.")


async def describe_solver(peers: Peers, campaign: Campaign, preflight: Preflight | None) -> None:
    spec = campaign.evaluate
    request = DescribeSolverRequest(solver=spec.solver, max_steps=spec.agent_max_steps, preflight=preflight)
    campaign.solver.CopyFrom((await peers.agent_gate.DescribeSolver(request)).solver)
    await speech.describe(peers, campaign, preflight)
