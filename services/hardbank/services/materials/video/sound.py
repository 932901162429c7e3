"""Reads a video's sound as 16 kHz mono, on the same clock as its frames."""

import io
import wave
from collections.abc import Iterator
from pathlib import Path
from threading import Event

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from numpy.typing import NDArray

from hardbank.services.materials.video.decoder import microseconds, open_container, packets
from hardbank.services.materials.video.facts import MICROSECONDS, BadVideoError, Facts
from hardbank.shared.domain.speech import AUDIBLE, WINDOWS_A_SECOND
from hardbank.v1.question_pb2 import Clip

RATE = 16_000
_WINDOW = RATE // WINDOWS_A_SECOND
_DRIFT = RATE // 20  # A frame further than this from where the last one ended follows a gap.
_LEAD_SECONDS = 2  # Decoding starts this early, since a decoder needs some frames to settle.
_MOST_BAD_PACKETS = 25  # About half a second. Recordings often begin or end within a packet.

Samples = NDArray[np.int16]


def is_audible(path: Path, facts: Facts, stop: Event) -> bool:
    """Reads only as far as the first sound."""
    with open_container(path) as container:
        return any(
            _decibels(np.square(samples, dtype=float).mean()) >= AUDIBLE for _, samples in read(container, facts, stop)
        )


def levels(path: Path, facts: Facts, stop: Event) -> bytes:
    """The level of each window of the whole video."""
    energy = np.zeros(-(-round(facts.seconds * RATE) // _WINDOW))
    with open_container(path) as container:
        for at, samples in read(container, facts, stop):
            at, samples = _within(at, samples, len(energy) * _WINDOW)
            sums = np.bincount((at % _WINDOW + np.arange(len(samples))) // _WINDOW, np.square(samples, dtype=float))
            energy[at // _WINDOW : at // _WINDOW + len(sums)] += sums
    return _decibels(energy / _WINDOW).astype(np.uint8).tobytes()


def excerpt(part: Clip, path: Path, facts: Facts, stop: Event) -> bytes:
    """A WAV file of the part. It lasts at least a second, since some servers refuse less."""
    sound = samples_of(part, path, facts, stop)
    return as_wav(np.pad(sound, (0, max(RATE - len(sound), 0))))


def samples_of(part: Clip, path: Path, facts: Facts, stop: Event) -> Samples:
    """The sound of the part, with silence in any gaps."""
    first, size = round(part.start * RATE), round((part.end - part.start) * RATE)
    sound = np.zeros(max(size, 1), np.int16)
    for at, samples in _read_from(path, facts, part.start, stop):
        if at >= first + size:
            break
        at, samples = _within(at - first, samples, size)
        sound[at : at + len(samples)] = samples
    return sound


def tone() -> bytes:
    """A WAV file of one second, to try a transcriber with."""
    return as_wav((3000 * np.sin(np.arange(RATE) * 2 * np.pi * 440 / RATE)).astype(np.int16))


def as_wav(samples: Samples) -> bytes:
    file = io.BytesIO()
    with wave.open(file, "wb") as wav:
        wav.setparams((1, 2, RATE, 0, "NONE", ""))
        wav.writeframes(samples.tobytes())
    return file.getvalue()


def _read_from(path: Path, facts: Facts, seconds: float, stop: Event) -> Iterator[tuple[int, Samples]]:
    """A seek can land late, or fail in a file with no index. Then the file is read from its start."""
    if seconds > _LEAD_SECONDS:
        with open_container(path) as container:
            try:
                container.seek(round((seconds - _LEAD_SECONDS) * MICROSECONDS) + facts.origin)
                first = next(rest := read(container, facts, stop), None)
            except av.FFmpegError:
                first = None
            if first and first[0] <= seconds * RATE:
                yield first
                yield from rest
                return
    with open_container(path) as container:
        yield from read(container, facts, stop)


def read(container: InputContainer, facts: Facts, stop: Event) -> Iterator[tuple[int, Samples]]:
    """Runs of samples, each with the number of its first one, counted from the start of the video."""
    resampler, form, at = None, None, 0
    for frame in _frames(container, stop):
        stated = at
        if frame.pts is not None:
            stated = (microseconds(frame.pts, frame.time_base) - facts.origin) * RATE // MICROSECONDS
        its_form = (frame.format.name, frame.layout.name, frame.sample_rate)
        if resampler is None or its_form != form or abs(stated - at) > _DRIFT:
            resampler, form, at = av.AudioResampler("s16", "mono", RATE), its_form, stated
        for resampled in resampler.resample(frame):
            yield at, np.asarray(resampled.to_ndarray()[0], np.int16)
            at += resampled.samples


def _frames(container: InputContainer, stop: Event) -> Iterator[av.AudioFrame]:
    """Those of the default sound track, or else of the first."""
    if not container.streams.audio:
        return
    stream = min(container.streams.audio, key=lambda each: not each.disposition & Disposition.default)
    if not stream.codec_context:
        raise BadVideoError("there is no decoder for its sound")
    good = bad = 0
    for packet in packets(container, [stream], stop):
        try:
            frames = stream.decode(packet)
        except av.FFmpegError:
            if (bad := bad + 1) > _MOST_BAD_PACKETS:
                break
        else:
            good += 1
            yield from frames
    if bad > min(_MOST_BAD_PACKETS, good):
        raise BadVideoError("its sound is damaged")


def _within(at: int, samples: Samples, size: int) -> tuple[int, Samples]:
    return max(at, 0), samples[max(-at, 0) : max(size - at, 0)]


def _decibels(power: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray(10 * np.log10(np.maximum(power, 1)))
