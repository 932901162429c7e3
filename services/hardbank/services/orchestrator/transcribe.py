"""The stage that has the videos' speech transcribed, before any question is asked. Any kind of campaign can have it."""

from collections import defaultdict
from collections.abc import Awaitable
from functools import partial
from typing import TypeVar

import grpc

from hardbank.services.orchestrator.campaign import admission, lifecycle, sources, speech
from hardbank.services.orchestrator.campaign.intake import Intake
from hardbank.services.orchestrator.campaign.work import Work
from hardbank.services.orchestrator.evaluate import plans
from hardbank.services.orchestrator.store import Event
from hardbank.shared import names
from hardbank.shared.batching import chunks
from hardbank.shared.domain.campaigns import is_fresh, spec_of
from hardbank.shared.domain.speech import UNTRANSCRIBED, joined
from hardbank.shared.errors import CallFailedError
from hardbank.shared.rpc.status import from_rpc_error
from hardbank.v1 import materials_pb2 as pb
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.question_pb2 import Clip

T = TypeVar("T")

_LASTING = ("MEDIA_ERROR", "PART_REFUSED")


async def run(work: Work) -> Event:
    campaign, stage = work.campaign, _Stage(work)
    videos = await speech.video_files(work.peers, campaign, await _video_ids(work))
    await work.side_by_side([partial(stage.plan, video) for video in videos])
    calls = [(video, part) for video in videos for part in stage.parts.get(video.video_id, ())]
    work.progress.total = len(calls)
    replies = await work.side_by_side([partial(stage.hear, video, part) for video, part in calls])
    if work.stopping.is_set():
        work.note.say("Transcribing was stopped. The parts so far are stored.")
        return lifecycle.stop_if_asked

    heard: dict[str, list[pb.TranscribePartResponse]] = defaultdict(list)
    for (video, _), reply in zip(calls, replies, strict=True):
        if reply and video.video_id not in stage.problems:
            heard[video.video_id].append(reply)
    lines = {video_id: joined(stage.parts[video_id], [each.lines for each in its]) for video_id, its in heard.items()}
    work.note.say(
        f"{campaign.transcriber.name} transcribed {names.counted(len(lines), 'video')}, "
        f"in {names.counted(len(calls), 'part')}."
    )
    warnings = []
    if wordless := [video_id for video_id, cues in lines.items() if not cues]:
        warnings.append(f"Videos with sound in which no speech was found ({len(wordless):,}): {names.some(wordless)}.")
    if any(reply and reply.untimed for reply in replies):
        warnings.append(
            f"{campaign.transcriber.name} gives no times, so each line spans a whole part, and may hold words from "
            "outside a question's clip. For finer times, lower part_seconds in its profile."
        )
    material_set_id = await _join(work, lines, stage.problems)
    return partial(_transcribed, material_set_id=material_set_id, warnings=warnings)


class _Stage:
    """A video that lacks any part gets a problem in place of a transcript, so that its questions are not asked."""

    def __init__(self, work: Work) -> None:
        self.parts: dict[str, list[Clip]] = {}
        self.problems: dict[str, str] = {}
        self._work = work
        self._transcriber = spec_of(work.campaign).transcriber

    async def plan(self, video: pb.Material) -> None:
        request = pb.DescribeSoundRequest(material_id=video.material_id, transcriber=self._transcriber)
        if sound := await self._unless_lost(video, self._work.peers.materials.DescribeSound(request)):
            self.parts[video.video_id] = list(sound.parts)

    async def hear(self, video: pb.Material, part: Clip) -> pb.TranscribePartResponse | None:
        campaign, reply = self._work.campaign, None
        request = pb.TranscribePartRequest(
            campaign_id=campaign.campaign_id,
            transcriber=self._transcriber,
            transcriber_fingerprint=campaign.transcriber.fingerprint,
            fresh=is_fresh(campaign),
            limits=campaign.limits,
            material_id=video.material_id,
            part=part,
        )
        if video.video_id not in self.problems:
            reply = await self._unless_lost(video, self._work.peers.materials.TranscribePart(request))
        self._work.progress.done += 1
        return reply

    async def _unless_lost(self, video: pb.Material, call: Awaitable[T]) -> T | None:
        """A failure that may pass is raised, and pauses the campaign, unless that is giving up."""
        try:
            return await call
        except grpc.RpcError as error:
            failure = from_rpc_error(error)
            if not (
                failure.reason in _LASTING or (self._work.campaign.give_up and isinstance(failure, CallFailedError))
            ):
                raise
            self.problems[video.video_id] = f'video "{video.video_id}": {UNTRANSCRIBED}: {failure}'
            return None


async def _video_ids(work: Work) -> set[str]:
    """Those of the questions that will be asked."""
    campaign = work.campaign
    intake = Intake(campaign.harden.settings, await sources.materials_by_video(work.peers, campaign.material_set_id))
    if not campaign.HasField("evaluate"):
        await admission.take_in_bank(work.peers, campaign.input_bank.bank_id, intake)
        return intake.videos
    scenarios, sampled = plans.Scenarios(campaign.evaluate.plan), set(campaign.evaluation.sample.positions)
    planned, position = set(campaign.evaluation.scenario_sizes), 0
    async for question in sources.bank_questions(work.peers, campaign.input_bank.bank_id):
        if (position in sampled or not sampled) and scenarios.of(question) & planned:
            intake.take(question)
        position += 1
    return intake.videos


async def _join(work: Work, lines: dict[str, list[pb.Cue]], problems: dict[str, str]) -> str:
    uploaded = spec_of(work.campaign).material_set_id
    message = partial(pb.JoinCaptionsRequest, material_set_id=uploaded)
    messages = [
        message(video_id=video_id, captions=chunk) for video_id, cues in lines.items() for chunk in chunks(cues)
    ]
    messages += [message(video_id=video_id, problem=problem) for video_id, problem in problems.items()]
    return (await work.peers.materials.JoinCaptions(iter(messages))).material_set_id if messages else uploaded


def _transcribed(campaign: Campaign, material_set_id: str, warnings: list[str]) -> None:
    campaign.material_set_id = material_set_id
    lifecycle.warn(campaign, *warnings)
    lifecycle.go_to(campaign, 1, lifecycle.after_transcribing(campaign))
