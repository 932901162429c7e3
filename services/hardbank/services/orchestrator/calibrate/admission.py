"""Turns a request into a calibration or its estimate, and refuses one that cannot work before it costs a call."""

from hardbank.services.orchestrator.campaign import admission, settings, solvers, sources, speech
from hardbank.services.orchestrator.campaign.intake import Intake
from hardbank.shared import limits
from hardbank.shared.calls.spending import TOKEN_ASSUMPTIONS, scaled, together
from hardbank.shared.domain.campaigns import models_of
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.rpc.peers import Peers
from hardbank.v1.agent_gate_pb2 import ForecastShardRequest
from hardbank.v1.campaign_pb2 import CalibrateSpec, Campaign, HardenSettings
from hardbank.v1.model_pb2 import CallLimits, Preflight
from hardbank.v1.orchestrator_pb2 import EstimateCampaignResponse
from hardbank.v1.verdict_pb2 import Entry

_ASSUMPTIONS = (
    "Each model is asked each question once, and the agent takes five steps a question.",
    *TOKEN_ASSUMPTIONS,
    "The most calls are with every step and every second try used. Calls that fail are not counted.",
)


async def admit(peers: Peers, asked: CalibrateSpec, call_limits: CallLimits) -> Campaign:
    """The campaign to start. The preflight comes last, since it calls the models."""
    campaign, intake, _ = await _validate(peers, asked, call_limits)
    if preflight := admission.prepare_calls(campaign, intake, call_limits):
        await describe(peers, campaign, preflight)
    return campaign


async def estimate(peers: Peers, asked: CalibrateSpec, call_limits: CallLimits) -> EstimateCampaignResponse:
    campaign, intake, sample = await _validate(peers, asked, call_limits)
    panel, questions = sources.solvers(campaign), len(intake.to_ask)
    response = EstimateCampaignResponse(
        questions=questions,
        reusable=questions,
        priced=all(model.priced for model in models_of(campaign) if model.metered),
        assumptions=[*_ASSUMPTIONS, *sources.price_notes(campaign)],
        warnings=[*campaign.warnings, *intake.warnings()],
    )
    for name, part in (await speech.forecast(peers, campaign, intake.videos)).items():
        response.parts.add(name=name, forecast=part)
    for model in panel:
        if not model.info.predictions_id:
            request = ForecastShardRequest(shard=sources.one_try_shard(campaign, model, sample))
            sampled = await peers.agent_gate.ForecastShard(request)
            unasked = questions * (1 - sampled.reusable / len(sample))
            response.reusable = min(response.reusable, round(questions - unasked))
            times = unasked / len(sample)
            response.parts.add(name=model.info.name, forecast=scaled(sampled.forecast, times, times))
    response.total.CopyFrom(together(part.forecast for part in response.parts))
    return response


async def open_intake(peers: Peers, campaign: Campaign) -> Intake:
    return Intake(HardenSettings(), await sources.materials_by_video(peers, campaign.material_set_id), flips=False)


async def describe(peers: Peers, campaign: Campaign, preflight: Preflight | None) -> None:
    """Stores in the campaign what each of its models resolves to."""
    spec = campaign.calibrate
    first, *others = [await solvers.describe(peers, each, spec.agent_max_steps, preflight) for each in spec.solvers]
    campaign.solver.CopyFrom(first)
    campaign.ClearField("panel")
    campaign.panel.extend(others)
    await speech.describe(peers, campaign, preflight)


async def _validate(
    peers: Peers, asked: CalibrateSpec, call_limits: CallLimits
) -> tuple[Campaign, Intake, list[Entry]]:
    campaign = await admission.new_campaign(peers, Campaign(calibrate=asked), call_limits)
    spec = campaign.calibrate
    if not 1 <= len(spec.solvers) <= limits.MAX_MODELS:
        raise InvalidInputError(f"a calibration needs from 1 to {limits.MAX_MODELS:,} solvers", reason="BAD_SETTING")
    if spec.review < 0:
        raise InvalidInputError("review cannot be negative", reason="BAD_SETTING")
    steps = HardenSettings(agent_max_steps=spec.agent_max_steps if spec.HasField("agent_max_steps") else None)
    spec.agent_max_steps = settings.completed(steps).agent_max_steps
    intake = await open_intake(peers, campaign)
    sample = await admission.take_in_bank(peers, spec.bank_id, intake)
    intake.require_work()
    await describe(peers, campaign, None)
    solvers.require_distinct([campaign.solver, *campaign.panel])
    await admission.require_inputs(peers, campaign, intake)
    return campaign, intake, sample
