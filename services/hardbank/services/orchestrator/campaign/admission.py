"""Turns a request into a campaign, and refuses one that cannot work before it costs a call."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from hardbank.services.orchestrator.campaign import participants, settings, sources
from hardbank.services.orchestrator.campaign.intake import Intake, some
from hardbank.shared import names
from hardbank.shared.calls.limits import with_defaults
from hardbank.shared.domain.campaigns import models_of
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.rpc.peers import Peers
from hardbank.v1.campaign_pb2 import Campaign, HardenSpec
from hardbank.v1.model_pb2 import CallLimits, Forecast, Preflight
from hardbank.v1.orchestrator_pb2 import CreateCampaignRequest
from hardbank.v1.verdict_pb2 import VERDICT_KIND_UNDECIDED, Entry
from hardbank.v1.verdict_store_pb2 import BatchGetPredictionsRequest, GetBankRequest

REPLAYED_AT_ONCE = 512  # A recording has no one to overload, and more attempts then share each commit.
_IDS_PER_CALL = 100
_SAMPLE_SIZE = 200


@dataclass
class Survey:
    """A campaign that could start, and what a pass over its bank found."""

    campaign: Campaign
    intake: Intake
    sample: list[Entry]  # Spread evenly over the questions to ask.
    per_draft: Forecast
    per_caption: Forecast


async def admit(peers: Peers, request: CreateCampaignRequest, meanwhile: Callable[[], Awaitable[None]]) -> Campaign:
    """The preflight comes last, since it is the one check that calls a model. `meanwhile` uses that wait."""
    found = await survey(peers, request.harden, request.limits)
    campaign = found.campaign
    settings.require_prices(campaign)
    if _only_replays(campaign):
        campaign.limits.concurrency = request.limits.concurrency or REPLAYED_AT_ONCE
    if any(model.metered for model in models_of(campaign)):
        preflight = Preflight(
            campaign_id=campaign.campaign_id,
            has_video=found.intake.has_video,
            has_materials=bool(campaign.harden.material_set_id),
            fresh=campaign.harden.fresh,
            limits=campaign.limits,
        )
        await asyncio.gather(participants.describe(peers, campaign, preflight), meanwhile())
    return campaign


async def survey(peers: Peers, asked: HardenSpec, limits: CallLimits) -> Survey:
    if not asked.bank_id:
        raise InvalidInputError("harden.bank_id is required; UploadBank returns one", reason="BAD_SETTING")
    campaign = Campaign(
        campaign_id="c-" + secrets.token_hex(6),
        harden=asked,
        limits=with_defaults(limits),
        hardbank_version=names.hardbank_version(),
    )
    spec = campaign.harden
    spec.settings.CopyFrom(settings.completed(spec.settings))
    participants.fill_in(spec)
    campaign.input_bank.CopyFrom((await peers.verdict_store.GetBank(GetBankRequest(bank_id=spec.bank_id))).bank)
    intake, sample = await read_bank(peers, spec)
    intake.require_work()
    forecasts = await participants.describe(peers, campaign, None)
    participants.require_fit(campaign)
    require_materials(campaign, intake, spec.material_set_id)
    campaign.warnings.extend(participants.warnings(campaign))
    for model in models_of(campaign):
        if model.predictions_id:
            await require_a_prediction(peers, model.predictions_id, intake.to_ask)
    return Survey(campaign, intake, sample, *forecasts)


def _only_replays(campaign: Campaign) -> bool:
    """The writer does not count, since nothing that it wrote could be put to a recording."""
    asked = (campaign.solver, *campaign.panel, campaign.checker, campaign.holdout, campaign.captioner)
    return all(model.predictions_id for model in asked if model.name)


async def read_bank(peers: Peers, spec: HardenSpec) -> tuple[Intake, list[Entry]]:
    intake = Intake(spec.settings, await sources.materials_by_video(peers, spec.material_set_id))
    sample: list[Entry] = []
    stride = 1
    async for question in sources.bank_questions(peers, spec.bank_id):
        if intake.full:
            continue
        entry = intake.take(question, 0)
        if entry.verdict.kind == VERDICT_KIND_UNDECIDED and (len(intake.to_ask) - 1) % stride == 0:
            sample.append(entry)
            if len(sample) == 2 * _SAMPLE_SIZE:
                sample, stride = sample[::2], stride * 2
    return intake, sample


def require_materials(campaign: Campaign, intake: Intake, material_set_id: str) -> None:
    if campaign.HasField("captioner") and not intake.has_video:
        raise InvalidInputError(
            "there is a captioner, but the materials hold no video file to caption", reason="NO_MATERIALS"
        )
    answering = (campaign.solver, campaign.checker, campaign.holdout, *campaign.panel)
    if any(model.needs_materials for model in answering) and intake.videos and not material_set_id:
        raise InvalidInputError(
            f"the bank asks about {names.counted(len(intake.videos), 'video')}, and the solver cannot answer "
            "without their materials. Give them with --materials, or name another solver",
            reason="NO_MATERIALS",
        )


async def require_a_prediction(peers: Peers, predictions_id: str, question_ids: Sequence[str]) -> None:
    for start in range(0, len(question_ids), _IDS_PER_CALL):
        ids = question_ids[start : start + _IDS_PER_CALL]
        request = BatchGetPredictionsRequest(predictions_id=predictions_id, question_ids=ids)
        if (await peers.verdict_store.BatchGetPredictions(request)).predictions:
            return
    raise InvalidInputError(
        f"the recorded predictions answer none of the bank's questions, whose ids are {some(question_ids)}",
        reason="NO_MATCHING_PREDICTION",
    )
