"""A question's images as a model is shown them: in their places, changed only if it would refuse or misread them."""

import asyncio
import io
from collections.abc import Sequence
from typing import NamedTuple

import grpc

from hardbank.shared.config.settings import Profile
from hardbank.shared.domain.images import in_places, problem
from hardbank.shared.errors import CallFailedError, NotFoundError
from hardbank.shared.image_files import is_plain, plain
from hardbank.shared.models.types import Image
from hardbank.shared.rpc.peers import Peers
from hardbank.shared.rpc.status import from_rpc_error
from hardbank.v1 import question_pb2 as pb
from hardbank.v1.model_pb2 import Preflight
from hardbank.v1.verdict_store_pb2 import GetImageRequest

_EVERYWHERE = frozenset({"image/png", "image/jpeg", "image/webp"})
_SHRINK = 0.75


class _Takes(NamedTuple):
    """What a vendor takes. Its limits on bytes count base64, and the last leaves room for text and frames."""

    media_types: frozenset[str] = _EVERYWHERE | {"image/gif"}
    side: int = 65_000
    side_of_many: int = 65_000
    image_bytes: int = 15_000_000
    request_bytes: int = 33_000_000


_MANY = 20
_VENDORS = {
    "anthropic": _Takes(side=8000, side_of_many=2000, image_bytes=3_750_000, request_bytes=21_000_000),
    "gemini": _Takes(_EVERYWHERE, request_bytes=13_000_000),
}


async def fetch(peers: Peers, question: pb.Question) -> list[pb.Image]:
    """All its images, with their data. Raises CallFailedError if one is lacking."""
    if cause := problem(question):
        raise CallFailedError(cause, reason="NO_SUCH_IMAGE")
    try:
        return [
            (await peers.verdict_store.GetImage(GetImageRequest(sha256=each.sha256))).image for each in question.images
        ]
    except grpc.RpcError as error:
        if isinstance(failure := from_rpc_error(error), NotFoundError):
            raise CallFailedError(str(failure), reason=failure.reason) from error
        raise


async def for_model(images: Sequence[pb.Image], spec: str, frames: int) -> list[Image]:
    """`frames` may come in the same request."""
    if not images:
        return []
    takes = _VENDORS.get(spec.partition(":")[0], _Takes())
    side = takes.side_of_many if len(images) + frames > _MANY else takes.side
    are_too_large = sum(len(each.data) for each in images) > takes.request_bytes
    size = min(takes.image_bytes, takes.request_bytes // len(images)) if are_too_large else takes.image_bytes
    return await asyncio.to_thread(lambda: [_fitted(each, takes.media_types, side, size) for each in images])


def most_images(profile: Profile, preflight: Preflight) -> int:
    """How many a preflight tries. A question with more than max_images fails alone, and does not refuse the bank."""
    most = profile.frames * preflight.has_video + preflight.most_images * profile.sees_frames
    return most if profile.max_images is None else min(most, profile.max_images)


def placed(text: str, images: Sequence[Image]) -> tuple[str | Image, ...]:
    if not images and text.strip():
        return (text,)
    return tuple(part if isinstance(part, str) else images[part] for part in in_places(text, len(images)))


def _fitted(image: pb.Image, media_types: frozenset[str], side: int, size: int) -> Image:
    import PIL.Image

    try:
        with PIL.Image.open(io.BytesIO(image.data)) as opened:
            # A camera's JPEG may hold a second view of the same scene.
            if image.media_type != "image/jpeg" and getattr(opened, "is_animated", False):
                cause = "an image has several frames or pages, and a model would see only the first. Give it as a video"
                raise CallFailedError(f"{cause}, or as one image for each page", reason="BAD_IMAGE")
            fits = image.media_type in media_types and max(opened.size) <= side and len(image.data) <= size
            if fits and is_plain(opened):
                return Image(image.data, image.media_type)
        picture = plain(image.data)
    except (OSError, ValueError, SyntaxError) as error:
        raise CallFailedError(f"an image cannot be decoded: {error}", reason="BAD_IMAGE") from error
    side = min(side, max(picture.size))
    while True:
        picture.thumbnail((side, side), PIL.Image.Resampling.LANCZOS)
        for kind in ("jpeg",) if image.media_type == "image/jpeg" else ("png", "jpeg"):
            picture.save(encoded := io.BytesIO(), kind, quality=92)
            if encoded.tell() <= size:
                return Image(encoded.getvalue(), f"image/{kind}")
        side = int(side * _SHRINK)
