"""Opens a video file for FFmpeg, which may read that file and nothing else."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from threading import Event
from typing import Any

import av
from av.container import InputContainer
from av.stream import Disposition, Stream

from hardbank.services.materials.video.facts import MICROSECONDS, BadVideoError
from hardbank.shared.errors import UnavailableError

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
