"""Videos whose "words" are tones, and a transcriber that really hears them: the word 7 is a tone of 700 Hz."""

import threading
from fractions import Fraction
from itertools import groupby

import av
import numpy as np

from tests.support.videos import RED, plain

WORD_SECONDS = 0.4
_RATE = 32_000
_CODECS = {".mpg": ("mpeg2video", "mp2"), ".avi": ("mpeg4", "mp2"), ".mkv": ("mpeg4", "flac")}


def write_talk(path, seconds, words, *, sound_from=0, clock=0, noise=0, gap=(0, 0)):
    """`words` maps a time to the number said then. The track starts at `sound_from`, and lacks the stretch `gap`."""
    samples = np.random.default_rng(0).normal(0, noise, round(seconds * _RATE))
    for time, word in words.items():
        tone = 9000 * np.sin(np.arange(round(WORD_SECONDS * _RATE)) * 2 * np.pi * 100 * word / _RATE)
        samples[round(time * _RATE) :][: len(tone)] += tone
    path.parent.mkdir(parents=True, exist_ok=True)
    picture_codec, sound_codec = _CODECS.get(path.suffix, ("mpeg4", "aac"))
    rate = 25 if path.suffix == ".mpg" else 2
    with av.open(str(path), "w") as container:
        video = container.add_stream(picture_codec, rate=rate, width=64, height=32)
        audio = container.add_stream(sound_codec, rate=_RATE, layout="mono")
        packets = []
        for number in range(round(seconds * rate)):
            frame = av.VideoFrame.from_image(plain(RED))
            frame.pts, frame.time_base = number + clock * rate, Fraction(1, rate)
            packets += video.encode(frame)
        for at in range(round(sound_from * _RATE), len(samples), 1024):
            frame = av.AudioFrame.from_ndarray(samples[None, at : at + 1024].astype(np.int16), "s16", "mono")
            frame.sample_rate, frame.pts, frame.time_base = _RATE, at + clock * _RATE, Fraction(1, _RATE)
            packets += [each for each in audio.encode(frame) if not gap[0] <= at / _RATE < gap[1]]
        packets += [*video.encode(), *audio.encode()]
        container.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return path


def words_in(samples, rate=16_000):
    """Start, end and number of each tone that is heard whole."""
    windows = np.array(samples[: len(samples) // (rate // 50) * (rate // 50)], float).reshape(-1, rate // 50)
    pitches = [round(np.abs(np.fft.rfft(each)).argmax() / 2) if each.std() > 3000 else 0 for each in windows]
    found, at = [], 0
    for word, run in groupby(pitches):
        start, at = at, at + len(list(run))
        if word and (at - start) / 50 > 0.8 * WORD_SECONDS:
            found.append((start / 50, at / 50, word))
    return found


class Ears:
    """A script for ModelServer.transcribe. `heard` has the calls but for the preflight, and `fault` may answer one."""

    def __init__(self):
        self.heard = []
        self.fault = lambda recording: None
        self._lock = threading.Lock()

    def __call__(self, recording):
        recording.words = words_in(recording.samples, recording.rate)
        if not recording.words and len(recording.samples) == recording.rate:
            return {"text": ""}
        with self._lock:
            self.heard.append(recording)
        text = " ".join(f"w{word}" for _, _, word in recording.words)
        segments = [{"start": start, "end": end, "text": f" w{word}"} for start, end, word in recording.words]
        timed = {"segments": segments} if recording.fields["response_format"] == "verbose_json" else {}
        return self.fault(recording) or {"text": text, **timed}
