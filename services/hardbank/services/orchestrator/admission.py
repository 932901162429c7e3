"""Turns a request into a campaign, and refuses one that cannot work before it costs a call."""

import secrets
from collections.abc import Sequence

from hardbank.services.orchestrator import settings, sources
from hardbank.services.orchestrator.intake import Intake, some
from hardbank.shared import names
from hardbank.shared.call_limits import with_defaults
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.model_specs import LOCAL
from hardbank.shared.rpc.peers import Peers
from hardbank.v1.agent_gate_pb2 import DescribeSolverRequest
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.mirror_gen_pb2 import DescribeWriterRequest
from hardbank.v1.orchestrator_pb2 import CreateCampaignRequest
from hardbank.v1.verdict_store_pb2 import BatchGetPredictionsRequest, GetBankRequest

_IDS_PER_CALL = 100


async def admit(peers: Peers, request: CreateCampaignRequest) -> Campaign:
    if not request.harden.bank_id:
        raise InvalidInputError("harden.bank_id is required; UploadBank returns one", reason="BAD_SETTING")
    campaign = Campaign(
        campaign_id="c-" + secrets.token_hex(6),
        harden=request.harden,
        limits=with_defaults(request.limits),
        hardbank_version=names.hardbank_version(),
    )
    spec = campaign.harden
    spec.settings.CopyFrom(settings.completed(spec.settings))
    spec.solver.spec, spec.writer.spec = spec.solver.spec or LOCAL, spec.writer.spec or LOCAL
    campaign.input_bank.CopyFrom((await peers.verdict_store.GetBank(GetBankRequest(bank_id=spec.bank_id))).bank)
    intake = await _survey(peers, campaign)
    intake.require_work()
    await _describe_models(peers, campaign)
    if campaign.solver.needs_materials and intake.videos and not spec.material_set_id:
        raise InvalidInputError(
            f"the bank asks about {names.counted(len(intake.videos), 'video')}, and the solver cannot answer "
            "without their materials. Give them with --materials, or name another solver",
            reason="NO_MATERIALS",
        )
    if campaign.solver.predictions_id:
        await _require_a_prediction(peers, campaign.solver.predictions_id, intake.to_ask)
    return campaign


async def _survey(peers: Peers, campaign: Campaign) -> Intake:
    intake = Intake(campaign.harden.settings, await sources.materials_by_video(peers, campaign.harden.material_set_id))
    async for question in sources.bank_questions(peers, campaign.harden.bank_id):
        if not intake.full:
            intake.take(question, 0)
    return intake


async def _describe_models(peers: Peers, campaign: Campaign) -> None:
    spec = campaign.harden
    # With no materials the writer is never called, so its model need not be fetched.
    of_writer = DescribeWriterRequest(writer=spec.writer, validate_only=not spec.material_set_id)
    campaign.writer.CopyFrom((await peers.mirror_gen.DescribeWriter(of_writer)).writer)
    of_solver = DescribeSolverRequest(solver=spec.solver, max_steps=spec.settings.agent_max_steps)
    campaign.solver.CopyFrom((await peers.agent_gate.DescribeSolver(of_solver)).solver)


async def _require_a_prediction(peers: Peers, predictions_id: str, question_ids: Sequence[str]) -> None:
    for start in range(0, len(question_ids), _IDS_PER_CALL):
        ids = question_ids[start : start + _IDS_PER_CALL]
        request = BatchGetPredictionsRequest(predictions_id=predictions_id, question_ids=ids)
        if (await peers.verdict_store.BatchGetPredictions(request)).predictions:
            return
    raise InvalidInputError(
        f"the recorded predictions answer none of the bank's questions, whose ids are {some(question_ids)}",
        reason="NO_MATCHING_PREDICTION",
    )
