"""Opens a video file for FFmpeg, which may read nothing else, and makes a JPEG of the frame shown at a time."""

import io
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from pathlib import Path
from threading import Event
from typing import Any, NamedTuple

import av
from av.container import InputContainer
from av.stream import Disposition, Stream
from PIL.Image import Image, Transpose

from hardbank.services.materials.video.colours import to_rgb
from hardbank.services.materials.video.facts import MICROSECONDS, BadVideoError, Facts
from hardbank.shared.errors import UnavailableError
from hardbank.v1.materials_pb2 import Frame

# The demuxers that may run. Playlists, concat scripts and others that name further files or URLs are left out.
CONTENT_TYPES = {
    "mov": "video/mp4",
    "matroska": "video/x-matroska",
    "avi": "video/x-msvideo",
    "flv": "video/x-flv",
    "asf": "video/x-ms-asf",
    "mpeg": "video/mpeg",
    "mpegts": "video/mp2t",
    "ogg": "video/ogg",
    "gif": "image/gif",
    "mxf": "application/mxf",
    "nut": "application/octet-stream",
    "rm": "application/vnd.rn-realmedia",
    "dv": "video/dv",
    "ivf": "video/x-ivf",
    "yuv4mpegpipe": "video/x-yuv4mpeg",
}
_DECODER_OPTIONS = {"max_pixels": str(8192 * 8192)}
# PyAV 18, the last for Python 3.11, refuses a file whose tags are not UTF-8 unless it is told otherwise.
# Later versions take any tags, and have no such argument.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}

_JPEG_QUALITY = 85
_STEPS = (Transpose.TRANSPOSE, Transpose.FLIP_LEFT_RIGHT, Transpose.FLIP_TOP_BOTTOM)


@contextmanager
def open_container(path: Path) -> Iterator[InputContainer]:
    """FFmpeg gets a descriptor and no other protocol, so no path or URL inside the file can be opened."""
    with path.open("rb") as file:
        options = {"fd": str(file.fileno()), "protocol_whitelist": "fd", "format_whitelist": ",".join(CONTENT_TYPES)}
        try:
            container = av.open("fd:", mode="r", options=_DECODER_OPTIONS, container_options=options, **_ANY_TAGS)
        except av.FFmpegError as error:
            raise BadVideoError("it is damaged, cut short or not a video file") from error
        with container:
            try:
                yield container
            except av.FFmpegError as error:
                raise BadVideoError(f"it cannot be decoded ({error.strerror})") from error


def demuxer(container: InputContainer) -> str:
    return container.format.name.partition(",")[0]


def picture_stream(container: InputContainer) -> av.VideoStream:
    """The default video track, or else the first. Cover art is no video."""
    stills = Disposition.attached_pic | Disposition.timed_thumbnails
    streams = [stream for stream in container.streams.video if not stream.disposition & stills]
    if not streams:
        raise BadVideoError("it has no video track")
    stream = min(streams, key=lambda each: not each.disposition & Disposition.default)
    if not stream.codec_context:
        raise BadVideoError("there is no decoder for its video track")
    if not stream.codec_context.is_open:
        stream.codec_context.options = dict(_DECODER_OPTIONS)
        stream.codec_context.thread_count = 1  # Requests already run side by side.
    return stream


def packets(container: InputContainer, streams: list[Stream], stop: Event) -> Iterator["av.Packet[Any]"]:
    for packet in container.demux(streams):
        if stop.is_set():
            raise UnavailableError("the work on the video was stopped")
        if packet.size:
            yield packet


def microseconds(ticks: int, time_base: Fraction | None) -> int:
    if not time_base:
        raise BadVideoError("its frames have no times")
    return (2 * ticks * time_base.numerator * MICROSECONDS + time_base.denominator) // (2 * time_base.denominator)


class Shown(NamedTuple):
    time: int
    frame: av.VideoFrame


class FrameReader:
    """Moves forward through a video, and holds two frames at a time. Times are microseconds."""

    def __init__(self, path: Path, facts: Facts, stop: Event) -> None:
        self._path = path
        self._facts = facts
        self._stop = stop
        self._open = ExitStack()
        self._container: InputContainer | None = None
        self._moved = False
        self._frames: Iterator[Shown] = iter(())
        self._current: Shown | None = None
        self._next: Shown | None = None

    def frame_at(self, time: int) -> Shown:
        """The last frame that starts by `time`, or else the video's first. `time` must not decrease."""
        point = bisect_right(self._facts.seek_points, time) - 1
        try:
            if self._current is None or (point > 0 and self._facts.seek_points[point] > self._current.time):
                self._current = self._start_by(time, point)
                self._next = next(self._frames, None)
            while self._next is not None and self._next.time <= time:
                self._current, self._next = self._next, next(self._frames, None)
        except av.FFmpegError as error:
            raise BadVideoError(f"it cannot be decoded at {time / MICROSECONDS:g} s ({error.strerror})") from error
        return self._current

    def close(self) -> None:
        self._container = None
        self._open.close()

    def _start_by(self, time: int, point: int) -> Shown:
        """A seek can land late, or fail in a file with no index. Then earlier points are tried, and last the start."""
        if demuxer(self._opened()) == "mpeg":
            point -= 1  # It stamps only some frames, so the first times after a seek can be a frame off.
        step = 1
        while point > 0:
            if (first := self._first_from(self._facts.seek_points[point])) and first.time <= time:
                return first
            point, step = point - step, step * 2
        if self._moved:
            self.close()
        self._moved = True
        self._frames = self._decode(self._opened())
        if (first := next(self._frames, None)) is None:
            raise BadVideoError("it holds no frame that can be decoded")
        return first

    def _first_from(self, time: int) -> Shown | None:
        container = self._opened()
        stream = picture_stream(container)
        self._moved = True
        try:
            container.seek(round((time + self._facts.origin) / (stream.time_base or 1) / MICROSECONDS), stream=stream)
        except av.FFmpegError:
            return None
        self._frames = self._decode(container)
        return next(self._frames, None)

    def _opened(self) -> InputContainer:
        if self._container is None:
            self._container = self._open.enter_context(open_container(self._path))
        return self._container

    def _decode(self, container: InputContainer) -> Iterator[Shown]:
        stream = picture_stream(container)
        is_avi = demuxer(container) == "avi"
        following = None
        for frame in self._pictures(container, stream):
            ticks = _slot(frame, stream) if is_avi or frame.pts is None else frame.pts
            ticks = following if ticks is None else ticks
            if ticks is not None:
                following = ticks + (frame.duration or 1)
                yield Shown(max(microseconds(ticks, stream.time_base) - self._facts.origin, 0), frame)

    def _pictures(self, container: InputContainer, stream: av.VideoStream) -> Iterator[av.VideoFrame]:
        started = False
        for packet in packets(container, [stream], self._stop):
            if started := started or packet.is_keyframe:  # What comes before would decode to grey blocks.
                yield from stream.decode(packet)
        yield from stream.decode(None)


def _slot(frame: av.VideoFrame, stream: av.VideoStream) -> int | None:
    """AVI has only decoding times. A frame leaves the decoder as many frames late as the codec can reorder."""
    return None if frame.dts is None else frame.dts - stream.codec_context.reorder_depth * (frame.duration or 1)


def upright(shown: Shown, facts: Facts, max_side: int) -> Image:
    """The frame upright, with square pixels. It is enlarged only to make them square."""
    width, height = shown.frame.width * facts.pixel_aspect, shown.frame.height
    scale = min(max_side / max(width, height), 1)
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    image = to_rgb(shown.frame, size)
    for needed, step in zip(facts.orientation, _STEPS, strict=True):
        if needed:
            image = image.transpose(step)
    return image


def render(shown: Shown, facts: Facts, max_side: int) -> Frame:
    image, jpeg = upright(shown, facts, max_side), io.BytesIO()
    image.save(jpeg, "JPEG", quality=_JPEG_QUALITY)
    return Frame(time=shown.time / MICROSECONDS, jpeg=jpeg.getvalue(), width=image.width, height=image.height)
