"""Transcribes a part of a video's sound. A part is paid for once, whichever campaign asks."""

import math
from dataclasses import replace

from hardbank.services.materials.video.videos import Videos
from hardbank.shared.calls.limits import with_defaults
from hardbank.shared.calls.spending import BUDGET, priced
from hardbank.shared.config.profiles import require_unchanged
from hardbank.shared.domain.speech import parts_of
from hardbank.shared.errors import CallFailedError, HaltedError, InvalidInputError, PreconditionError
from hardbank.shared.hashing import digest
from hardbank.shared.models.errors import ModelError
from hardbank.shared.models.metered import Account, Model, Models, Step
from hardbank.shared.models.tokens import AUDIO_TOKENS_A_SECOND
from hardbank.shared.models.types import Audio, Chat, Completion
from hardbank.v1 import materials_pb2 as pb
from hardbank.v1.model_pb2 import Forecast, ModelInfo, ModelSpec, Preflight

_WORD_TOKENS_A_SECOND = 3


class Transcriber:
    def __init__(self, models: Models, videos: Videos) -> None:
        self._models = models
        self._videos = videos

    async def describe(self, request: pb.DescribeTranscriberRequest) -> ModelInfo:
        model, info = self._open(request.transcriber)
        if request.HasField("preflight"):
            await _preflight(model, info, request.preflight)
        return info

    async def plan(self, spec: ModelSpec, media: pb.Media) -> pb.DescribeSoundResponse:
        profile = self._open(spec)[0].profile
        parts = parts_of(await self._videos.sound_levels(media), profile.part_seconds)
        seconds = sum(max(part.end - part.start, 1) for part in parts)
        read, written = (math.ceil(seconds * rate) for rate in (AUDIO_TOKENS_A_SECOND, _WORD_TOKENS_A_SECOND))
        likely = priced(profile, len(parts), read, written, audio_seconds=seconds)
        forecast = Forecast(likely=likely, most_calls=len(parts))
        return pb.DescribeSoundResponse(has_sound=bool(parts), parts=parts, forecast=forecast)

    async def transcribe(self, request: pb.TranscribePartRequest, media: pb.Media) -> pb.TranscribePartResponse:
        from hardbank.shared.models.transcription import Transcript

        model, info = self._open(request.transcriber)
        require_unchanged("transcriber", request.transcriber_fingerprint, info.fingerprint)
        account, part = Account(request.campaign_id, "transcriber", with_defaults(request.limits)), request.part
        said = f"{model.name} transcribed {media.name} from {part.start:g} s to {part.end:g} s."
        step = Step(
            digest(info.fingerprint, media.sha256, part), "transcribe", lambda _: said, shared=not request.fresh
        )

        async def hear(step: Step) -> Transcript | None:
            completion = await model.stored(account, step) or await self._call(model, account, step, request, media)
            return Transcript.model_validate_json(completion.text) if completion.ending == "finished" else None

        heard = await hear(step)
        # Music gives no text, and so does a server in trouble. It is believed once two campaigns have got none.
        if (heard is None or heard.is_blank) and not await model.has_stored(account, step.key):
            heard = await hear(replace(step, key=f"{step.key}/again"))
        if heard is None:
            raise PreconditionError(f"{model.name} refused the part at {part.start:g} s", reason="PART_REFUSED")
        lines = [
            pb.Cue(
                start=round(min(part.start + start, part.end), 3),
                end=round(min(part.start + end, part.end), 3),
                text=text,
            )
            for start, end, text in heard.lines
        ]
        return pb.TranscribePartResponse(lines=lines, untimed=not heard.is_timed)

    async def _call(
        self, model: Model, account: Account, step: Step, request: pb.TranscribePartRequest, media: pb.Media
    ) -> Completion:
        audio = Audio(await self._videos.sound(media, request.part), max(request.part.end - request.part.start, 1))
        try:
            return await model.call(account, step, Chat((), audio=audio))
        except ModelError as error:
            raise CallFailedError(str(error), reason=error.reason) from error

    def _open(self, spec: ModelSpec) -> tuple[Model, ModelInfo]:
        profile = self._models.resolve(spec, "transcriber")
        if not profile.spec.startswith("openai:"):
            message = "the transcriber must be openai:MODEL, at any server with OpenAI's /audio/transcriptions"
            raise InvalidInputError(message, reason="UNKNOWN_MODEL")
        has_price = profile.audio_price is not None or profile.input_price is not None
        if profile.input_price is None:  # So that no price for text is looked up.
            profile = profile.model_copy(update={"input_price": 0, "output_price": 0})
        model = self._models.open(profile, transcribes=True)
        info = model.describe(None, part_seconds=profile.part_seconds)
        info.priced, info.sees_frames = has_price, False
        return model, info


async def _preflight(model: Model, info: ModelInfo, request: Preflight) -> None:
    """Sends a second of sound, to see that a transcription comes back."""
    from hardbank.services.materials.video.sound import tone

    limits = with_defaults(request.limits)
    said = f"{model.name} was tried on a second of sound."
    step = Step(digest("preflight", info.fingerprint), "preflight", lambda _: said, shared=not request.fresh)
    try:
        await model.chat(Account(request.campaign_id, "preflight", limits), step, Chat((), audio=Audio(tone(), 1)))
    except (ModelError, HaltedError) as error:
        if error.reason == BUDGET:
            info.pending_preflight.CopyFrom(request)
            return
        raise PreconditionError(f"the transcriber cannot be used: {error}", reason=error.reason) from None
