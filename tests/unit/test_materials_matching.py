"""Which video and which timed text a question gets. The names are model-written."""

import json
import re
import shlex
import zipfile
from random import Random

import pytest

from hardbank.clients.formats.banks.memory import validate_records
from hardbank.clients.formats.materials.columns import read_against
from hardbank.clients.formats.materials.patterns import Pattern
from hardbank.clients.formats.materials.reader import Video, read_materials
from hardbank.clients.formats.materials.settings import DEFAULTS, MaterialSettings
from hardbank.shared.config.bank_mapping import BankMapping
from hardbank.shared.domain.material_ids import listed_id
from hardbank.shared.errors import InvalidInputError
from hardbank.v1.question_pb2 import Clip, Question
from tests.support import banks, layouts


def packed(path, files):
    """`files` are names, or a map from them to their content. Timed text says its own name."""
    if not isinstance(files, dict):
        files = {name: json.dumps({"0": name}) for name in files}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


def question(text, **fields):
    video_id, _, task_type = text.partition("@")
    return Question(video_id=video_id, task_type=task_type, **fields)


def given(path, questions, warn=lambda _: None, settings=DEFAULTS, whole=()):
    """The Video of each question."""
    try:
        found = {each.video_id: each for each in read_materials(path, questions, warn, None, settings, lambda: whole)}
    except InvalidInputError as error:
        if error.reason != "NO_MATERIALS":
            raise
        return [Video("", problem=str(error))] * len(questions)
    return [found.get(listed_id(each, found), Video("")) for each in questions]


@pytest.fixture
def read(tmp_path):
    """Takes ids, each with its task type after an @, and files. Both may be one text, parted by spaces."""

    def run(ids, files, *patterns, name="m", **settings):
        path = packed(tmp_path / f"{name}.zip", files.split() if isinstance(files, str) else files)
        questions = list(map(question, ids.split())) if isinstance(ids, str) else ids
        return given(path, questions, run.warnings.append, MaterialSettings(tuple(map(Pattern, patterns)), **settings))

    run.warnings = []
    return run


@pytest.mark.parametrize(
    ("ids", "files", "chosen"),
    [
        ("7 8", "7_reverse.mp4 8.mp4", "- 8.mp4"),
        ("7", "7_reverse.mp4", "-"),
        ("v1", "v10.mp4 v1.mp4 v1_preview.mp4", "v1.mp4"),
        ("a b.mp4", "a.gif a.MKV x/b.mkv x/b.mp4", "a.MKV x/b.mp4"),
        ("a.avi b.avi b.mp4", "a.mp4 b.mp4", "a.mp4 - b.mp4"),
        ("a b c", "a_720p.mp4 x/b_720p.mkv z_720p.mp4", "a_720p.mp4 x/b_720p.mkv -"),
        ("a", "a_720p.mp4", "a_720p.mp4"),
        ("a a_x", "a_x_hd.mp4 b_x_hd.mp4", "- a_x_hd.mp4"),
        ("7 9_reverse", "7_reverse.mp4 8_reverse.mp4", "- -"),
        ("left/w", "right/w.mp4", "-"),
        ("left/w right/w", "top/left/w.mp4 top/right/w.mp4", "top/left/w.mp4 top/right/w.mp4"),
        ("left/w right/w", "w.mp4", "- -"),
        ("left/w left/x", "w.mp4 left/x.mp4", "- left/x.mp4"),
        ("./data/clips/w.mp4 C:\\clips\\x.mp4", "clips/w.mp4 clips/x.mp4", "clips/w.mp4 clips/x.mp4"),
        ("w right/w", "right/w.mp4", "- right/w.mp4"),
        ("w", "w.mp4 old/w.mp4", "w.mp4"),
        ("s@Sim s@real_life s@other", "sim/s.mp4 Real-Life/s.mp4", "sim/s.mp4 Real-Life/s.mp4 -"),
        ("s@sim t@real", "real/s.mp4 real/t.mp4", "- real/t.mp4"),
        ("s@sim s@real", "videos/s.mp4", "videos/s.mp4 videos/s.mp4"),
        ("a b c", "a/video.mp4 b/depth.mp4 c.mp4", "a/video.mp4 - c.mp4"),
        ("a b", "a/rgb.mp4 b/rgb.mp4", "a/rgb.mp4 b/rgb.mp4"),
        ("a b.mp4 c d", "a/1.jpg b/frames/1.png c/cover.jpg f/d/1.jpg v/d.mp4", "a b/frames - v/d.mp4"),
        ("cafe\u0301", "caf\u00e9.mp4", "caf\u00e9.mp4"),
    ],
)
def test_a_video_belongs_only_to_the_id_that_names_it(read, ids, files, chosen):
    assert [video.file or "-" for video in read(ids, files)] == chosen.split()


@pytest.mark.parametrize(
    ("video_id", "file", "pattern"),
    [
        ("7", "7_reverse.mp4", "{id}_reverse"),
        ("QX.mp4", "clips/QX_12.5_30.0.mp4", "{id}_*"),
        ("-Qx", "v_-Qx.mkv", "v_{id}"),
        ("left/w.mp4", "right/w.mp4", "right/{name}"),
        ("s9", "s9/rgb.mp4", "{id}/rgb"),
        ("1", "001.mp4", "{id}"),
        ("Walk", "walk.mp4", "{id}"),
        ("s@sim", "real/s.mp4", "real/{id}"),
    ],
)
@pytest.mark.parametrize("others", ["", "ok.mp4"])
def test_a_near_miss_is_named_with_the_pattern_that_accepts_it(read, video_id, file, pattern, others):
    ids, files = f"{video_id} ok@real", f"{file} {others}"
    missed = read(ids, files)[0]
    assert (missed.file, file in missed.problem) == ("", True)
    assert f"--video-pattern {shlex.quote(pattern)}" in missed.problem
    assert read(ids, files, pattern)[0].file == file


@pytest.mark.parametrize(
    ("ids", "files", "pattern", "chosen"),
    [
        ("7 7_reverse", "7_reverse.mp4", "{id}_*", "- 7_reverse.mp4"),
        ("a a_1", "a_1_x.mp4 z.mp4", "{id}_*", "- a_1_x.mp4"),
        ("v1 z", "v10.mp4 z.mp4", "{id}*", "- z.mp4"),
        ("a", "a.mp4 a_x.mp4", "{id}_*", "a.mp4"),
        ("a z", "a_1.mp4 a_2.mp4 z.mp4", "{id}_*", "- z.mp4"),
        ("s", "sim/s.mp4 real/s.mp4", "real/{id}", "real/s.mp4"),
        ("x/a y/a", "v/a.mp4", "{name}", "- -"),
        ("x/a y/a z", "y/a_1.mp4 z.mp4", "{name}_*", "- y/a_1.mp4 z.mp4"),
    ],
)
def test_a_pattern_takes_nothing_that_is_another_ids_or_unclear(read, ids, files, pattern, chosen):
    assert [video.file or "-" for video in read(ids, files, pattern)] == chosen.split()


@pytest.mark.parametrize("pattern", ["_720p", "{id}{id}", "{video}", "{id}_{x}", "*_*_{id}_*_*"])
def test_a_bad_pattern_is_refused(pattern):
    with pytest.raises(InvalidInputError, match="--video-pattern takes one"):
        Pattern(pattern)


def test_two_videos_of_one_name_are_both_named_unless_they_are_copies(read):
    [unclear] = read("s", "sim/s.mp4 real/s.mp4")
    assert (unclear.file, "real/s.mp4, sim/s.mp4" in unclear.problem) == ("", True)
    assert read("s", {"x/s.mp4": "same", "y/s.mp4": "same"})[0].file == "x/s.mp4"


def test_the_folder_that_is_given_counts_as_a_folder_of_the_id(read):
    assert [video.file for video in read("left/w right/w right/x left/y", "w.mp4 y.mp4", name="right")] == [
        "",
        "w.mp4",
        "",
        "",
    ]


@pytest.mark.parametrize(
    ("ids", "files", "texts"),
    [
        ("7", "7.mp4 7.en.json 7_cap.json 7_reverse.mp4 7_reverse.json 7_reverse.en.json", "7.en.json,7_cap.json"),
        ("7 8_reverse 8", "7.json 7_reverse.json 8.json", "7.json - 8.json"),
        ("walk", "walk.mp4 walk_3.json walk.5.json walk_part2.en.json", "-"),
        ("a b c", "a.mp4 b/b.mp4 c.mp4 subs/a/en.json b/captions.json c/walk.json", "subs/a/en.json b/captions.json -"),
        ("x/a y/a", "x/a.mp4 y/a.mp4 a/en.json subs/y/a/en.json", "- subs/y/a/en.json"),
        ("a b", "a_720p.mp4 b_720p.mp4 a_720p.json b.json", "a_720p.json b.json"),
        ("left/w", "left/w.mp4 right/w.json", "-"),
        ("clips/a.mp4", "clips/a.mp4 subs/a.json", "subs/a.json"),
        ("x/a y/a", "x/a.mp4 y/a.mp4 a.json subs/y/a.json", "- subs/y/a.json"),
        ("s@sim s@real", "sim/s.mp4 real/s.mp4 real/s.json", "- real/s.json"),
        ("s@sim s@real", "sim/s.json real/s.json", "sim/s.json real/s.json"),
        ("s", "sim/s.mp4 real/t.mp4 real/s.json", "-"),
        ("s z", "one/s.json two/s.json z.json", "- z.json"),
        ("s", "data/s.mp4 subtitle/en/s.json subtitle/zh-CN/s.json", "subtitle/en/s.json,subtitle/zh-CN/s.json"),
        ("a b", "a/video.mp4 a/video.json b/video.mp4 b/en.json a/b.json", "a/video.json b/en.json"),
        ("a", "frames/a/1.jpg videos/a.mp4 a.json", "a.json"),
    ],
)
def test_one_video_never_gets_anothers_timed_text(read, ids, files, texts):
    assert [",".join(cue.text for cue in video.cues) or "-" for video in read(ids, files)] == texts.split()


@pytest.mark.parametrize("name", ["Talk.json", "talk-en.json", "talk (English).json", "v_talk.json", "talk/x1.json"])
def test_timed_text_with_nearly_a_videos_name_is_not_dropped_silently(read, name):
    assert not read("talk", ["talk.mp4", "other.json", name])[0].cues
    assert [each.rpartition(": ")[2] for each in read.warnings] == [name]


@pytest.mark.parametrize(("name", "content"), [("a.srt", ""), ("a.vtt", "WEBVTT\n"), ("a.json", "[]")])
def test_empty_timed_text_beside_a_video_gets_a_warning(read, name, content):
    assert read("a", {"a.mp4": "", name: content})[0].file == "a.mp4"
    assert [each.endswith(f"hold no text: {name}") for each in read.warnings] == [True]


def test_timed_text_does_not_stand_in_for_a_missing_video(read):
    gone = read("here gone", "here.mp4 gone.json")[1]
    assert (list(gone.cues), "--allow-text-only" in gone.problem) == ([], True)
    assert read("here gone", "here.mp4 gone.json", allow_text_only=True)[1].cues[0].text == "gone.json"


@pytest.mark.parametrize(
    ("ids", "files"), [("v v_b", "v.json v_b.json"), ("w x/w", "x/w.mp4"), ("7 9_r", "7_r.mp4 8_r.mp4")]
)
def test_a_trial_gets_what_the_whole_bank_would(tmp_path, ids, files):
    path, whole = packed(tmp_path / "m.zip", files.split()), list(map(question, ids.split()))
    [alone], [trial], (first, _) = given(path, whole[:1]), given(path, whole[:1], whole=whole), given(path, whole)
    assert (trial.file, trial.cues) == (first.file, first.cues) != (alone.file, alone.cues)


def test_subtitles_that_the_bank_names_move_back_by_its_offset(read):
    def asking(video_id, offset):
        carried = {"subtitle_path": "991_en.json", "starting_timestamp_for_subtitles": offset}
        return question(video_id, extra_json=json.dumps(carried))

    lines = [{"start": start, "end": start + 2, "line": f"at {start}"} for start in (2, 98, 99, 105)]
    files = {"k.mp4": "", "subs/991_en.json": json.dumps(lines), "k_cap.json": '{"1": "own"}', "991.mp4": ""}
    video, other = read([asking("k", 100), question("991")], files)
    assert [(cue.start, cue.end, cue.text) for cue in video.cues] == [(0, 1, "at 99"), (5, 7, "at 105"), (1, 2, "own")]
    assert (video.is_excerpt, list(other.cues)) == (True, [])
    assert "different offsets" in read([asking("k", 100), asking("k", 5)], files)[0].problem
    assert "must be a number of seconds" in read([asking("k", "soon")], files)[0].problem


def test_subtitles_that_the_bank_names_are_needed_and_are_one_videos(read):
    asked = [question(video_id, extra_json='{"subtitle_file": "subs.json"}') for video_id in "ab"]
    files = "a/video.mp4 a/subs.json b/video.mp4"
    has, lacks = read(asked, files)
    assert ([cue.text for cue in has.cues], lacks.file, "--ask-anyway" in lacks.problem) == (["a/subs.json"], "", True)
    anyway = read(asked, files, ask_anyway=True)[1]
    assert (anyway.file, list(anyway.cues)) == ("b/video.mp4", [])


@pytest.mark.parametrize("name", ["a.ass", "a.txt", "a_en.srt"])
def test_named_subtitles_that_cannot_be_read_are_missing(read, name):
    asked = [question("a", extra_json=json.dumps({"subtitle_path": name}))]
    files = {"a.mp4": "", name: "<html>Not found</html>"}
    assert re.search(f"names {name} .*--ask-anyway", read(asked, files)[0].problem)
    assert read(asked, files, ask_anyway=True)[0].file == "a.mp4"


@pytest.mark.parametrize(
    ("carried", "warning"),
    [({"subtitle_files": ["a.json", "b.srt"]}, "missing or unclear: b.srt"), ({"subtitle_offset": 9}, "them: a.json")],
)
def test_text_that_the_bank_expects_and_that_is_not_shown_gets_a_warning(read, carried, warning):
    assert read([question("a", extra_json=json.dumps(carried))], "a.mp4 a.json")[0].file == "a.mp4"
    assert [each.endswith(warning) for each in read.warnings] == [True]


def test_frames_are_in_the_order_of_their_numbers_and_their_rate_is_stated(read):
    names = ["f/img_9.jpg", "f/img_10.png", "f/img_11.jpg", "f/img_20.jpg"]
    assert read("f", [*sorted(names), "f/cover_1.jpg"])[0].frames == names
    assert [bool(re.search("1 frame a second.*--frame-rate|gaps", each)) for each in read.warnings] == [True, True]
    assert "more than one series" in read("f", "f/rgb1.png f/rgb2.png f/depth1.png f/depth2.png")[0].problem
    assert "more than one series" in read("f", "f/1.png f/1.jpg")[0].problem


def test_times_are_never_laid_over_frames_at_a_guessed_rate(read):
    clipped = [question("f", clip=Clip(start=1, end=2))]
    assert "--frame-rate" in read(clipped, "f/1.jpg")[0].problem
    assert "--frame-rate" in read("f", "f/1.jpg f.json")[0].problem
    assert read(clipped, "f/1.jpg f.json", frame_rate=3)[0].frames == ["f/1.jpg"]


class TestVideoColumn:
    @pytest.fixture
    def fields(self, tmp_path):
        def run(files, *, again=True, **columns):
            rows = [row | {name: cells[at] for name, cells in columns.items()} for at, row in enumerate(banks.plain(3))]
            reading, path = validate_records(rows, BankMapping(), None), packed(tmp_path / "m.zip", files.split())
            _, mapping = read_against(path, DEFAULTS, lambda _: reading, BankMapping(), can_read_again=again)
            return mapping.fields or None

        return run

    def test_a_column_whose_values_name_the_files_is_the_video(self, fields):
        assert fields("a.mp4 b.mp4 z.mp4", scene=["a", "b", "c"], room=["z", "y", "x"]) == {"video_id": "scene"}
        assert fields("a.srt b.srt", scene=["a", "b", "b"]) == {"video_id": "scene"}
        assert fields("a.mp4", video_id=["001", "002", "003"], yt=["a", "b", "c"]) == {"video_id": "yt"}
        assert fields("q0.mp4 q1.mp4") == {"video_id": "question_id", "question_id": "question_id"}

    def test_chance_agreement_is_not_enough(self, fields):
        assert fields("a.mp4 b.mp4", video_id=["a", "x", "y"], other=["a", "b", "b"]) is None
        assert fields(" ".join(f"{number}.mp4" for number in range(20)), objects=[2, 3, 5]) is None
        assert fields("2.mp4 3.mp4 5.mp4", video_id=["x", "y", "z"], objects=[2, 3, 5]) is None

    def test_what_cannot_be_settled_is_refused_with_the_flag(self, fields):
        with pytest.raises(InvalidInputError, match=r'both "one" and "two".*--field video_id=one'):
            fields("a.mp4 b.mp4", one=["a", "b", "a"], two=["b", "a", "a"])
        with pytest.raises(InvalidInputError, match="--field video_id=scene"):
            fields("a.mp4", again=False, scene=["a", "a", "a"])


@pytest.mark.slow
def test_whatever_the_names_a_question_gets_only_its_own_files(tmp_path):
    found = findable = lines = 0
    for seed in range(200):
        made = layouts.layout(random := Random(seed))
        files = {name: layouts.subtitles(number) for name, number in made.files.items()}
        path = packed(tmp_path / "m.zip", files)
        whole = [Question(video_id=video_id, task_type=task_type) for video_id, task_type, _ in made.asked]
        trial = whole[: random.choice([len(whole), random.randint(1, len(whole))])]
        settings = MaterialSettings(frame_rate=1, allow_text_only=random.random() < 0.3)
        for video, (video_id, _, own) in zip(
            given(path, trial, settings=settings, whole=whole), made.asked, strict=False
        ):
            owners = {made.files[name] for name in video.frames or filter(None, [video.file])}
            owners |= {int(re.search("[0-9]+", cue.text)[0]) for cue in video.cues}
            assert owners <= {own}, (seed, video_id, video, made)
            found, findable, lines = found + bool(video.file), findable + (own in made.present), lines + len(video.cues)
    # Refusing everything would also show nothing wrong.
    assert (found > 0.98 * findable, lines > findable / 2) == (True, True), (found, findable, lines)
