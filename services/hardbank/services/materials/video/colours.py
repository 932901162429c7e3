"""Turns a decoded frame into RGB, also from the colour matrices that FFmpeg's scaler refuses."""

import av
from av.video.reformatter import ColorRange, VideoReformatter
from PIL import Image

from hardbank.services.materials.video.facts import BadVideoError

# The codes of ITU-T H.273, which FFmpeg uses too.
_UNSPECIFIED, _RESERVED, _YCGCO = 2, 3, 8
_NOT_READ = {
    10: "BT.2020 with constant luminance",
    11: "SMPTE ST 2085",
    12: "a matrix derived from its primaries",
    13: "a matrix derived from its primaries",
    14: "ICtCp",
    15: "IPT-C2",
    16: "YCgCo-Re",
    17: "YCgCo-Ro",
}
_FROM_YCGCO = (1, -1, 1, 0, 1, 1, 0, -128, 1, -1, -1, 256)  # R = Y - Cg + Co, G = Y + Cg, B = Y - Cg - Co, about 128.


def to_rgb(frame: av.VideoFrame, size: tuple[int, int]) -> Image.Image:
    matrix = frame.colorspace
    if matrix in _NOT_READ:
        raise BadVideoError(f"its colours are coded as {_NOT_READ[matrix]}, which is not read. Convert it to BT.709")
    if matrix in (_RESERVED, _YCGCO):
        frame.colorspace = _UNSPECIFIED
    try:
        if matrix != _YCGCO:
            image: Image.Image = VideoReformatter().reformat(frame, *size, "rgb24", interpolation="BICUBIC").to_image()  # type: ignore[no-untyped-call]
            return image
        scaled = VideoReformatter().reformat(
            frame,
            *size,
            "yuv444p",
            interpolation="BICUBIC",
            src_color_range=frame.color_range or ColorRange.MPEG,
            dst_color_range=ColorRange.JPEG,
        )
        planes = [Image.frombytes("L", size, bytes(plane), "raw", "L", plane.line_size) for plane in scaled.planes]
        return Image.merge("RGB", planes).convert("RGB", _FROM_YCGCO)
    except av.FFmpegError as error:
        raise BadVideoError(f"its pictures cannot be converted to RGB ({error.strerror})") from error
    finally:
        frame.colorspace = matrix  # The same frame can be shown at several times.
