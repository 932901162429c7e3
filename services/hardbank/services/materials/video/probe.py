"""Reads a video file through once: whether it is whole, how long it is, its subtitles and where to seek."""

import html
import re
import struct
from contextlib import closing, suppress
from pathlib import Path
from threading import Event
from typing import Any

import av
import pysubs2
from av.container import InputContainer
from av.subtitles.subtitle import AssSubtitle

from hardbank.services.materials.video.decoder import (
    CONTENT_TYPES,
    FrameReader,
    demuxer,
    microseconds,
    open_container,
    packets,
    picture_stream,
    render,
)
from hardbank.services.materials.video.facts import CHECKS, MICROSECONDS, BadVideoError, Facts, Orientation
from hardbank.services.materials.video.joins import WRAPPING, JoinCheck
from hardbank.shared import limits

_MAX_HOURS = 100
_SEEK_POINT_GAP = MICROSECONDS
_MAX_SUBTITLE_CHARACTERS = 16 * 1024 * 1024
_FLV_SLACK = 2 * MICROSECONDS
_HEAD_BYTES = 256
_SMALLEST_SIDE = 16
_STYLE_TAG = re.compile(r"</?(?:[ibus]|font)(?: [^<>]{0,200})?>", re.IGNORECASE)  # MP4 tracks often keep those of SRT.
_ESCAPED_BRACE = r"\{{}"


def probe(path: Path, stop: Event) -> Facts:
    """The video's facts, or BadVideoError. Only the first frame and the last keyframe are decoded."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if not head:
        raise BadVideoError("it is empty")
    with open_container(path) as container:
        if _stated_size(container, head) > path.stat().st_size:
            raise BadVideoError("it is cut short")
        facts = _read_through(container, path.stat().st_size, stop)
        is_webm = demuxer(container) == "matroska" and b"webm" in head[:64]
        facts.content_type = "video/webm" if is_webm else CONTENT_TYPES[demuxer(container)]
    with closing(FrameReader(path, facts, stop)) as reader:
        facts.orientation = _orientation(reader.frame_at(0).frame)
        for time in (0, facts.seek_points[-1]):
            render(reader.frame_at(time), facts, _SMALLEST_SIDE)
    return facts


def _read_through(container: InputContainer, size: int, stop: Event) -> Facts:
    video = picture_stream(container)
    origin = container.start_time or 0
    # An MPEG clock that is about to wrap round is read as negative. Elsewhere, what comes before 0 is not played.
    origin = origin if demuxer(container) in WRAPPING else max(origin, 0)
    facts = Facts(origin=origin, pixel_aspect=float(video.sample_aspect_ratio or 1), checks=CHECKS)
    subtitles = [stream for stream in container.streams.subtitles if _is_text(stream)]
    facts.subtitles = [[] for _ in subtitles]
    tracks = {stream.index: track for stream, track in zip(subtitles, facts.subtitles, strict=True)}
    usual_length = round(MICROSECONDS / (video.guessed_rate or 25))  # For a frame that states none.
    joins = JoinCheck(demuxer(container), video.index)
    characters = 0
    for packet in packets(container, [video, *container.streams.audio, *subtitles], stop):
        joins.take(packet)
        ticks = packet.dts if packet.pts is None else packet.pts
        if ticks is None:
            continue
        start = microseconds(ticks, packet.time_base) - facts.origin
        end = microseconds(ticks + max(packet.duration or 0, 0), packet.time_base) - facts.origin
        if packet.stream_index in tracks:
            if end >= 0 and (text := _subtitle(packet)):
                tracks[packet.stream_index].append((max(start, 0), end, text))
                _check_subtitles(facts, characters := characters + len(text))
            continue
        if packet.stream_index == video.index and end == start:
            end += usual_length
        if not packet.is_discard:  # An edit list hides it.
            facts.duration = max(facts.duration, end)
        if packet.stream_index == video.index and packet.is_keyframe:
            _add_seek_point(facts.seek_points, start)
    if facts.seek_points:
        joins.finish(size)
    _check_length(container, facts)
    return facts


def _add_seek_point(points: list[int], time: int) -> None:
    if not points or time >= points[-1] + _SEEK_POINT_GAP:
        points.append(time)


def _check_length(container: InputContainer, facts: Facts) -> None:
    if not facts.seek_points:
        raise BadVideoError("it holds no frame that can be decoded")
    if facts.duration > _MAX_HOURS * 3600 * MICROSECONDS:
        raise BadVideoError(f"it is longer than {_MAX_HOURS} hours")
    if demuxer(container) == "flv" and (container.duration or 0) > facts.origin + facts.duration + _FLV_SLACK:
        raise BadVideoError("it is cut short")


def _stated_size(container: InputContainer, head: bytes) -> int:
    """The least size that the file's own headers promise. FFmpeg takes an early end for the real one.

    Stated durations would not do: whole files often state a wrong one.
    """
    match demuxer(container):
        case "mov":
            indexes = [stream.index_entries for stream in container.streams]
            return max((index[-1].pos + index[-1].size for index in indexes if len(index)), default=0)
        case "avi":
            size = int.from_bytes(head[4:8], "little")
            return 0 if size == 0xFFFFFFFF else size  # Written to a pipe, so never filled in.
        case "matroska":
            return _segment_end(head)
    return 0


def _segment_end(head: bytes) -> int:
    """Matroska's Segment id is followed by a size whose leading zeros give its own width. All ones mean unknown."""
    before, segment_id, rest = head.partition(b"\x18\x53\x80\x67")
    if len(rest) < 8:
        return 0
    width = 9 - rest[0].bit_length()
    unknown = (1 << 7 * width) - 1
    size = int.from_bytes(rest[:width]) & unknown
    return 0 if size == unknown else len(before + segment_id) + width + size


def _is_text(stream: av.stream.Stream) -> bool:
    return bool(stream.codec_context) and stream.codec_context.codec.text_sub


def _subtitle(packet: "av.Packet[Any]") -> str:
    """FFmpeg gives every kind of text subtitle as an ASS event, whose ninth field is the text."""
    parts = []
    with suppress(av.FFmpegError):  # One line in a wrong encoding does not spoil the video.
        parts = [part.ass.decode(errors="replace") for part in packet.decode() if isinstance(part, AssSubtitle)]
    texts = [part.split(",", 8)[-1][: limits.MAX_TEXT_LENGTH] for part in parts]
    events = [pysubs2.SSAEvent(text=text.replace(_ESCAPED_BRACE, "&#123;")) for text in texts]
    text = _STYLE_TAG.sub("", " ".join(event.plaintext for event in events if not event.is_drawing))
    return " ".join(html.unescape(text).split())[: limits.MAX_TEXT_LENGTH]


def _check_subtitles(facts: Facts, characters: int) -> None:
    if characters > _MAX_SUBTITLE_CHARACTERS or sum(map(len, facts.subtitles)) > limits.MAX_CUES_PER_VIDEO:
        raise BadVideoError(
            f"its subtitles have more than {limits.MAX_CUES_PER_VIDEO:,} cues "
            f"or {_MAX_SUBTITLE_CHARACTERS:,} characters"
        )


def _orientation(frame: av.VideoFrame) -> Orientation:
    """The display matrix takes the pixel (x, y) to (ax + cy, bx + dy). Other angles go to the nearest quarter turn."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return Orientation()
    a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
    return Orientation(True, c < 0, b < 0) if abs(b) > abs(a) else Orientation(False, a < 0, d < 0)
