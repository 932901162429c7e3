"""What a campaign would use, worked out from a sample of its real prompts and with no call to a model."""

from hardbank.services.orchestrator.campaign import projection, sources, speech
from hardbank.services.orchestrator.harden.admission import Validated, validate
from hardbank.services.orchestrator.harden.caption import clips_to_caption
from hardbank.shared.calls.spending import TOKEN_ASSUMPTIONS, scaled, together
from hardbank.shared.domain.campaigns import can_write_new, checker_of, is_calibrated, may_refill, models_of
from hardbank.shared.gates.gate import MISSED, Workload
from hardbank.shared.gates.registry import GATES
from hardbank.shared.rpc.peers import Peers
from hardbank.v1.agent_gate_pb2 import ForecastShardRequest, ForecastShardResponse
from hardbank.v1.campaign_pb2 import HardenSpec
from hardbank.v1.gates_pb2 import Race
from hardbank.v1.model_pb2 import CallLimits, Forecast, ModelInfo, ModelSpec
from hardbank.v1.orchestrator_pb2 import EstimateCampaignResponse
from hardbank.v1.question_pb2 import Question
from hardbank.v1.verdict_pb2 import Entry

_ASSUMPTIONS = (
    "The solver misses half of the questions, and half of each refill survives.",
    "The agent takes five steps a question, and a draft needs one revision in two.",
    "A writer surveys the whole video for each draft, and a checker for first, last, how many or never.",
    "Other checks, and each critique, take three steps, or one when there is nothing more to see.",
    *TOKEN_ASSUMPTIONS,
    "The most calls are with every step and every second try used. Calls that fail are not counted.",
)


async def estimate(peers: Peers, spec: HardenSpec, limits: CallLimits) -> EstimateCampaignResponse:
    found = await validate(peers, spec, limits)
    campaign, sample, questions = found.campaign, found.sample, len(found.intake.to_ask)
    spec = campaign.harden

    async def forecast(
        model: ModelSpec, info: ModelInfo, *, blind: bool = False, checks: bool = False
    ) -> ForecastShardResponse:
        entries = [Entry(question=_without_video(entry.question)) for entry in sample] if blind else sample
        shard = sources.shard(campaign, entries)
        shard.solver.CopyFrom(model)
        shard.solver_info.CopyFrom(info)
        return await peers.agent_gate.ForecastShard(ForecastShardRequest(shard=shard, as_checker=checks))

    everyone = [(each.spec, each.info) for each in sources.solvers(campaign)]
    panel = [(model, info) for model, info in everyone if not info.predictions_id] or everyone[:1]
    sampled = [await forecast(*member) for member in panel]
    checker = await forecast(checker_of(spec), campaign.checker, checks=True) if campaign.checker.metered else None
    unasked = 1 - min(each.reusable for each in sampled) / len(sample)
    ungated = 1 if is_calibrated(campaign) else unasked  # A calibration stores answers, and runs no later gate.
    refills = may_refill(campaign)
    likely_new, most_new = _new_questions(found) if refills else (0, 0)
    per_draft = await sources.per_draft(peers, campaign, sample) if found.per_draft.most_calls else found.per_draft
    workload = Workload(
        campaign,
        sample,
        questions,
        unasked,
        ungated,
        likely=questions * ungated + likely_new,
        most=questions + most_new,
        solvers=together(each.forecast for each in sampled),
        blind_solvers=together([(await forecast(*member, blind=True)).forecast for member in panel]),
        checker=checker.forecast if checker else Forecast(),
        per_draft=per_draft,
    )
    parts = await speech.forecast(peers, campaign, found.intake.videos)
    if campaign.HasField("captioner"):
        clips = clips_to_caption(await sources.materials_by_video(peers, spec.material_set_id), found.intake.videos)
        parts["captions"] = scaled(found.per_caption, len(clips), len(clips))
    for gate in GATES:
        parts |= gate.forecast(workload)
    if refills:  # Each is written and asked, and may get a mirror that is written and asked in its turn.
        counts = likely_new * 1.25, most_new * 2
        asking = workload.asking(workload.solvers, spec.settings.thresholds.cheat, *counts)
        parts["refills"] = together([asking, scaled(per_draft, *counts)])
    if spec.settings.repair and checker:  # It asks about each twice, and a third time if it brings a mirror.
        every_try = Race(right=spec.settings.thresholds.key.right, wrong=1)
        parts["repair check"] = workload.asking(workload.checker, every_try, 2 * likely_new * MISSED, 3 * most_new)
    if held := sources.holdouts(campaign):
        costs = []
        for tried in [await forecast(each.spec, each.info) for each in held if each.info.metered]:
            likely = questions * (1 - tried.reusable / len(sample)) + likely_new
            costs.append(workload.asking(tried.forecast, Race(right=1, wrong=1), likely, workload.most))
        parts["holdout"] = together(costs)
    response = EstimateCampaignResponse(
        questions=questions,
        reusable=round(questions * (1 - unasked)),
        total=together(parts.values()),
        priced=all(model.priced for model in models_of(campaign) if model.metered),
        assumptions=[*_ASSUMPTIONS, *sources.price_notes(campaign)],
        warnings=[*campaign.warnings, *found.intake.warnings()],
    )
    for name, part in parts.items():
        response.parts.add(name=name, forecast=part)
    return response


def _new_questions(found: Validated) -> tuple[float, float]:
    """How many repairs and new questions all the refills are likely to write, and the most that they can."""
    settings = found.campaign.harden.settings
    target, refills = settings.target_size or found.intake.gated, settings.max_rounds - 1
    most = target * refills
    if not can_write_new(found.campaign):
        most = min(most, found.intake.gated * settings.repair_tries)
        target, refills = min(target, found.intake.gated), min(refills, settings.repair_tries)
    return projection.new_questions(target - len(found.intake.to_ask) * MISSED, MISSED, refills), most


def _without_video(question: Question) -> Question:
    return Question(question=question.question, options=question.options, answer=question.answer)
