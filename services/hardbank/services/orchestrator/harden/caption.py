"""The stage that has a vision model caption the gated questions' videos, before any question is asked."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import partial

import grpc

from hardbank.services.orchestrator.campaign import lifecycle, sources
from hardbank.services.orchestrator.campaign.work import StageDeferredError, Work
from hardbank.services.orchestrator.harden import admission, events
from hardbank.services.orchestrator.store import Event
from hardbank.shared import names
from hardbank.shared.batching import chunks
from hardbank.shared.errors import CallFailedError
from hardbank.shared.limits import MAX_BATCH_CALLS
from hardbank.shared.rpc.status import from_rpc_error
from hardbank.v1.materials_pb2 import Cue, JoinCaptionsRequest, Material, SubmitCaptionsRequest, WriteCaptionRequest
from hardbank.v1.question_pb2 import Clip

_CLIP_SECONDS = 10


def clips_to_caption(materials: Mapping[str, Material], video_ids: Iterable[str]) -> list[tuple[Material, Clip]]:
    """Equal stretches of about ten seconds over each whole video, since subtitles do not tell what is seen."""
    clips = []
    for material in (materials[video_id] for video_id in sorted(video_ids) if video_id in materials):
        count = max(round(material.duration / _CLIP_SECONDS), 1) if material.has_video else 0
        edges = [round(material.duration * at / (count or 1), 3) for at in range(count + 1)]
        clips += [(material, Clip(start=edges[at], end=edges[at + 1])) for at in range(count)]
    return clips


async def run(work: Work) -> Event:
    material_set_id = work.campaign.material_set_id  # With any transcripts.
    intake, _ = await admission.read_bank(work.peers, work.campaign.harden)
    clips = clips_to_caption(await sources.materials_by_video(work.peers, material_set_id), intake.videos)
    work.progress.total = len(clips)
    if work.campaign.limits.batch:
        await _submit(work, clips)
    texts = await work.side_by_side([partial(_caption, work, material, clip) for material, clip in clips])
    if work.stopping.is_set():
        work.note.say("Captioning was stopped. The captions so far are stored.")
        return lifecycle.stop_if_asked

    captions: dict[str, list[Cue]] = defaultdict(list)
    blank = []
    for (material, clip), text in zip(clips, texts, strict=True):
        if text:
            captions[material.video_id].append(Cue(start=clip.start, end=clip.end, text=text))
        else:
            blank.append(f"{material.video_id} at {clip.start:g} s")
    messages = [
        JoinCaptionsRequest(material_set_id=material_set_id, video_id=video_id, captions=chunk)
        for video_id, cues in captions.items()
        for chunk in chunks(cues)
    ]
    joined = (await work.peers.materials.JoinCaptions(iter(messages))).material_set_id if messages else material_set_id
    work.note.say(
        f"{work.campaign.captioner.name} captioned {len(clips) - len(blank):,} of {names.counted(len(clips), 'clip')}."
    )
    warnings = [f"Clips that got no caption ({len(blank):,}): {names.some(blank)}."] if blank else []
    return partial(events.captioned, material_set_id=joined, warnings=warnings)


async def _submit(work: Work, clips: Iterable[tuple[Material, Clip]]) -> None:
    """Returns when no clip waits for a batch. After giving up, one that has failed gets a last, direct call."""
    deferred, failure = 0, ""
    for chunk in chunks((_request(work, material, clip) for material, clip in clips), MAX_BATCH_CALLS):
        if work.stopping.is_set():
            return
        if sent := await work.unless_stopped(
            work.peers.materials.SubmitCaptions(SubmitCaptionsRequest(captions=chunk))
        ):
            deferred, failure = deferred + sent.deferred, failure or sent.failure
    if deferred:
        raise StageDeferredError
    if failure and not work.campaign.give_up:
        raise CallFailedError(failure)


def _request(work: Work, material: Material, clip: Clip) -> WriteCaptionRequest:
    campaign = work.campaign
    return WriteCaptionRequest(
        campaign_id=campaign.campaign_id,
        captioner=campaign.harden.captioner,
        captioner_fingerprint=campaign.captioner.fingerprint,
        fresh=campaign.harden.fresh,
        limits=campaign.limits,
        material_id=material.material_id,
        clip=clip,
    )


async def _caption(work: Work, material: Material, clip: Clip) -> str:
    try:
        text = (await work.peers.materials.WriteCaption(_request(work, material, clip))).text
    except grpc.RpcError as error:
        failure = from_rpc_error(error)
        if not (failure.reason == "MEDIA_ERROR" or (work.campaign.give_up and isinstance(failure, CallFailedError))):
            raise
        text = ""
    work.progress.done += 1
    return text
