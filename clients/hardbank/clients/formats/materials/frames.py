"""Puts a folder of frames in order, and packs it as a video file."""

import io
import re
from collections import defaultdict
from collections.abc import Sequence
from fractions import Fraction
from itertools import pairwise
from pathlib import Path

from hardbank.clients.formats.containers.file_sets import Member
from hardbank.clients.formats.containers.values import BadValueError

DEFAULT_RATE = 1.0
_NUMBER = re.compile(r"[0-9]{1,30}(?:\.[0-9]{1,9})?")
_JPEG_QUALITY = 95


def in_order(pictures: Sequence[Member]) -> list[Member]:
    """The numbered series among a folder's pictures, 2 before 10. Raises BadValueError if there are several."""
    series = defaultdict(list)
    for picture in pictures:
        series[_NUMBER.sub("#", _stem(picture))].append(picture)
    frames, *others = sorted(series.values(), key=len, reverse=True)
    frames.sort(key=_numbers)
    rivals = [(frames[0], other[0]) for other in others if len(other) > 1 or len(frames) == 1]
    rivals += [(one, other) for one, other in pairwise(frames) if _numbers(one) == _numbers(other)]
    if rivals:
        one, other = (picture.path.rpartition("/")[2] for picture in rivals[0])
        raise BadValueError(f"it holds more than one series of pictures, such as {one} and {other}")
    return frames


def has_gaps(frames: Sequence[Member]) -> bool:
    """Whether some step between their numbers is at least twice the usual one."""
    steps = sorted(_numbers(later)[-1] - _numbers(earlier)[-1] for earlier, later in pairwise(frames))
    return bool(steps) and 0 < 2 * steps[(len(steps) - 1) // 2] <= steps[-1]


def pack(frames: Sequence[Member], rate: float, target: Path) -> None:
    """Writes Motion JPEG, so a JPEG keeps its bytes, and the same frames always give the same file."""
    import av

    exact = Fraction(rate).limit_denominator(1001)
    with av.open(str(target), "w", format="mov", container_options={"fflags": "+bitexact"}) as container:
        stream = None
        for number, frame in enumerate(frames):
            jpeg, (width, height) = _as_jpeg(frame)
            stream = stream or container.add_mux_stream("mjpeg", rate=exact, width=width, height=height)
            if not number:
                stream.time_base = 1 / exact
            packet = av.Packet(jpeg)
            packet.stream, packet.time_base = stream, 1 / exact
            packet.pts, packet.dts, packet.duration, packet.is_keyframe = number, number, 1, True
            container.mux(packet)


def _as_jpeg(frame: Member) -> tuple[bytes, tuple[int, int]]:
    from PIL import ExifTags, Image, ImageOps

    data = frame.read()
    try:
        image: Image.Image = Image.open(io.BytesIO(data), formats=("JPEG", "PNG", "WEBP", "BMP", "TIFF"))
        size = image.size
        if (
            image.format == "JPEG"
            and image.mode in ("RGB", "L")
            and image.getexif().get(ExifTags.Base.Orientation, 1) == 1
        ):
            image.draft(None, (1, 1))  # Enough to find damage, in a fraction of the time.
            image.load()
            return data, size
        image = ImageOps.exif_transpose(image)
        if image.mode.startswith("I;16"):  # Converting would clip all but the darkest levels to white.
            image = image.convert("I").point(lambda level: level / 256)
        shown = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        shown.convert("RGB").save(converted := io.BytesIO(), "JPEG", quality=_JPEG_QUALITY, subsampling=0)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise BadValueError(f"{frame.path.rpartition('/')[2]} is damaged, too large or not a picture") from error
    return converted.getvalue(), image.size


def _stem(picture: Member) -> str:
    return picture.path.rpartition("/")[2].rpartition(".")[0]


def _numbers(picture: Member) -> list[Fraction]:
    return list(map(Fraction, _NUMBER.findall(_stem(picture))))
