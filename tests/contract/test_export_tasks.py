"""What the tasks of an exported dataset show. tests/interop runs them in the harnesses themselves."""

import runpy
from pathlib import Path

import av
import pytest

from hardbank.clients.formats.banks.reader import read_bank
from hardbank.clients.sdk import Client
from hardbank.shared.errors import InvalidInputError
from tests.support.bank_files import save
from tests.support.videos import BLUE, RED, colour_in, number_in, numbered, plain, write_counter, write_video

ASKED = {"question": "Which number is shown?", "options": ["one", "two"], "answer": "A"}


@pytest.fixture
def warnings():
    return []


@pytest.fixture
def export(tmp_path, warnings, monkeypatch, server):
    """Gives the names of the dataset's hardbank_media.py."""

    def export(records, **options):
        bank = save(tmp_path / "bank.json", [{"question_id": f"q{at}", **ASKED, **it} for at, it in enumerate(records)])
        with Client(server=server, home=tmp_path / "home", on_warning=warnings.append) as client:
            client.export(bank, tmp_path / "out", force=True, **options)
        return runpy.run_path(str(tmp_path / "out" / "hardbank_media.py"))

    monkeypatch.setenv("HARDBANK_FRAMES", "4")
    return export


def parts(media, name="q0", takes_video=False):
    return media["parts"](media["questions"]()[name], takes_video)


def numbers(media, name="q0"):
    return [number_in(Path(value).read_bytes()) for kind, value in parts(media, name) if kind == "image"]


@pytest.mark.parametrize(("name", "start"), [("v.mp4", 0), ("v.mkv", 0), ("v.ts", 7), ("v.webm", 0)])
def test_a_clip_shows_its_own_frames_and_no_others(tmp_path, export, name, start):
    write_counter(tmp_path / "videos" / name, 5, start=start)
    clips = [
        {"start": 2, "end": 3.6},
        {"start": 0, "end": 0.4},
        {"start": 1.55, "end": 1.55},
        {"start": 4.6, "end": 99},
    ]
    media = export([{"video_id": "v", "clip": clip} for clip in clips], materials=tmp_path / "videos")
    assert numbers(media) == pytest.approx([22, 26, 30, 34], abs=1)
    assert [numbers(media, name) for name in ("q1", "q2", "q3")] == [[0, 1, 2, 3], [15] * 4, [46, 47, 48, 49]]


def test_the_file_of_a_clip_is_upright_and_has_its_sound(tmp_path, export):
    write_counter(tmp_path / "videos" / "v.mp4", 4, rotation=90, sound=4)
    media = export([{"video_id": "v", "clip": {"start": 1, "end": 3}}], materials=tmp_path / "videos")
    [(kind, path)] = parts(media, takes_video=True)
    with av.open(path) as clip:
        audio, video = clip.streams.audio[0], clip.streams.video[0]
        assert (kind, video.width, video.height) == ("video", 32, 128)
        assert [float(each.duration * each.time_base) for each in (audio, video)] == pytest.approx([2, 2], abs=0.2)


def test_frames_timed_text_and_images_come_in_order_and_the_folder_is_still_a_bank(tmp_path, export, warnings):
    (tmp_path / "videos" / "a" / "v").mkdir(parents=True)
    for at in range(8):
        numbered(at).save(tmp_path / "videos" / "a" / "v" / f"{at}.png")
    save(tmp_path / "videos" / "a" / "v.json", [{"start": at, "end": at + 1, "text": f"line {at}"} for at in range(8)])
    numbered(900).save(tmp_path / "sign.png")
    record = {"video_id": "a/v", "clip": {"start": 2, "end": 6}, "images": ["sign.png"], "passage": "It rains."}
    media = export([record], materials=tmp_path / "videos", frame_rate=1)
    assert numbers(media) == [2, 3, 4, 5, 900]
    text, label = (value for kind, value in parts(media) if kind == "text")
    assert (text.split("\n")[1:-2], label) == ([f"[{at - 2}.0 s] line {at}" for at in range(2, 6)], "<image 1>")
    assert media["prompt"](media["questions"]()["q0"]).startswith("It rains.\n\nWhich number")
    assert [each.split(",")[0] for each in warnings] == ["The tasks for lm-eval show only text"]
    [again] = read_bank(tmp_path / "out", warn=warnings.append)
    assert (again.video_id, again.passage, len(again.images), len(warnings)) == ("a/v", "It rains.", 1, 1)


def test_a_missing_video_is_said_and_stops_the_tasks_until_it_is_found(tmp_path, export, warnings, monkeypatch):
    records = [{"video_id": "v"}, {}]
    media = export(records)
    assert "lacks the video of 1 question, such as q0" in warnings[0]
    assert "lacks the video of 1 question" in (tmp_path / "out" / "README.md").read_text()
    write_counter(tmp_path / "elsewhere" / "v_reverse.mp4", 1)
    monkeypatch.setenv("HARDBANK_VIDEOS", str(tmp_path / "elsewhere"))
    with pytest.raises(SystemExit, match=r'1 of 2 questions .* "v" is missing'):
        media["questions"]()
    monkeypatch.setenv("HARDBANK_MISSING", "skip")
    assert list(export(records)["questions"]()) == ["q1"]
    write_counter(tmp_path / "elsewhere" / "v.mp4", 4)
    assert numbers(export(records)) == [5, 15, 25, 35]


def test_timed_text_is_what_a_campaign_has(tmp_path, export, warnings):
    write_counter(tmp_path / "videos" / "embedded.mkv", 2, subtitles=[[(0, 1, "a lid lifts")]])
    write_counter(tmp_path / "videos" / "excerpt.mp4", 2)
    lines = [{"start": at, "end": at + 1, "text": f"line {at}"} for at in (5, 11, 30)]
    save(tmp_path / "videos" / "excerpt.json", lines)
    records = [{"video_id": "embedded"}, {"video_id": "excerpt", "subtitle_offset": 10}]
    media = export(records, materials=tmp_path / "videos")
    shown = [media["timed_text"](row).split("\n")[1:-2] for row in media["questions"]().values()]
    assert shown == [["[0.0 s] a lid lifts"], ["[1.0 s] line 11"]]


def test_timed_text_alone_is_whole_for_a_harness_that_shows_only_text(tmp_path, export, warnings):
    save(tmp_path / "videos" / "v.json", {"0": "a lid lifts"})
    media = export([{"video_id": "v"}], materials=tmp_path / "videos")
    assert not media["has_pictures"](media["questions"]()["q0"])
    assert not warnings


def test_a_damaged_video_stops_the_tasks_wherever_they_are_told_to_look(tmp_path, export, warnings, monkeypatch):
    video = write_counter(tmp_path / "videos" / "v.mp4", 20, muxer={"movflags": "faststart"})
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    monkeypatch.setenv("HARDBANK_VIDEOS", str(tmp_path / "videos"))
    media = export([{"video_id": "v"}], materials=tmp_path / "videos")
    assert "cut short" in warnings[0]
    with pytest.raises(SystemExit, match="cut short"):
        media["questions"]()


def test_subtitles_that_the_bank_names_are_needed(tmp_path, export, monkeypatch):
    write_counter(tmp_path / "videos" / "v.mp4", 1)
    monkeypatch.setenv("HARDBANK_VIDEOS", str(tmp_path / "videos"))
    records = [{"video_id": "v", "subtitle_path": "talk.srt"}]
    with pytest.raises(SystemExit, match="the timed text that it names"):
        export(records)["questions"]()
    with pytest.raises(SystemExit, match="--ask-anyway"):
        export(records, materials=tmp_path / "videos")["questions"]()
    assert len(numbers(export(records, materials=tmp_path / "videos", ask_anyway=True))) == 4


def test_a_mirrored_video_is_shown_as_a_player_shows_it(tmp_path, export):
    picture = plain(RED)
    picture.paste(BLUE, (0, 0, picture.width // 2, picture.height // 2))
    write_video(tmp_path / "videos" / "v.mp4", [(0, picture), (0.1, picture)], mirrored=True)
    frame = Path(parts(export([{"video_id": "v"}], materials=tmp_path / "videos"))[0][1]).read_bytes()
    assert [colour_in(frame, x=x, y=y) for y in (0.2, 0.8) for x in (0.2, 0.8)] == [RED, BLUE, RED, RED]


def test_what_no_task_can_show_is_said(tmp_path, export, warnings):
    media = export([{"audio": "bark.wav"}, {"images": ["gone.png"]}])
    assert any("No task can show the audio" in each for each in warnings)
    with pytest.raises(SystemExit, match=r'2 of 2 questions .* "q0": the audio'):
        media["questions"]()


@pytest.mark.parametrize(("options", "cause"), [({}, "with --materials"), ({"format": "csv"}, "only a dataset")])
def test_with_videos_needs_a_dataset_of_a_stored_bank(export, options, cause):
    with pytest.raises(InvalidInputError, match=cause):
        export([{"video_id": "v"}], with_videos=True, **options)


@pytest.mark.parametrize(
    ("reply", "letter"),
    [
        ("B", "B"),
        ("A cup? No. Answer: B.", "B"),
        ("A cup is there.", ""),
        ("Answer: C", ""),
        ("<seed:think>The answer is A? No.</seed:think> B", "B"),
        ("[THINK]The answer is A, or", ""),
    ],
)
def test_the_tasks_never_guess_a_pick(export, reply, letter):
    assert export([{}])["pick"](reply, {"choices": ASKED["options"]}) == letter
