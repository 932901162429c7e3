"""What a solver is shown of the materials, from the user's files through the real services."""

import io
import json
import re
import shutil
import sqlite3
import zipfile
from contextlib import closing
from random import Random

import av
import pytest
from PIL import Image

from hardbank.clients.sdk import Client, _file_hashes
from hardbank.clients.sdk import _materials as sdk_materials
from hardbank.services.materials.video import joins
from tests.support import banks, layouts
from tests.support.materials import Materials
from tests.support.scripts import act
from tests.support.videos import (
    BLUE,
    GREEN,
    RED,
    WHITE,
    colour_in,
    number_in,
    numbered,
    plain,
    write_counter,
    write_video,
)


def still(path, number):
    """A video, or one frame of one, that shows a number."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix in (".jpg", ".png", ".webp"):
        numbered(number).save(path)
    else:
        write_video(path, [(0, numbered(number))], rate=1)


def shown(modelled):
    """By each question's number, the numbers in the frames and the lines that the model got."""
    return {
        int(re.search(r"box ([0-9]+)", request.text)[1]): (
            set(map(number_in, request.jpegs)),
            set(map(int, re.findall(r"words of video ([0-9]+)", request.text))),
        )
        for request in modelled.model.requests
    }


def about(*videos):
    return [record | fields for record, fields in zip(banks.plain(len(videos)), videos, strict=True)]


@pytest.mark.parametrize("seed", [4, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2, 3, 5, 6))])
def test_whatever_the_names_a_solver_is_shown_only_its_own_questions_material(modelled, seed):
    made = layouts.layout(Random(seed))
    for name, number in made.files.items():
        (path := modelled.materials / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(layouts.subtitles(number)) if name.endswith(".srt") else still(path, number)
    path = shutil.make_archive(modelled.folder / "m", "zip", modelled.materials) if seed % 2 else modelled.materials
    records = about(*({"video_id": video_id, "task_type": task_type} for video_id, task_type, _ in made.asked))
    limit = len(records) - 3 if seed % 3 == 1 else None

    run = modelled.harden(records, solver="once", materials=path, frame_rate=1, limit=limit)

    seen = shown(modelled)
    for at, (_, _, own) in enumerate(made.asked[:limit]):
        has_text = any(name.endswith(".srt") and number == own for name, number in made.files.items())
        assert seen.get(at) == (({own}, {own} if has_text else set()) if own in made.present else None), made
        assert run.entries[f"q{at}"].verdict.kept <= (own in made.present)


def test_one_id_means_another_video_under_each_task_type_also_in_captions(modelled):
    for number, folder in enumerate(("sim", "real")):
        still(modelled.materials / folder / "shot.mp4", number)
    modelled.model.script = lambda it: "A" if "box" in it.text else f"words of video {number_in(it.jpegs[0])}"
    records = about(*({"video_id": "shot", "task_type": name} for name in ("sim", "real", "other")))

    run = modelled.harden(records, solver="once", captioner="agent")

    modelled.model.requests[:] = [request for request in modelled.model.requests if "box" in request.text]
    assert shown(modelled) == {0: ({0}, {0}), 1: ({1}, {1})}
    assert run.counts["undecided"] == 1
    assert "real/shot.mp4" in run.entries["q2"].verdict.reason and "sim/shot.mp4" in run.entries["q2"].verdict.reason
    assert {entry.question.video_id for entry in run.entries.values()} == {"shot"}


def test_an_answer_about_a_near_miss_is_not_reused_once_the_video_is_there(modelled):
    still(modelled.materials / "v_reverse.mp4", 1)
    modelled.harden(about({"video_id": "v"}), solver="once", video_patterns=["{id}_*"], fresh=False)
    assert shown(modelled) == {0: ({1}, set())}
    still(modelled.materials / "v.mp4", 2)

    modelled.harden(about({"video_id": "v"}), solver="once", fresh=False)

    assert shown(modelled) == {0: ({2}, set())}


@pytest.mark.parametrize("column", ["scene_name", "question_id"])
def test_a_column_that_names_the_materials_is_the_video(modelled, column):
    for number in (0, 1):
        still(modelled.materials / f"scene{number}.mp4", number)

    run = modelled.harden(about({column: "scene1"}, {column: "scene0"}), solver="once")

    assert shown(modelled) == {0: ({1}, set()), 1: ({0}, set())}
    assert list(run.entries) == (["q0", "q1"] if column == "scene_name" else ["scene1", "scene0"])


def test_only_the_excerpts_subtitles_are_shown_at_its_own_times(modelled):
    write_counter(modelled.materials / "k.mp4", 10, rate=1)
    lines = [{"start": start, "end": start + 2, "line": f"words of video {start}"} for start in (2, 302, 320)]
    banks.write(modelled.materials / "k_en.json", lines)

    modelled.harden(about({"video_id": "k", "starting_timestamp_for_subtitles": 300}), solver="once")

    assert re.findall(r"\[.*words.*", modelled.model.requests[0].text) == ["[2-4 s] words of video 302"]


def test_timed_text_on_another_clock_gets_a_warning(modelled):
    for name, starts in {"own": (0, 1, 9), "other": (0, 1000, 2000)}.items():
        write_counter(modelled.materials / f"{name}.mp4", 3, rate=1)
        modelled.timeline([{"start": start, "end": start + 1, "text": f"At {start}."} for start in starts], name)

    run = modelled.harden(about({"video_id": "own"}, {"video_id": "other"}), solver="once")

    assert [each.rpartition(" (")[2] for each in run.campaign.warnings if "milliseconds" in each] == ["1): other."]


class TestFolderOfFrames:
    @pytest.fixture(autouse=True)
    def frames(self, modelled):
        for number in range(30):
            still(modelled.materials / "v1" / f"frame_{number + 1}{('.jpg', '.png', '.webp')[number % 3]}", number)

    def test_the_agent_looks_at_the_frames_of_its_clip_at_the_stated_rate(self, modelled):
        def script(request):
            return (
                act(request, "answer", option="A") if request.step else act(request, "look", start=0, end=99, count=6)
            )

        modelled.model.script = script

        modelled.harden(about({"video_id": "v1", "clip": {"start": 2, "end": 4}}), frame_rate=3)

        seen = [number_in(jpeg) for request in modelled.model.requests for jpeg in request.jpegs]
        assert (seen[-6:], set(seen)) == ([6, 7, 8, 9, 10, 11], set(range(6, 12)))

    def test_they_are_captioned(self, modelled):
        modelled.model.script = lambda it: "A" if "box" in it.text else f"Tens: {number_in(it.jpegs[0]) // 10}."

        modelled.harden(about({"video_id": "v1"}), solver="once", captioner="agent")

        assert "[0-10 s] Tens: 0.\n[10-20 s] Tens: 1.\n[20-30 s] Tens: 2." in modelled.model.requests[-1].text

    def test_they_are_packed_once_and_again_after_any_change(self, modelled, monkeypatch):
        packs, pack = [], sdk_materials.frames.pack
        monkeypatch.setattr(sdk_materials.frames, "pack", lambda *given: packs.append(pack(*given)))
        monkeypatch.setattr(_file_hashes, "_SETTLED_SECONDS", 0)

        def upload(path, home="home"):
            files = sdk_materials.MaterialFiles(path, ["v1"], modelled.folder / home, lambda _: None)
            return Materials(modelled.client.stubs).listed(files.upload(modelled.client.stubs))["v1"]

        first = upload(modelled.materials)
        assert (upload(modelled.materials), len(packs), first.duration) == (first, 1, 30)
        with zipfile.ZipFile(modelled.folder / "m.zip", "w") as archive:
            for file in (modelled.materials / "v1").iterdir():
                archive.write(file, f"top/v1/{file.name}")
        assert upload(modelled.folder / "m.zip", "other") == first
        still(modelled.materials / "v1" / "frame_4.jpg", 99)
        assert upload(modelled.materials).material_id not in ("", first.material_id)
        damaged = modelled.materials / "v1" / "frame_7.jpg"
        damaged.write_bytes(damaged.read_bytes()[:-60])
        assert upload(modelled.materials).problem == "v1: frame_7.jpg is damaged, too large or not a picture"

    def test_pictures_of_any_size_and_depth_are_shown_as_they_look(self, modelled):
        (folder := modelled.materials / "v2").mkdir()
        plain(RED, (33, 17)).save(folder / "1.jpg", progressive=True)
        plain(BLUE).convert("CMYK").save(folder / "2.jpg")
        Image.new("RGBA", (20, 40)).save(folder / "3.png")
        Image.new("I;16", (64, 32), 9000).save(folder / "4.png")
        plain(GREEN).save(folder / "5.jpg", subsampling=1)

        run = modelled.harden(about({"video_id": "v2"}), solver="once")

        frames = Materials(modelled.client.stubs).frames(run.entries["q0"], count=5)
        assert [colour_in(frame.jpeg) for frame in frames] == [RED, BLUE, WHITE, (0, 0, 0), GREEN]
        assert [frame.width for frame in frames[:3]] == [33, 64, 20]


def joined(path, *parts):
    """Each part is the settings of a recording of three seconds."""
    recordings = [write_counter(path, 3, **settings).read_bytes() for settings in parts]
    path.write_bytes(b"".join(recordings))
    return path


def coded(path, matrix, planes, *, full_range=False):
    """A plain video whose three planes have these levels, and which is tagged with a colour matrix."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=1, width=64, height=32, pix_fmt="yuv420p")
        stream.codec_context.colorspace, stream.codec_context.color_range = matrix, 2 if full_range else 1
        frame = av.VideoFrame(64, 32, "yuv420p")
        frame.colorspace, frame.color_range = matrix, stream.codec_context.color_range
        for plane, level in zip(frame.planes, planes, strict=True):
            plane.update(bytes([level]) * plane.buffer_size)
        container.mux([*stream.encode(frame), *stream.encode()])
    return path


@pytest.mark.parametrize(
    ("name", "parts", "cause"),
    [
        ("v.ts", [{}, {}], "its clock goes back after 2.9 s"),
        ("v.ts", [{"start": 500}, {}], "its clock jumps"),
        ("v.ts", [{}, {"start": 600}], "its clock jumps 597 s after 2.9 s"),
        ("v.ts", [{}, {"muxer": {"mpegts_start_pid": "300"}}], "its video track ends after 2.9 s"),
        ("v.mpg", [{"rate": 25}, {"rate": 25}], "its clock goes back"),
        ("v.mkv", [{}, {}], "its clock goes back"),
        ("v.webm", [{"keyframe_every": 99}, {}], "its clock goes back after 2.9 s"),
        ("v.flv", [{}, {}], "its video track ends"),
    ],
)
def test_recordings_joined_with_other_clocks_are_named_and_never_shown(modelled, name, parts, cause):
    joined(modelled.materials / name, *parts)

    run = modelled.harden(about({"video_id": "v"}), solver="once")

    assert (run.counts, modelled.model.requests) == ({"undecided": 1}, [])
    assert f"{name}: {cause}" in run.entries["q0"].verdict.reason


@pytest.mark.parametrize(("name", "sound"), [("v.ts", 31), ("v.flv", 0)])
def test_a_long_still_picture_is_no_join(stubs, tmp_path, name, sound):
    pictures = [(time, numbered(number)) for number, time in enumerate([0, 0.1, 0.2, 0.3, 30, 30.1, 30.2])]
    assert Materials(stubs).add(write_video(tmp_path / name, pictures, sound=sound)).problem == ""


def test_a_clock_that_wraps_round_loses_no_frame(stubs, tmp_path):
    materials = Materials(stubs)
    video = materials.add(write_counter(tmp_path / "v.ts", 8, start=2**33 // 90_000 - 4))
    assert [number_in(frame.jpeg) for frame in materials.frames(video, times=[0.05, 2.55, 7.05])] == [0, 25, 70]


def test_parts_of_one_recording_are_one_video(stubs, tmp_path):
    materials = Materials(stubs)
    video = materials.add(joined(tmp_path / "v.ts", {"start": 1}, {"start": 4}))
    assert [number_in(frame.jpeg) for frame in materials.frames(video, times=[1.05, 4.05])] == [10, 10]


@pytest.mark.parametrize(
    ("matrix", "planes", "full_range"),
    [(8, (100, 128, 228), True), (8, (102, 128, 216), False), (3, (125, 57, 175), False)],
)
def test_ycgco_and_a_reserved_matrix_are_read(stubs, tmp_path, matrix, planes, full_range):
    materials = Materials(stubs)
    video = materials.add(coded(tmp_path / "v.mp4", matrix, planes, full_range=full_range))
    for frame in materials.frames(video, times=[0, 0.5]):
        expected = (200, 100, 0) if matrix == 8 else (202, 116, 0)
        assert Image.open(io.BytesIO(frame.jpeg)).getpixel((30, 15)) == pytest.approx(expected, abs=4)


def test_ictcp_is_named_when_the_video_arrives(stubs, tmp_path):
    assert "coded as ICtCp" in Materials(stubs).add(coded(tmp_path / "v.mp4", 14, (100, 128, 128))).problem


@pytest.mark.slow
def test_a_file_that_an_earlier_version_took_is_checked_again(tmp_path, monkeypatch):
    def added():
        with Client(home=tmp_path / "home") as client:
            files = sdk_materials.MaterialFiles(tmp_path / "m", ["v"], tmp_path / "home", lambda _: None)
            return Materials(client.stubs).listed(files.upload(client.stubs))["v"]

    joined(tmp_path / "m" / "v.ts", {}, {})
    with monkeypatch.context() as earlier:
        earlier.setattr(joins.JoinCheck, "take", lambda *_: None)
        earlier.setattr(joins.JoinCheck, "finish", lambda *_: None)
        assert added().has_video
    with closing(sqlite3.connect(next((tmp_path / "home").rglob("materials.*[!ml]")))) as database, database:
        facts = json.loads(database.execute("SELECT body FROM media_facts").fetchone()[0])
        del facts["checks"]
        database.execute("UPDATE media_facts SET body = ?", [json.dumps(facts).encode()])

    assert "its clock goes back" in added().problem


def test_the_flags_and_the_config_accept_a_near_miss(hardbank, tmp_path):
    for name in ("v_a.mp4", "x.mp4", "f/1.jpg"):
        still(tmp_path / "m" / name, 1)
    (tmp_path / "m" / "t.srt").write_text(layouts.subtitles(1))
    records = about({"video_id": "a"}, {"video_id": "t"}, {"video_id": "f", "clip": {"start": 0, "end": 1}})
    check = ("bank", "check", banks.write(tmp_path / "bank.json", records), "--materials", tmp_path / "m")
    flags = ("--video-pattern", "'v_{id}'", "--allow-text-only", "--frame-rate")

    said = hardbank(*check, expect=2).stdout

    assert [flag for flag in flags if flag not in said] == []
    hardbank(*check, *(flag.strip("'") for flag in flags), 2)
    settings = {"video_patterns": "v_{id}", "allow_text_only": True, "frame_rate": 2}
    hardbank(*check, "--config", banks.write(tmp_path / "c.yaml", {"hardbank": settings}))
