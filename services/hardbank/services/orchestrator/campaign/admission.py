"""The checks that every new campaign must pass before it costs a call."""

import secrets
from collections.abc import Sequence

from hardbank.services.orchestrator.campaign import batches, settings, sources, speech
from hardbank.services.orchestrator.campaign.intake import Intake
from hardbank.shared import names
from hardbank.shared.calls.limits import with_defaults
from hardbank.shared.config.profiles import RECORDED
from hardbank.shared.domain.campaigns import is_fresh, kind_of, models_of, spec_of
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.rpc.bank_references import find_bank
from hardbank.shared.rpc.peers import Peers
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.model_pb2 import CallLimits, ModelInfo, Preflight
from hardbank.v1.verdict_pb2 import VERDICT_KIND_UNDECIDED, Entry
from hardbank.v1.verdict_store_pb2 import BatchGetPredictionsRequest

REPLAYED_AT_ONCE = 512  # A recording has no one to overload, and more attempts then share each commit.
_IDS_PER_CALL = 100
_SAMPLE_SIZE = 200


async def new_campaign(peers: Peers, campaign: Campaign, limits: CallLimits) -> Campaign:
    """Gives a campaign that has only its spec an id, its limits and its bank."""
    if not (bank_id := spec_of(campaign).bank_id):
        raise InvalidInputError(
            f"{kind_of(campaign)}.bank_id is required; UploadBank returns one", reason="BAD_SETTING"
        )
    campaign.campaign_id, campaign.hardbank_version = "c-" + secrets.token_hex(6), names.hardbank_version()
    campaign.material_set_id = spec_of(campaign).material_set_id
    campaign.limits.CopyFrom(with_defaults(limits))
    campaign.input_bank.CopyFrom(await find_bank(peers, bank_id))
    if campaign.limits.batch:
        campaign.warnings.extend(await batches.check_support(peers, campaign))
    for spec in (campaign.harden, campaign.evaluate, campaign.calibrate):
        if spec.bank_id:  # NAME@latest may mean another bank by the next stage.
            spec.bank_id = campaign.input_bank.bank_id
    return campaign


async def take_in_bank(peers: Peers, bank_id: str, intake: Intake) -> list[Entry]:
    """Takes a whole bank in, and gives a sample that is spread evenly over the questions to ask."""
    sample: list[Entry] = []
    stride = 1
    async for question in sources.bank_questions(peers, bank_id):
        if intake.full:
            break
        entry = intake.take(question)
        if entry.verdict.kind != VERDICT_KIND_UNDECIDED:
            continue
        intake.unshown.add(question)
        if (len(intake.to_ask) - 1) % stride == 0:
            sample.append(entry)
            if len(sample) == 2 * _SAMPLE_SIZE:
                sample, stride = sample[::2], stride * 2
    return sample


async def require_inputs(peers: Peers, campaign: Campaign, intake: Intake) -> None:
    """Refuses a campaign whose models lack the materials or the predictions that they answer from."""
    if campaign.HasField("captioner") and not intake.has_video:
        raise InvalidInputError(
            "there is a captioner, but the materials hold no video file to caption", reason="NO_MATERIALS"
        )
    intake.unshown.settle(campaign, len(intake.videos))
    for model in _answering(campaign):
        if model.predictions_id:
            await _require_a_prediction(peers, model, intake.to_ask)
    await speech.admit(peers, campaign, intake.videos)


def prepare_calls(campaign: Campaign, intake: Intake, asked: CallLimits) -> Preflight | None:
    """Fits the limits to the models. Gives the preflight to run, if any model's calls are paid for."""
    settings.require_limits_to_fit(campaign)
    # The writer does not count, since nothing that it wrote could be put to a recording.
    if all(
        model.predictions_id
        for model in (*_answering(campaign), campaign.captioner, campaign.transcriber)
        if model.name
    ):
        campaign.limits.concurrency = asked.concurrency or REPLAYED_AT_ONCE
    if not any(model.metered for model in models_of(campaign)):
        return None
    return Preflight(
        campaign_id=campaign.campaign_id,
        has_video=intake.has_video,
        most_images=intake.most_images,
        has_materials=bool(campaign.material_set_id),
        fresh=is_fresh(campaign),
        limits=campaign.limits,
    )


def _answering(campaign: Campaign) -> list[ModelInfo]:
    return [campaign.solver, campaign.checker, campaign.holdout, *campaign.panel, *campaign.more_holdouts]


async def _require_a_prediction(peers: Peers, model: ModelInfo, question_ids: Sequence[str]) -> None:
    for start in range(0, len(question_ids), _IDS_PER_CALL):
        ids = question_ids[start : start + _IDS_PER_CALL]
        request = BatchGetPredictionsRequest(predictions_id=model.predictions_id, question_ids=ids)
        if (await peers.verdict_store.BatchGetPredictions(request)).predictions:
            return
    whose = "" if model.name.startswith(RECORDED) else f" of {model.name}"
    raise InvalidInputError(
        f"the recorded predictions{whose} answer none of the bank's questions, "
        f"whose ids are {names.some(question_ids)}",
        reason="NO_MATCHING_PREDICTION",
    )
