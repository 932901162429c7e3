"""Reading a video's sound, cutting it into parts, and reading and joining what a transcriber heard."""

import io
import wave
from array import array
from itertools import pairwise
from threading import Event

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hardbank.services.materials.video import sound
from hardbank.services.materials.video.probe import probe
from hardbank.shared.domain.speech import AUDIBLE, WINDOWS_A_SECOND, joined, parts_of
from hardbank.shared.models.transcription import Transcript, read_transcription
from hardbank.v1.materials_pb2 import Cue
from hardbank.v1.question_pb2 import Clip
from tests.support.speech import words_in, write_talk
from tests.support.videos import write_counter


def parts_in(path):
    facts = probe(path, Event())
    return facts, parts_of(sound.levels(path, facts, Event()), 30)


@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("late.mp4", {"sound_from": 3}),
        ("late.mkv", {"sound_from": 3}),
        ("gap.mkv", {"gap": (6, 8)}),
        ("clock.ts", {"clock": 100, "sound_from": 2}),
        ("plain.avi", {}),
        ("plain.mpg", {}),
    ],
)
def test_sound_keeps_the_times_of_the_video(tmp_path, name, how):
    path = write_talk(tmp_path / name, 12, {4: 5, 4.6: 6, 10: 7}, **how)
    facts, parts = parts_in(path)

    heard = {}
    for part in parts:
        with wave.open(io.BytesIO(sound.excerpt(part, path, facts, Event()))) as wav:
            heard |= {word: part.start + start for start, _, word in words_in(array("h", wav.readframes(10**6)))}

    assert len(parts) == 2
    assert heard == pytest.approx({5: 4, 6: 4.6, 7: 10}, abs=0.1)


def test_silence_and_hiss_are_not_sent(tmp_path):
    paths = [write_counter(tmp_path / "mute.mp4", 1), write_counter(tmp_path / "silent.mp4", 1, sound=1)]
    paths.append(write_talk(tmp_path / "hiss.mkv", 5, {}, noise=300))

    assert [parts_in(path)[1] for path in paths] == [[], [], []]
    assert [sound.is_audible(path, probe(path, Event()), Event()) for path in paths] == [False, False, True]
    assert len(parts_in(write_talk(tmp_path / "word.mkv", 5, {0: 5}, noise=300))[1]) == 1


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(3, 20), st.integers(0, 60)), max_size=60), st.integers(6, 30))
def test_every_word_lies_whole_in_a_part(words, longest):
    levels, spans = b"", []
    for length, pause in words:
        spans.append((len(levels) / WINDOWS_A_SECOND, (len(levels) + length) / WINDOWS_A_SECOND))
        levels += bytes(AUDIBLE + 20 + at % 2 * 20 for at in range(length)) + bytes(pause)

    parts = parts_of(levels, longest)

    assert all(any(part.start <= start and end <= part.end for part in parts) for start, end in spans)
    assert all(0 < round(part.end - part.start, 3) <= longest for part in parts)
    assert all(one.start < other.start for one, other in pairwise(parts))


@pytest.mark.parametrize(
    ("before", "after", "whole"),
    [
        ("She takes the red kettle.", "Red kettle, and fills it.", "She takes the red kettle. and fills it."),
        ("She takes the red cat", "ache the red kettle away", "She takes the red kettle away"),
        ("He goes to the door", "at the window", "He goes to the door at the window"),
        ("她拿起红色的水", "红色的水壶走了", "她拿起红色的水 壶走了"),
        ("Go home now", "home now.", "Go home now"),
    ],
)
def test_words_in_an_overlap_are_kept_once(before, after, whole):
    heard = [[Cue(start=5, end=10, text=before)], [Cue(start=8, end=12, text=after)]]

    def text(start):
        return " ".join(cue.text for cue in joined([Clip(end=10), Clip(start=start, end=20)], heard))

    assert (text(8), text(10)) == (whole, f"{before} {after}")


def test_a_line_beyond_the_cut_is_left_to_the_part_that_heard_its_surroundings():
    before = [Cue(start=4, end=9.2, text="It leaves at seven."), Cue(start=9.2, end=10, text="Name oaths")]
    after = [Cue(start=8, end=9, text="heaven."), Cue(start=9, end=13, text="They both sit down.")]
    parts = [Clip(end=10), Clip(start=8, end=20)]

    assert joined(parts, [before, after]) == [before[0], after[1]]
    assert joined(parts, [before, []]) == before


def segment(start, end, text, **more):
    return {"start": start, "end": end, "text": text, **more}


@pytest.mark.parametrize(
    ("reply", "lines"),
    [
        (
            {"text": "Hi. Go.", "segments": [segment(1, 2, " Hi."), segment(8, 30, "Go.")]},
            [(1, 2, "Hi."), (8, 9, "Go.")],
        ),
        ({"segments": [segment("1.5", "2", "Hi.", no_speech_prob=None)]}, [(1.5, 2, "Hi.")]),
        ({"text": "Hi."}, [(0, 9, "Hi.")]),
        ({"text": "Hi.", "segments": []}, [(0, 9, "Hi.")]),
        ({"text": "Hi. Go on.", "segments": [segment(1, 2, "Hi.")]}, [(0, 9, "Hi. Go on.")]),
        ({"text": "Hi.", "segments": [segment(1000, 2000, "Hi.")]}, [(0, 9, "Hi.")]),
        ({"text": "Hi.", "segments": [segment(0, None, "Hi.")]}, [(0, 9, "Hi.")]),
        ({"text": "Hi.", "segments": [segment(0, 2, "Hi.", no_speech_prob=0.9, avg_logprob=-0.2)]}, [(0, 2, "Hi.")]),
        ({"text": "Thanks.", "segments": [segment(0, 2, "Thanks.", no_speech_prob=0.9, avg_logprob=-1.4)]}, []),
        ({"text": "Thanks.", "segments": [segment(12, 14, "Thanks.")]}, []),
        ({"text": " [BLANK_AUDIO]\n"}, []),
        ({"text": " ..."}, []),
    ],
)
def test_servers_replies_are_read(reply, lines):
    assert Transcript.model_validate_json(read_transcription(reply, 9).text).lines == lines


@pytest.mark.parametrize("reply", [None, {}, {"text": None}, {"text": "", "error": "no memory"}, ["Hi."]])
def test_a_reply_without_a_transcription_is_not_taken_for_silence(reply):
    assert read_transcription(reply, 9) is None
