"""Turns a request into a hardening campaign, and refuses one that cannot work before it costs a call."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from hardbank.services.orchestrator.campaign import admission, batches, lifecycle, settings, sources
from hardbank.services.orchestrator.campaign.intake import Intake
from hardbank.services.orchestrator.harden import participants
from hardbank.shared.rpc.peers import Peers
from hardbank.v1.campaign_pb2 import Campaign, HardenSpec
from hardbank.v1.model_pb2 import CallLimits, Forecast
from hardbank.v1.orchestrator_pb2 import CreateCampaignRequest
from hardbank.v1.verdict_pb2 import Entry


@dataclass
class Validated:
    """A campaign that could start, and what a pass over its bank found."""

    campaign: Campaign
    intake: Intake
    sample: list[Entry]  # Spread evenly over the questions to ask.
    per_draft: Forecast
    per_caption: Forecast


async def admit(peers: Peers, request: CreateCampaignRequest, meanwhile: Callable[[], Awaitable[None]]) -> Campaign:
    """The campaign to start. The preflight comes last, since it calls the models. `meanwhile` uses that wait."""
    found = await validate(peers, request.harden, request.limits)
    if preflight := admission.prepare_calls(found.campaign, found.intake, request.limits):
        await asyncio.gather(participants.describe(peers, found.campaign, preflight), meanwhile())
    return found.campaign


async def validate(peers: Peers, asked: HardenSpec, limits: CallLimits) -> Validated:
    campaign = await admission.new_campaign(peers, Campaign(harden=asked), limits)
    spec = campaign.harden
    spec.settings.CopyFrom(settings.completed(spec.settings))
    participants.fill_in(spec)
    intake, sample = await read_bank(peers, spec)
    intake.require_work()
    own_material = bool(intake.unshown.having.keys() - {"video"})
    forecasts = await participants.describe(peers, campaign, None, own_material=own_material)
    campaign.writes_from_passages = campaign.writer.metered and intake.has_passages
    if campaign.limits.batch:  # Only now is it known whether there are passages to write from.
        lifecycle.warn(campaign, *batches.writer_warnings(campaign))
    participants.require_fit(campaign)
    await participants.require_held_out(peers, campaign)
    campaign.warnings.extend(participants.warnings(campaign))
    await admission.require_inputs(peers, campaign, intake)
    return Validated(campaign, intake, sample, *forecasts)


async def read_bank(peers: Peers, spec: HardenSpec) -> tuple[Intake, list[Entry]]:
    intake = Intake(spec.settings, await sources.materials_by_video(peers, spec.material_set_id))
    return intake, await admission.take_in_bank(peers, spec.bank_id, intake)
