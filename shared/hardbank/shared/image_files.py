"""Tells whether bytes are a whole image and of which type, and decodes them."""

import hashlib
import io
import re
import warnings
from typing import TYPE_CHECKING

from hardbank.shared import limits
from hardbank.shared.errors import InvalidInputError
from hardbank.v1.question_pb2 import Image

if TYPE_CHECKING:
    import PIL.Image

_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF", "AVIF")
_START = re.compile(rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|BM....\0\0\0\0|II\*\0|MM\0\*|....ftypavi", re.DOTALL)


def starts_like_image(data: bytes) -> bool:
    return bool(_START.match(data))


def describe(data: bytes) -> Image:
    """Its hash and media type. Raises InvalidInputError for what a model could not be shown."""
    import PIL.Image

    if len(data) > limits.MAX_IMAGE_BYTES:
        raise InvalidInputError(f"it is larger than {limits.MAX_IMAGE_BYTES >> 20} MiB", reason="TOO_LARGE")
    PIL.Image.init()
    formats = [name for name in _FORMATS if name in PIL.Image.OPEN]
    try:
        with warnings.catch_warnings(action="ignore"), PIL.Image.open(io.BytesIO(data), formats=formats) as picture:
            if picture.width * picture.height > limits.MAX_IMAGE_PIXELS:
                raise PIL.Image.DecompressionBombError
            kind = "JPEG" if picture.format == "MPO" else str(picture.format)  # A camera's JPEG with a second view.
            if kind == "PNG":  # Its checksums show damage at a tenth of the cost.
                picture.verify()
            else:
                picture.draft(None, (1, 1))
                picture.load()
    except PIL.Image.DecompressionBombError as error:
        raise InvalidInputError(
            f"it has over {limits.MAX_IMAGE_PIXELS // 10**6} million pixels", reason="TOO_LARGE"
        ) from error
    except Exception as error:  # Pillow's decoders raise errors of many types.
        cause = "it is damaged or cut short" if starts_like_image(data) else "it is no image of a known type"
        raise InvalidInputError(cause, reason="BAD_IMAGE") from error
    return Image(sha256=hashlib.sha256(data).hexdigest(), media_type=f"image/{kind.lower()}")


def is_plain(picture: "PIL.Image.Image") -> bool:
    """Whether a decoder that ignores transparency, depth and a camera's orientation still shows it as a viewer does."""
    from PIL import ExifTags

    if picture.mode.startswith(("I", "F")) or picture.getexif().get(ExifTags.Base.Orientation, 1) not in (0, 1):
        return False
    return not picture.has_transparency_data or picture.convert("RGBA").getchannel("A").getextrema() == (255, 255)


def plain(data: bytes) -> "PIL.Image.Image":
    """As a viewer shows it: upright, in RGB, and on white, so that black lines on a clear ground stay visible."""
    import PIL.Image
    from PIL import ImageOps

    picture = ImageOps.exif_transpose(PIL.Image.open(io.BytesIO(data)))
    if picture.mode.startswith(("I", "F")):  # Converting more than 8 bits would clip nearly all of it to white.
        picture = picture.convert("F")
        brightest = float(picture.getextrema()[1]) or 1  # type: ignore[arg-type]
        picture = picture.point(lambda value: value * (255 / brightest))
    if picture.has_transparency_data:
        picture = PIL.Image.alpha_composite(PIL.Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture.convert("RGB")
