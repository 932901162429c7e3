"""Frames and trees of real video files, through real gRPC. The samples are model-written."""

import io
import math
import random
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import av
import pytest
from PIL import Image, ImageChops, ImageStat

from hardbank.v1 import materials_pb2 as pb
from tests.support.data import public
from tests.support.materials import Materials, refused
from tests.support.videos import BLUE, RED, colour_in, number_in, plain, write_counter, write_video


@pytest.fixture
def materials(stubs):
    return Materials(stubs)


@pytest.fixture(scope="module")
def counter_file(tmp_path_factory):
    return write_counter(tmp_path_factory.mktemp("counter") / "counter.mp4", 25)


@pytest.fixture
def counter(materials, counter_file):
    """25 s at 10 frames a second."""
    return materials.add(counter_file)


def shown(frames):
    return [(frame.time, number_in(frame.jpeg)) for frame in frames]


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *((f"v.{suffix}", {}) for suffix in ("mp4", "mkv", "webm", "mov", "avi", "flv", "wmv", "ts", "mpg", "ogv")),
        *((f"late.{suffix}", {"start": 7}) for suffix in ("mp4", "mkv", "ts")),
        ("reordered.avi", {"codec": "libx264"}),
        ("fragments.mp4", {"muxer": {"movflags": "frag_keyframe+empty_moov"}}),
        ("unindexed.mkv", {"muxer": {"live": "1"}}),
        ("sound.mp4", {"sound": 5}),
    ],
)
def test_each_time_gives_the_frame_on_show(materials, tmp_path, name, settings):
    material = materials.add(write_counter(tmp_path / name, 6, rate=25, **settings))
    assert (material.has_video, material.duration) == (True, pytest.approx(6, abs=0.05))
    numbers = [149, 0, 35, 36, 71, 72, 73, *random.Random(name).sample(range(150), 5)]
    expected = [(number / 25, number) for number in numbers]
    assert shown(materials.frames(material, times=[(number + 0.9) / 25 for number in numbers])) == expected
    assert [shown(materials.frames(material, times=[time]))[0] for time, _ in expected] == expected


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "webm"])
def test_frame_times_do_not_come_from_an_average_rate(materials, tmp_path, suffix):
    pictures = [(number / 30, plain(RED)) for number in range(60)] + [(2 + n / 2, plain(BLUE)) for n in range(16)]
    frames = materials.frames(
        materials.add(write_video(tmp_path / f"v.{suffix}", pictures, rate=30)), times=[5, 5.4, 1.99]
    )
    assert [(frame.time, colour_in(frame.jpeg)) for frame in frames] == [(5, BLUE), (5, BLUE), (1.967, RED)]


@pytest.mark.parametrize(
    ("name", "settings", "size", "corner"),
    [
        ("v.mp4", {}, (64, 32), (0, 0)),
        ("v.mp4", {"rotation": 90}, (32, 64), (0, 1)),  # Anticlockwise.
        ("v.mp4", {"rotation": -90}, (32, 64), (1, 0)),
        ("v.mp4", {"rotation": 180}, (64, 32), (1, 1)),
        ("v.mkv", {"rotation": 90}, (32, 64), (0, 1)),
        ("v.mp4", {"mirrored": True}, (64, 32), (1, 0)),
        ("v.mp4", {"pixel_aspect": Fraction(2)}, (128, 32), (0, 0)),
        ("v.mp4", {"pixel_aspect": Fraction(2), "rotation": 90}, (32, 128), (0, 1)),
    ],
)
def test_frames_stand_as_in_a_player(materials, tmp_path, name, settings, size, corner):
    picture = plain(BLUE)
    picture.paste(RED, (0, 0, 16, 16))
    material = materials.add(write_video(tmp_path / name, [(n / 10, picture) for n in range(20)], **settings))
    [frame] = materials.frames(material, times=[1.5])
    assert (frame.width, frame.height) == Image.open(io.BytesIO(frame.jpeg)).size == size
    red = [(x, y) for x in (0, 1) for y in (0, 1) if colour_in(frame.jpeg, 0.1 + 0.8 * x, 0.1 + 0.8 * y) == RED]
    assert red == [corner]


def test_frames_are_scaled_down_and_never_up(materials, tmp_path):
    material = materials.add(write_video(tmp_path / "v.mp4", [(0, plain(RED, (360, 640)))]))
    frames = [materials.frames(material, count=1, max_side=side)[0] for side in (0, 64, 4096)]
    assert [(frame.width, frame.height) for frame in frames] == [(288, 512), (36, 64), (360, 640)]


def test_a_count_is_spread_evenly_and_has_no_repeats(materials, counter):
    assert shown(materials.frames(counter, count=5)) == [(2.5, 25), (7.5, 75), (12.5, 125), (17.5, 175), (22.5, 225)]
    assert shown(materials.frames(counter, count=2, clip=(10, 14))) == [(11, 110), (13, 130)]
    assert shown(materials.frames(counter, count=2, clip=(21, 99))) == [(22, 220), (24, 240)]
    assert shown(materials.frames(counter, count=50, clip=(3, 3.3))) == [(3, 30), (3.1, 31), (3.2, 32)]
    assert shown(materials.frames(counter, count=3, clip=(4, 4))) == [(4, 40)]


def test_no_frame_comes_from_outside_the_clip(materials, counter):
    assert shown(materials.frames(counter, times=[0, 11, 12, 20], clip=(10, 12))) == [
        (10, 100),
        (11, 110),
        (11.9, 119),
        (11.9, 119),
    ]
    assert shown(materials.frames(counter, times=[0], clip=(10.05, 12))) == [(10.05, 100)]
    assert shown(materials.frames(counter, times=[-5, 1e300])) == [(0, 0), (24.9, 249)]
    with refused("FAILED_PRECONDITION", "MEDIA_ERROR", "counter.mp4: it ends at 25 s, before the clip starts at 30 s"):
        materials.frames(counter, count=1, clip=(30, 40))


def test_a_clip_before_the_first_picture_has_no_frame(materials, tmp_path):
    material = materials.add(write_counter(tmp_path / "late.mp4", 2, start=3, sound=5))
    assert shown(materials.frames(material, times=[0])) == [(3, 0)]
    with refused("FAILED_PRECONDITION", "MEDIA_ERROR", "late.mp4: its pictures start at 3 s"):
        materials.frames(material, count=1, clip=(0, 2))


def test_concurrent_requests_give_the_same_bytes(materials, counter):
    with ThreadPoolExecutor(12) as threads:
        first, *others = threads.map(lambda _: materials.frames(counter, count=9, max_side=100), range(12))
    assert len(first) == 9
    assert others == [first] * 11


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"count": 1, "times": [1]},
        {"count": -1},
        {"count": 257},
        {"times": [1] * 257},
        {"times": [math.nan]},
        {"count": 1, "max_side": 8},
        {"count": 1, "max_side": 5000},
        {"count": 1, "clip": (2, 1)},
    ],
)
def test_a_bad_request_for_frames_is_refused(materials, counter, fields):
    with refused("INVALID_ARGUMENT", "BAD_FRAME_REQUEST"):
        materials.frames(counter, **fields)


def test_too_many_bytes_of_frames_are_refused(materials, tmp_path):
    noise = Image.frombytes("RGB", (640, 640), random.Random(0).randbytes(640 * 640 * 3))
    material = materials.add(write_video(tmp_path / "noise.mkv", [(0, noise)], codec="ffv1"))
    with refused("INVALID_ARGUMENT", "TOO_LARGE", "fewer or smaller"):
        materials.frames(material, times=[0] * 256, max_side=640)


def test_damage_inside_a_video_fails_only_its_own_frames(materials, tmp_path):
    path = write_counter(tmp_path / "scratched.mp4", 6)
    with av.open(str(path)) as container:
        packet = next(each for each in container.demux() if each.is_keyframe and each.pts * each.time_base > 2)
        position, size = packet.pos, packet.size
    with path.open("r+b") as file:
        file.seek(position)
        file.write(b"\xff" * size)
    material = materials.add(path)
    with refused("FAILED_PRECONDITION", "MEDIA_ERROR", "scratched.mp4: it cannot be decoded at 2.6 s"):
        materials.frames(material, times=[2.6])
    assert shown(materials.frames(material, times=[1, 5])) == [(1, 10), (5, 50)]


def test_a_video_with_no_text_has_a_tree_that_can_be_searched(materials, counter):
    assert [(node.kind, node.start, node.end, node.text) for node in materials.nodes(counter)] == [
        (pb.NODE_KIND_VIDEO, 0, 25, ""),
        (pb.NODE_KIND_SEGMENT, 0, 25, ""),
        (pb.NODE_KIND_CLIP, 0, 8.333, ""),
        (pb.NODE_KIND_CLIP, 8.333, 16.667, ""),
        (pb.NODE_KIND_CLIP, 16.667, 25, ""),
    ]
    described = pb.Material(material_id=counter.material_id, node_count=5, has_video=True, duration=25)
    assert materials.rpc.GetMaterial(pb.GetMaterialRequest(material_id=counter.material_id)).material == described
    assert materials.search(counter, "a", "b") == pb.SearchResponse(results=[{}, {}])


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "webm"])
def test_embedded_subtitles_join_the_sidecar_once(materials, tmp_path, suffix):
    track = [(8, 9, "<i>Tea,</i> please!"), (10, 11.5, "Here you\nare, 先生.")]
    path = write_counter(tmp_path / f"v.{suffix}", 6, start=7, subtitles=[track, track])
    alone = materials.add(path)
    assert alone.has_text
    assert materials.lines(alone) == [(1, 2, "Tea, please!"), (3, 4.5, "Here you are, 先生.")]
    joined = materials.add(path, [(1.04, 2, "Ann: Tea, please."), (5, 6, "Thanks.")])
    assert materials.lines(joined) == [
        (1.04, 2, "Ann: Tea, please."),
        (3, 4.5, "Here you are, 先生."),
        (5, 6, "Thanks."),
    ]


def test_a_subtitle_in_a_wrong_encoding_spoils_nothing_else(materials, tmp_path):
    material = materials.add(write_counter(tmp_path / "v.mkv", 3, subtitles=[[(0, 1, b"caf\xe9"), (1, 2, "Tea")]]))
    assert materials.lines(material) == [(1, 2, "Tea")]


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi"])
def test_tags_that_are_not_utf_8_spoil_nothing(materials, tmp_path, suffix):
    path = write_counter(tmp_path / f"v{suffix}", 3, title="cafe au lait")
    content = path.read_bytes()
    assert b"cafe au lait" in content
    path.write_bytes(content.replace(b"cafe au lait", b"caf\xe9 au lait"))

    frames = materials.frames(materials.add(path), (0, 3), count=3)

    assert [number_in(frame.jpeg) for frame in frames] == [5, 15, 25]


@pytest.mark.parametrize(
    ("name", "seconds"),
    [("flower.webm", 5.06), ("friday.mp4", 6.17), pytest.param("popeye3.mkv", 60, marks=pytest.mark.slow)],
)
def test_real_frames_match_a_decoding_from_the_start(materials, name, seconds):
    path = public(f"video/{name}")
    material = materials.add(path)
    assert (material.duration, material.has_text) == (pytest.approx(seconds, abs=0.05), False)
    frames = {frame.time: frame for frame in materials.frames(material, (0, 20), count=6, max_side=4096)}
    assert len(frames) == 6
    with av.open(str(path)) as container:
        for decoded in container.decode(video=0):
            if frame := frames.pop(round(decoded.time, 6), None):
                difference = ImageChops.difference(decoded.to_image(), Image.open(io.BytesIO(frame.jpeg)))
                assert max(ImageStat.Stat(difference).mean) < 4
            if not frames:
                break
    assert not frames


@pytest.mark.parametrize(("name", "codec"), [("v.mp4", "libx265"), ("late.mkv", None)])
def test_a_clip_holds_its_stretch_with_sound_and_ends_with_the_video(materials, tmp_path, name, codec):
    start = 0 if codec else 3
    material = materials.add(write_counter(tmp_path / name, 6, start=start, codec=codec, sound=6, size=(128, 64)))

    def clip(first, last):
        asked = pb.GetClipRequest(material_id=material.material_id, clip={"start": first, "end": last})
        return materials.rpc.GetClip(asked).webm

    webm = clip(start + 4.05, start + 20)
    with av.open(io.BytesIO(webm)) as container:
        frames = list(container.decode(video=0))
    for frame, number in zip(frames[:20], range(40, 60), strict=True):
        frame.to_image().save(jpeg := io.BytesIO(), "JPEG")
        assert (frame.time, number_in(jpeg.getvalue())) == (pytest.approx(max(number / 10 - 4.05, 0), abs=0.02), number)
    with av.open(io.BytesIO(webm)) as container:
        assert sum(each.samples / each.sample_rate for each in container.decode(audio=0)) == pytest.approx(
            1.95, abs=0.1
        )
    with refused("INVALID_ARGUMENT", "BAD_RANGE", "at most 20 s"):
        clip(0, 21)
    with refused("FAILED_PRECONDITION", "MEDIA_ERROR", "before the clip starts"):
        clip(30, 31)
