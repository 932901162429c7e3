"""A new campaign's transcriber and what it would use, or the warning that its videos' speech is not shown."""

import asyncio
import json
from collections.abc import Collection

import grpc

from hardbank.services.orchestrator.campaign import sources
from hardbank.shared import names, wording
from hardbank.shared.calls.spending import together
from hardbank.shared.domain.campaigns import spec_of
from hardbank.shared.rpc.peers import Peers
from hardbank.shared.rpc.status import from_rpc_error
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.materials_pb2 import DescribeSoundRequest, DescribeSoundResponse, DescribeTranscriberRequest, Material
from hardbank.v1.model_pb2 import Forecast, ModelInfo, ModelSpec, Preflight

_VIDEOS_AT_ONCE = 8


async def admit(peers: Peers, campaign: Campaign, video_ids: Collection[str]) -> None:
    """Gives the campaign its transcriber, if it names one and has a video file."""
    videos = await video_files(peers, campaign, video_ids)
    if spec_of(campaign).transcriber.spec:
        if videos:
            campaign.transcriber.SetInParent()
            await describe(peers, campaign, None)
        elif video_ids:
            campaign.warnings.append("The transcriber is not used, because the materials hold no video file.")
    elif any(map(_needs_speech_as_text, (campaign.solver, *campaign.panel))):
        textless = [video for video in videos if not video.has_text]
        sounds = await _sounds(peers, textless, None)
        if unheard := [video.video_id for video, sound in zip(textless, sounds, strict=True) if sound.has_sound]:
            campaign.warnings.append(
                f"Videos that have sound and no text ({len(unheard):,}): {names.some(unheard)}. A model is not shown "
                "their speech, so a question about it will look hard. "
                f"Add subtitles, or name a model {wording.given_with('--transcriber')}."
            )


async def describe(peers: Peers, campaign: Campaign, preflight: Preflight | None) -> None:
    if campaign.HasField("transcriber"):
        request = DescribeTranscriberRequest(transcriber=spec_of(campaign).transcriber, preflight=preflight)
        campaign.transcriber.CopyFrom((await peers.materials.DescribeTranscriber(request)).transcriber)


async def forecast(peers: Peers, campaign: Campaign, video_ids: Collection[str]) -> dict[str, Forecast]:
    """The part of an estimate that is for transcribing, by its name. Empty without a transcriber."""
    if not campaign.HasField("transcriber"):
        return {}
    sounds = await _sounds(peers, await video_files(peers, campaign, video_ids), spec_of(campaign).transcriber)
    return {"transcripts": together(sound.forecast for sound in sounds)}


async def video_files(peers: Peers, campaign: Campaign, video_ids: Collection[str]) -> list[Material]:
    materials = await sources.materials_by_video(peers, spec_of(campaign).material_set_id)
    return [each for each in materials.values() if each.has_video and each.video_id in video_ids]


def _needs_speech_as_text(solver: ModelInfo) -> bool:
    """A recording was made elsewhere, and a model that is sent the video itself hears it."""
    return not solver.predictions_id and json.loads(solver.settings_json or "{}").get("mode") != "video"


async def _sounds(peers: Peers, videos: list[Material], transcriber: ModelSpec | None) -> list[DescribeSoundResponse]:
    slots = asyncio.Semaphore(_VIDEOS_AT_ONCE)

    async def sound_of(video: Material) -> DescribeSoundResponse:
        request = DescribeSoundRequest(material_id=video.material_id, transcriber=transcriber)
        try:
            async with slots:
                return await peers.materials.DescribeSound(request)
        except grpc.RpcError as error:
            if from_rpc_error(error).reason != "MEDIA_ERROR":
                raise
            return DescribeSoundResponse(has_sound=True)  # It has a track, which may hold speech.

    return await asyncio.gather(*map(sound_of, videos))
