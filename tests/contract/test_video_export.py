"""Videos as they are given to a model that takes them whole. The samples are model-written."""

import io

import av
import pytest

from hardbank.v1 import materials_pb2 as pb
from tests.support.materials import Materials, refused
from tests.support.videos import BLUE, RED, colour_in, number_in, plain, write_counter, write_video


@pytest.fixture
def export(stubs):
    materials = Materials(stubs)

    def run(path, max_bytes=10**9):
        request = pb.ExportVideoRequest(material_id=materials.add(path).material_id, max_bytes=max_bytes)
        chunks = list(materials.rpc.ExportVideo(request))
        return b"".join(chunk.data for chunk in chunks), chunks[0].content_type

    return run


def as_jpeg(frame):
    jpeg = io.BytesIO()
    frame.to_image().rotate(frame.rotation, expand=True).save(jpeg, "JPEG")
    return jpeg.getvalue()


@pytest.mark.parametrize("kind", ["mp4", "webm"])
def test_a_usual_file_goes_as_it_is(export, tmp_path, kind):
    path = write_counter(tmp_path / f"v.{kind}", 1)
    assert export(path) == (path.read_bytes(), f"video/{kind}")


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("v.mkv", {"sound": 3, "title": "The box is red", "subtitles": [[(0, 1, "The box is red")]]}),
        ("v.mkv", {"codec": "libvpx", "sound": 3}),
        ("v.mkv", {"start": 5}),
        ("v.mp4", {"start": 5}),
        ("v.ts", {"start": 5}),
        ("v.flv", {}),
        ("v.avi", {"codec": "libx264"}),
        ("v.mpg", {"rate": 25}),
        ("v.wmv", {}),
    ],
)
def test_any_other_becomes_an_mp4_with_the_same_times_and_its_sound(export, tmp_path, name, settings):
    data, content_type = export(write_counter(tmp_path / name, 3, **settings))

    with av.open(io.BytesIO(data)) as container:
        assert (content_type, "mp4" in container.format.name, b"The box is red" in data) == ("video/mp4", True, False)
        assert container.duration / 1e6 == pytest.approx(3, abs=0.3)
        shown = [(frame.time, number_in(as_jpeg(frame))) for frame in container.decode(video=0)]
    rate, delay = settings.get("rate", 10), 0.13 if "sound" in settings else 0  # The sound's encoder starts early.
    assert len({number for _, number in shown}) >= 3 * min(rate, 24) - 1
    assert all(-0.002 <= time - number / rate < 1 / rate + delay for time, number in shown[:-1])
    with av.open(io.BytesIO(data)) as container:
        sound = sum(
            frame.samples / frame.sample_rate for track in container.streams.audio for frame in container.decode(track)
        )
    assert sound == pytest.approx(settings.get("sound", 0), abs=0.3)


@pytest.mark.parametrize("codec", ["libx264", "libvpx"])
def test_a_rotated_video_stays_upright(export, stubs, tmp_path, codec):
    picture = plain(RED)
    picture.paste(BLUE, (0, 0, 32, 32))
    pictures = [(0, picture), (0.1, picture)]
    path = write_video(tmp_path / "v.mkv", pictures, rotation=90, codec=codec)
    materials = Materials(stubs)
    (ours,) = materials.frames(materials.add(path), times=[0])

    with av.open(io.BytesIO(export(path)[0])) as container:
        theirs = as_jpeg(next(container.decode(video=0)))

    assert {colour_in(ours.jpeg, y=y) for y in (0.2, 0.8)} == {RED, BLUE}
    assert [colour_in(theirs, y=y) for y in (0.2, 0.8)] == [colour_in(ours.jpeg, y=y) for y in (0.2, 0.8)]


def test_a_file_that_is_too_large_is_encoded_anew_or_else_refused(export, tmp_path):
    path = write_counter(tmp_path / "v.mp4", 3, keyframe_every=1)
    assert len(export(path, path.stat().st_size - 1)[0]) < path.stat().st_size
    with refused("FAILED_PRECONDITION", "MEDIA_ERROR", "even when it is encoded anew"):
        export(path, 100)
