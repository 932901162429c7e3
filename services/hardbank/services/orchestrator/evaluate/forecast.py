"""What an evaluation would use, and what precision a sample would buy, with no call to a model."""

import asyncio
import math

from hardbank.services.orchestrator.campaign import sources, speech
from hardbank.services.orchestrator.evaluate import admission, plans
from hardbank.shared.calls.spending import TOKEN_ASSUMPTIONS, scaled, together
from hardbank.shared.domain.campaigns import models_of
from hardbank.shared.domain.estimates import margin
from hardbank.shared.rpc.peers import Peers
from hardbank.v1.agent_gate_pb2 import ForecastShardRequest
from hardbank.v1.evaluation_pb2 import EvaluateSpec
from hardbank.v1.model_pb2 import CallLimits
from hardbank.v1.orchestrator_pb2 import EstimateCampaignResponse

_PROMPTS_COUNTED = 200
_SIZES = (100, 300, 1000, 3000)
_ASSUMPTIONS = (
    "An agent takes five steps a question. The most calls are with every step and every second try used.",
    *TOKEN_ASSUMPTIONS,
)


async def forecast(peers: Peers, asked: EvaluateSpec, limits: CallLimits) -> EstimateCampaignResponse:
    found = await admission.validate(peers, asked, limits, keep_questions=True)
    campaign, evaluation = found.campaign, found.campaign.evaluation
    warnings = [*campaign.warnings, *found.intake.warnings()]
    questions = [found.covered[at] for at in evaluation.sample.positions or found.covered]
    some = [found.intake.take(each) for each in questions[:: math.ceil(len(questions) / _PROMPTS_COUNTED)]]
    request = ForecastShardRequest(shard=sources.shard(campaign, some))
    times = sum(evaluation.scenario_sizes[each.scenario] * each.count for each in campaign.evaluate.plan.entries)
    total = scaled((await peers.agent_gate.ForecastShard(request)).forecast, times / len(some), times / len(some))
    asking = await admission.open_intake(peers, campaign)
    for question in questions if campaign.HasField("transcriber") else ():
        asking.take(question)
    parts = await speech.forecast(peers, campaign, asking.videos)
    response = EstimateCampaignResponse(
        questions=len(questions),
        total=together([total, *parts.values()]),
        priced=all(model.priced for model in models_of(campaign) if model.metered),
        assumptions=[*_ASSUMPTIONS, *sources.price_notes(campaign)],
        warnings=warnings,
    )
    for name, part in (parts and parts | {"solver": total}).items():
        response.parts.add(name=name, forecast=part)
    await _add_precision(peers, found, response)
    return response


async def _add_precision(peers: Peers, found: admission.Validated, response: EstimateCampaignResponse) -> None:
    from hardbank.services.orchestrator.evaluate import sampling, series_sample  # They load NumPy.

    population, sample = len(found.covered), found.campaign.evaluation.sample
    candidates = await series_sample.candidates(peers, found.campaign, list(found.covered.values()))
    spread, asked = await asyncio.to_thread(sampling.spread, candidates), len(sample.positions)
    drawn_before = spread is not None and 0 < asked < population and not sample.calibrated
    sizes = {size for size in _SIZES if size < min(population, plans.MAX_SAMPLE)} | {asked, population}
    for size in sorted(sizes - {0}):
        its_spread = sampling.WIDEST_SPREAD if spread is None or (drawn_before and size == asked) else spread
        response.precision.add(size=size, margin=margin(its_spread, size, population))
    if spread is None:
        basis = "a pass rate near 50%, where they are widest. Calibrating the bank narrows those of a new series"
    else:
        basis = "a solver like the calibration's models"
    response.assumptions.append(f"The margins are for {basis}. Errors and missing answers widen them.")
    if drawn_before:
        response.assumptions.append(
            "This series keeps the sample that it drew before the bank was calibrated. Another size draws anew."
        )
