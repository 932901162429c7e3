"""What a campaign would use, worked out from a sample of its real prompts and with no call to a model."""

from collections.abc import Iterable

from hardbank.services.orchestrator.campaign import sources
from hardbank.services.orchestrator.campaign.admission import Survey, survey
from hardbank.services.orchestrator.harden.stages.caption import clips_to_caption
from hardbank.shared.calls.spending import scaled, together
from hardbank.shared.domain.campaigns import models_of
from hardbank.shared.domain.thresholds import most_tries
from hardbank.shared.rpc.peers import Peers
from hardbank.v1.agent_gate_pb2 import ForecastShardRequest, ForecastShardResponse
from hardbank.v1.campaign_pb2 import HardenSpec
from hardbank.v1.gates_pb2 import Race
from hardbank.v1.model_pb2 import CallLimits, Forecast, ModelInfo, ModelSpec
from hardbank.v1.orchestrator_pb2 import EstimateCampaignResponse
from hardbank.v1.question_pb2 import Question
from hardbank.v1.verdict_pb2 import Entry

_MISSED = 0.5
_ASSUMPTIONS = (
    "The solver misses half of the questions, and half of each refill survives.",
    "The agent takes five steps a question, and a draft needs one revision in two.",
    "Tokens are counted from the real prompts without a tokenizer, at 768 a frame. Reasoning models write far more.",
    "A checker's evidence and frames are not counted.",
    "The most calls are with every step and every second try used. Calls that fail are not counted.",
)


async def estimate(peers: Peers, spec: HardenSpec) -> EstimateCampaignResponse:
    found = await survey(peers, spec, CallLimits())
    campaign, sample, questions = found.campaign, found.sample, len(found.intake.to_ask)
    rules = campaign.harden.settings.thresholds

    async def forecast(model: ModelSpec, info: ModelInfo, *, blind: bool = False) -> ForecastShardResponse:
        entries = [Entry(question=_without_video(entry.question)) for entry in sample] if blind else sample
        shard = sources.shard(campaign, entries)
        shard.solver.CopyFrom(model)
        shard.solver_info.CopyFrom(info)
        return await peers.agent_gate.ForecastShard(ForecastShardRequest(shard=shard))

    panel = list(zip((spec.solver, *spec.panel), (campaign.solver, *campaign.panel), strict=True))
    sampled = [await forecast(*member) for member in panel]
    unasked = 1 - sampled[0].reusable / len(sample)

    def times(each: Iterable[ForecastShardResponse], race: Race, likely: float, most: float) -> Forecast:
        """A race takes about as many tries as it takes to win it."""
        one_try = together(response.forecast for response in each)
        return scaled(one_try, race.right * likely / len(sample), most_tries(race) * most / len(sample))

    def asks(likely: float, most: float) -> Forecast:
        return times(sampled, rules.cheat, likely, most)

    parts = {}
    if campaign.HasField("captioner"):
        clips = len(
            clips_to_caption(await sources.materials_by_video(peers, spec.material_set_id), found.intake.videos)
        )
        parts["captions"] = scaled(found.per_caption, clips, clips)
    # Where refills run, the calls below that are made for each question are made for the new ones too.
    likely_new, most_new = (
        _new_questions(found) if spec.material_set_id and not campaign.solver.predictions_id else (0, 0)
    )
    likely_all, most_all = questions * unasked + likely_new, questions + most_new
    if rules.HasField("blind"):
        parts["blind gate"] = times(
            [await forecast(*member, blind=True) for member in panel], rules.blind, likely_all * 0.7, most_all
        )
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
            likely, most = likely_new, most_new
            # Each is written and asked, and may get a mirror that is written and asked in its turn.
            parts["refills"] = together(
                [asks(likely * 1.25, most * 2), scaled(found.per_draft, likely * 1.25, most * 2)]
            )
    if campaign.checker.metered:
        checks = [await forecast(campaign.harden.checker, campaign.checker, blind=True)]
        parts["key check"] = times(checks, rules.key, likely_all * _MISSED, 2 * most_all)
    if campaign.HasField("holdout"):
        parts["holdout"] = times(
            [await forecast(spec.holdout, campaign.holdout)], Race(right=1, wrong=1), likely_all, most_all
        )
    response = EstimateCampaignResponse(
        questions=questions,
        reusable=round(questions * (1 - unasked)),
        total=together(parts.values()),
        priced=all(model.priced for model in models_of(campaign) if model.metered),
        assumptions=_ASSUMPTIONS,
        warnings=[*campaign.warnings, *found.intake.warnings()],
    )
    for name, part in parts.items():
        response.parts.add(name=name, forecast=part)
    return response


def _new_questions(found: Survey) -> tuple[float, float]:
    """How many all the refills are likely to write, and the most that they can."""
    settings = found.campaign.harden.settings
    target, refills = settings.target_size or found.intake.gated, settings.max_rounds - 1
    deficit = max(target - len(found.intake.to_ask) * _MISSED, 0)
    return deficit * (1 - (1 - _MISSED) ** refills) / _MISSED, target * refills


def _without_video(question: Question) -> Question:
    return Question(question=question.question, options=question.options, answer=question.answer)
