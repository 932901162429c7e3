"""Captions a stretch of a video with a vision model. A caption is paid for once, whichever campaign asks."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import closing

from hardbank.services.materials.video.videos import Videos
from hardbank.shared.calls.limits import with_defaults
from hardbank.shared.calls.spending import foreseen
from hardbank.shared.config.profiles import require_unchanged
from hardbank.shared.errors import CallFailedError, HardbankError, InvalidInputError
from hardbank.shared.hashing import digest
from hardbank.shared.models.errors import Deferred, ModelError
from hardbank.shared.models.footage import as_parts
from hardbank.shared.models.metered import Account, CallGatherer, Model, Models, Step
from hardbank.shared.models.prompts import Prompts
from hardbank.shared.models.registry import MODEL_SPECS, is_model
from hardbank.shared.models.tokens import IMAGE_TOKENS
from hardbank.shared.models.types import Chat, Completion, Message, Rehearsal
from hardbank.v1 import materials_pb2 as pb
from hardbank.v1.model_pb2 import Forecast, ModelInfo, ModelSpec

_MOST_FRAMES = 4
_CAPTION_LENGTH = 600
_PROMPT_TOKENS, _CAPTION_TOKENS = 120, 50


class Captioner:
    def __init__(self, models: Models, videos: Videos) -> None:
        self._models = models
        self._videos = videos

    async def describe(self, request: pb.DescribeCaptionerRequest) -> pb.DescribeCaptionerResponse:
        model, _, info = self._open(request.captioner)
        if request.HasField("preflight"):
            await model.preflight(request.preflight, info, images=_frames(model), tools=False, rehearsal=Rehearsal())
        likely = foreseen(
            model.profile, 1, _PROMPT_TOKENS + _frames(model) * IMAGE_TOKENS, _CAPTION_TOKENS, batch=request.batch
        )
        return pb.DescribeCaptionerResponse(captioner=info, per_caption=Forecast(likely=likely, most_calls=1))

    async def submit(
        self, requests: Sequence[pb.WriteCaptionRequest], media_of: Callable[[str], Awaitable[pb.Media]]
    ) -> pb.SubmitCaptionsResponse:
        """Sends the clips that have no caption in batches. One that cannot be decoded is left to `caption`."""
        response, left = pb.SubmitCaptionsResponse(), iter(requests)

        async def gather(outbox: CallGatherer) -> None:
            for request in left:
                try:
                    await self.caption(request, await media_of(request.material_id), outbox)
                except Deferred:
                    response.deferred += 1
                except CallFailedError as error:
                    response.failure = str(error)
                except HardbankError as error:
                    if error.reason != "MEDIA_ERROR":
                        raise

        if self._open(requests[0].captioner)[0].profile.batch:
            from hardbank.shared.models.batches.outbox import Outbox  # It loads the HTTP client.

            with closing(Outbox(self._models.call_store)) as outbox:
                workers = [
                    asyncio.create_task(gather(outbox)) for _ in range(with_defaults(requests[0].limits).concurrency)
                ]
                try:
                    await asyncio.gather(*workers)
                finally:
                    for worker in workers:
                        worker.cancel()
                await outbox.send()
        return response

    async def caption(
        self, request: pb.WriteCaptionRequest, media: pb.Media, outbox: CallGatherer | None = None
    ) -> str:
        """The clip's caption, which is empty when the model refused or was cut off."""
        model, prompt, info = self._open(request.captioner)
        require_unchanged("captioner", request.captioner_fingerprint, info.fingerprint)
        account = Account(request.campaign_id, "captioner", with_defaults(request.limits), outbox=outbox)
        key, clip = digest(info.fingerprint, media.sha256, request.clip), request.clip
        description = f"{model.name} captioned {media.name} from {clip.start:g} s to {clip.end:g} s."
        step = Step(key, "caption", lambda _: description, shared=not request.fresh)
        if (completion := await model.stored(account, step)) is None:
            sampling = pb.GetFramesRequest(count=_frames(model), clip=clip, max_side=model.profile.frame_side)
            shown = (*as_parts(await self._videos.frames(media, sampling)), "Caption this clip.")
            try:
                completion = await model.call(
                    account, step, Chat((Message("system", (prompt,)), Message("user", shown)))
                )
            except ModelError as error:
                raise CallFailedError(str(error), reason=error.reason) from error
        return _text(completion)

    def _open(self, spec: ModelSpec) -> tuple[Model, str, ModelInfo]:
        profile = self._models.resolve(spec, "captioner")
        if not (is_model(profile.spec) and profile.sees_frames):
            raise InvalidInputError(f"the captioner must be {MODEL_SPECS}, and be shown frames", reason="UNKNOWN_MODEL")
        model, prompts = self._models.open(profile), Prompts("captioner", profile.prompts)
        info = model.describe(prompts, frames=_frames(model), frame_side=profile.frame_side)
        return model, prompts["caption"], info


def _frames(model: Model) -> int:
    return min(model.profile.frames, _MOST_FRAMES)


def _text(completion: Completion) -> str:
    return " ".join(completion.text.split())[:_CAPTION_LENGTH] if completion.ending == "finished" else ""
