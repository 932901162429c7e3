"""What a campaign would use, worked out from a sample of its real prompts and with no call to a model."""

from hardbank.services.orchestrator import sources
from hardbank.services.orchestrator.admission import Survey, survey
from hardbank.services.orchestrator.stages.caption import clips_to_caption
from hardbank.shared.rpc.peers import Peers
from hardbank.shared.spending import scaled, together
from hardbank.v1.agent_gate_pb2 import ForecastShardRequest
from hardbank.v1.campaign_pb2 import HardenSpec
from hardbank.v1.model_pb2 import CallLimits, Forecast
from hardbank.v1.orchestrator_pb2 import EstimateCampaignResponse

_MISSED = 0.5
_ASSUMPTIONS = (
    "The solver misses half of the questions, and half of each refill survives.",
    "The agent takes five steps a question, and a draft needs one revision in two.",
    "Tokens are counted from the real prompts without a tokenizer, at 768 a frame. Reasoning models write far more.",
    "The most calls are with every step and every second try used. Calls that fail are not counted.",
)


async def estimate(peers: Peers, spec: HardenSpec) -> EstimateCampaignResponse:
    found = await survey(peers, spec, CallLimits())
    campaign, sample, questions = found.campaign, found.sample, len(found.intake.to_ask)
    sampled = await peers.agent_gate.ForecastShard(ForecastShardRequest(shard=sources.shard(campaign, sample)))
    unasked = 1 - sampled.reusable / len(sample)

    def asks(likely: float, most: float) -> Forecast:
        return scaled(sampled.forecast, likely / len(sample), most / len(sample))

    parts = {}
    if campaign.HasField("captioner"):
        clips = len(
            clips_to_caption(await sources.materials_by_video(peers, spec.material_set_id), found.intake.videos)
        )
        parts["captions"] = scaled(found.per_caption, clips, clips)
    parts["first round"] = asks(questions * unasked, questions * unasked)
    if not campaign.solver.predictions_id:
        per_question = questions / len(sample)
        flippable = [entry for entry in sample if entry.HasField("axis")]
        brought = per_question * sum(entry.question.HasField("mirror") for entry in flippable)
        written = per_question * sum(bool(e.material_id) and not e.question.HasField("mirror") for e in flippable)
        parts["mirrors"] = together(
            [
                asks((brought + written) * _MISSED * unasked, brought + written),
                scaled(found.per_draft, written * _MISSED * unasked, written),
            ]
        )
        if spec.material_set_id:
            likely, most = _new_questions(found)
            # Each is written and asked, and may get a mirror that is written and asked in its turn.
            parts["refills"] = together(
                [asks(likely * 1.25, most * 2), scaled(found.per_draft, likely * 1.25, most * 2)]
            )
    response = EstimateCampaignResponse(
        questions=questions,
        reusable=round(questions * (1 - unasked)),
        total=together(parts.values()),
        priced=all(model.priced for model in (campaign.solver, campaign.writer, campaign.captioner) if model.metered),
        assumptions=_ASSUMPTIONS,
        warnings=found.intake.warnings(),
    )
    for name, forecast in parts.items():
        response.parts.add(name=name, forecast=forecast)
    return response


def _new_questions(found: Survey) -> tuple[float, float]:
    """How many all the refills are likely to write, and the most that they can."""
    settings = found.campaign.harden.settings
    target, refills = settings.target_size or found.intake.gated, settings.max_rounds - 1
    deficit = max(target - len(found.intake.to_ask) * _MISSED, 0)
    return deficit * (1 - (1 - _MISSED) ** refills) / _MISSED, target * refills
