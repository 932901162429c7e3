"""Puts a video into a form that vendors' models or browsers take, with its sound, and with times that count from 0."""

import io
from contextlib import closing
from fractions import Fraction
from pathlib import Path
from threading import Event

import av
import numpy as np
from av.container import InputContainer, OutputContainer

from hardbank.services.materials.video import sound
from hardbank.services.materials.video.decoder import (
    FrameReader,
    demuxer,
    open_container,
    packets,
    picture_stream,
    upright,
)
from hardbank.services.materials.video.facts import MICROSECONDS, BadVideoError, Facts
from hardbank.v1.question_pb2 import Clip

_MP4_CODECS = {"h264", "hevc", "av1", "vp9", "mpeg4"}
# The files that go as they are, by their content type: what vendors call that, and the codecs that are usual in it.
_AS_THEY_ARE = {
    "video/mp4": ("video/mp4", _MP4_CODECS),
    "video/webm": ("video/webm", {"vp8", "vp9", "av1"}),
}
_MOST_FRAMES_A_SECOND = 24
_LONGEST_SIDE = 1280
_MILLISECOND = Fraction(1, 1000)
_BROWSER_SIDE = 960
_VP8_OPTIONS = {"deadline": "realtime", "cpu-used": "-8", "b": "1200k", "g": "48"}


def export(source: Path, facts: Facts, max_bytes: int, target: Path, stop: Event) -> tuple[Path, str]:
    """Gives the file and its content type: the source itself, or else an MP4 that is written to `target`.

    The pictures are encoded anew only when they cannot be copied, or take too many bytes.
    """
    content_type, codecs = _AS_THEY_ARE.get(facts.content_type, ("", set()))
    with open_container(source) as container:
        codec = picture_stream(container).codec_context.codec.canonical_name
        has_times = demuxer(container) != "avi"  # AVI has only the times at which pictures are decoded.
        plain = len(container.streams.video) == 1 and not facts.origin
    small = source.stat().st_size <= max_bytes
    if small and plain and codec in codecs:
        return source, content_type
    copied = small and has_times and codec in _MP4_CODECS and _copy(source, facts, target, stop)
    if not copied or target.stat().st_size > max_bytes:
        _encode(source, facts, target, stop)
    if target.stat().st_size > max_bytes:
        raise BadVideoError(f"it takes more than {max_bytes / 1e6:,.0f} MB even when it is encoded anew")
    return target, "video/mp4"


def for_browsers(source: Path, facts: Facts, times: range, stop: Event) -> bytes:
    """A stretch, in microseconds, as VP8 and Opus in WebM. Unlike H.264, those are in every build of a browser."""
    file = io.BytesIO()
    with open_container(source) as container, av.open(file, "w", format="webm") as output:
        pictures = output.add_stream("libvpx", _MOST_FRAMES_A_SECOND, _VP8_OPTIONS)
        track = output.add_stream("libopus", sound.RATE, layout="mono") if container.streams.audio else None
        assert isinstance(pictures, av.VideoStream)
        _write_pictures(source, facts, times, _BROWSER_SIDE, output, pictures, stop)
        if isinstance(track, av.AudioStream):
            part = Clip(start=times.start / MICROSECONDS, end=times.stop / MICROSECONDS)
            output.mux(track.encode(_sound_frame(sound.samples_of(part, source, facts, stop), 0)))
            output.mux(track.encode())
    return file.getvalue()


def _copy(source: Path, facts: Facts, target: Path, stop: Event) -> bool:
    """False when MP4 cannot hold the pictures as they are, as when they have no times of their own."""
    try:
        with open_container(source) as container, av.open(str(target), "w", format="mp4") as output:
            pictures = picture_stream(container)
            copy, track = output.add_stream_from_template(pictures, opaque=True), _add_sound(container, output)
            assert pictures.time_base
            origin = round(Fraction(facts.origin, MICROSECONDS) / pictures.time_base)
            for packet in packets(container, [pictures], stop):
                if packet.pts is None:
                    return False
                packet.pts, packet.dts = packet.pts - origin, None if packet.dts is None else packet.dts - origin
                packet.stream = copy
                output.mux(packet)
            _write_sound(source, facts, output, track, stop)
    except (BadVideoError, ValueError):
        return False
    return True


def _encode(source: Path, facts: Facts, target: Path, stop: Event) -> None:
    with open_container(source) as container, av.open(str(target), "w", format="mp4") as output:
        stream = output.add_stream("libx264", _MOST_FRAMES_A_SECOND, {"preset": "veryfast", "crf": "26", "bf": "0"})
        track = _add_sound(container, output)
        _write_pictures(source, facts, range(facts.duration), _LONGEST_SIDE, output, stream, stop)
        _write_sound(source, facts, output, track, stop)


def _write_pictures(
    source: Path, facts: Facts, span: range, side: int, output: OutputContainer, stream: av.VideoStream, stop: Event
) -> None:
    """The same frames that GetFrames gives, timed from the start of the span."""
    stream.codec_context.time_base = _MILLISECOND
    times, last = span[:: MICROSECONDS // _MOST_FRAMES_A_SECOND] or range(1), -1
    with closing(FrameReader(source, facts, stop)) as reader:
        for time in times:
            shown = reader.frame_at(time)
            stamp = max(shown.time - span.start, 0) // 1000
            if time == times[-1] and stamp <= last:  # The last picture is repeated, so that no time is lost at the end.
                stamp = (time - span.start) // 1000
            if stamp <= last:
                continue
            image = upright(shown, facts, side)
            if last < 0:
                stream.width, stream.height = (each + each % 2 for each in image.size)
            frame = av.VideoFrame.from_image(image)  # type: ignore[no-untyped-call]
            frame.pts, frame.time_base, last = stamp, _MILLISECOND, stamp
            output.mux(stream.encode(frame))
    output.mux(stream.encode())


def _sound_frame(samples: sound.Samples, at: int) -> av.AudioFrame:
    frame = av.AudioFrame.from_ndarray(samples.reshape(1, -1), "s16", "mono")
    frame.sample_rate, frame.pts, frame.time_base = sound.RATE, at, Fraction(1, sound.RATE)
    return frame


def _add_sound(container: InputContainer, output: OutputContainer) -> av.AudioStream | None:
    return output.add_stream("aac", sound.RATE, layout="mono") if container.streams.audio else None


def _write_sound(
    source: Path, facts: Facts, output: OutputContainer, track: av.AudioStream | None, stop: Event
) -> None:
    """Gaps become silence, so that the sound keeps time with the pictures."""
    if track is None:
        return
    written = 0

    def write(samples: sound.Samples) -> None:
        nonlocal written
        output.mux(track.encode(_sound_frame(samples, written)))
        written += len(samples)

    with open_container(source) as container:
        for at, samples in sound.read(container, facts, stop):
            while written < at:
                write(np.zeros(min(at - written, sound.RATE), np.int16))
            if len(rest := samples[written - at :]):
                write(rest)
    output.mux(track.encode())
