"""The mode in which a model gets the video itself, with its sound, and not frames."""

from dataclasses import replace

from hardbank.shared.errors import CallFailedError, InvalidInputError
from hardbank.shared.models.errors import VideoGoneError
from hardbank.shared.models.footage import Footage, stretch
from hardbank.shared.models.metered import Account, Model, Step
from hardbank.shared.models.types import Chat, Completion, Upload, Video
from hardbank.shared.models.uploads import Uploads

_MOST_FPS = 24
_LASTING_SECONDS = 3600  # An upload must outlast a call, with its waits and its retries.


def settings(model: Model) -> dict[str, object]:
    """What the mode adds to the fingerprint. Refuses a model that takes no video."""
    if model.profile.mode != "video":
        return {}
    if not model.client.provider.max_video_bytes:
        raise InvalidInputError(
            f"{model.name} cannot be sent a whole video. Use gemini:MODEL, or set mode: agent or one_call",
            reason="BAD_CONFIG",
        )
    return {"video_fps": model.profile.video_fps, "sound": True}


def likely_tokens(model: Model, footage: Footage) -> int:
    span = footage.span
    return model.client.provider.video_tokens(span.end - span.start, _fps(model, footage))


async def call(
    model: Model, account: Account, step: Step, chat: Chat, footage: Footage, uploads: Uploads
) -> Completion:
    """Asks with the clip in front. A video that the vendor has lost is uploaded again, once."""
    span, material = footage.span, footage.material
    if span.end - span.start < 1 / _MOST_FPS:
        message = f"the clip, {stretch(span.start, span.end)}, holds no frame of the video's {material.duration:g} s"
        raise CallFailedError(message, reason="MEDIA_ERROR")

    # A batch may wait for longer than an upload is kept, and would need all its videos held at once.
    direct = account.direct()

    async def ask(upload: Upload) -> Completion:
        whole = span.start <= 0 and span.end >= material.duration
        video = Video(upload, span.start, span.end, _fps(model, footage), whole)
        return await model.call(direct, step, replace(chat, video=video))

    upload = await uploads.get(model, account, material.material_id, lasting=_LASTING_SECONDS)
    try:
        return await ask(upload)
    except VideoGoneError:
        return await ask(await uploads.get(model, account, material.material_id, lasting=_LASTING_SECONDS, lost=upload))


def _fps(model: Model, footage: Footage) -> float:
    """A short clip is sampled faster, so that it shows no fewer frames than in the other modes."""
    span, profile = footage.span, model.profile
    return min(max(profile.video_fps, round(profile.frames / max(span.end - span.start, 0.001), 3)), _MOST_FPS)
