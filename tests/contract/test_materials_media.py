"""Storing video files, from the bytes on the wire to a folder given to the client."""

import itertools
import json
import os
import socket
import threading
import time
import uuid
import zipfile
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from hardbank.clients.sdk import _file_hashes
from hardbank.clients.sdk._connection import Stubs
from hardbank.clients.sdk._materials import MaterialFiles
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.telemetry.context import Subject, about, outgoing, under
from hardbank.v1 import materials_pb2 as pb
from hardbank.v1.decision_pb2 import DECISION_KIND_RETRIEVE
from tests.support import banks
from tests.support.data import public
from tests.support.materials import Materials, media_messages, refused, sha256, video
from tests.support.videos import RED, number_in, plain, write_counter


@pytest.fixture
def materials(stubs):
    return Materials(stubs)


@pytest.fixture
def upload(client, materials, tmp_path):
    """Uploads a folder or zip as the client does, and lists it. `sent` counts the files that crossed the wire."""
    stubs = client.stubs
    send = stubs.materials.UploadMedia

    def counted(messages, **options):
        run.sent += 1
        return send(messages, **options)

    def run(path, video_ids):
        return materials.listed(MaterialFiles(path, video_ids, tmp_path / "home", lambda _: None).upload(stubs))

    run.sent = 0
    stubs.materials.UploadMedia = counted
    return run


def unique_video(path):
    """The server is shared, so this makes bytes that it has not seen."""
    return write_counter(path, 2, subtitles=[[(0, 1, uuid.uuid4().hex)]])


def stored(materials, data):
    return bool(materials.rpc.FindMedia(pb.FindMediaRequest(sha256s=[sha256(data)])).sha256s)


def read_all(materials, material):
    return materials.rpc.ReadMedia(pb.ReadMediaRequest(material_id=material.material_id))


def until(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


@pytest.mark.parametrize(("suffix", "kind"), [("mp4", "mp4"), ("webm", "webm"), ("mkv", "x-matroska")])
def test_a_file_is_read_back_in_ranges(materials, tmp_path, suffix, kind):
    path = write_counter(tmp_path / f"v.{suffix}", 1).rename(tmp_path / "misnamed.avi")
    data, material = path.read_bytes(), materials.add(path)
    assert read_all(materials, material) == pb.ReadMediaResponse(
        sha256=sha256(data), data=data, size=len(data), content_type=f"video/{kind}"
    )
    for offset in (7, len(data) - 3, 2**62):
        request = pb.ReadMediaRequest(material_id=material.material_id, offset=offset, length=10)
        assert materials.rpc.ReadMedia(request).data == data[offset : offset + 10]
    with refused("INVALID_ARGUMENT", "BAD_RANGE"):
        materials.rpc.ReadMedia(pb.ReadMediaRequest(material_id=material.material_id, offset=-1))


def test_concurrent_uploads_of_one_file_all_succeed(materials, tmp_path):
    path = unique_video(tmp_path / "v.mp4")
    assert not stored(materials, path.read_bytes())
    with ThreadPoolExecutor(8) as threads:
        first, *others = threads.map(materials.add, [path] * 8)
    assert others == [first] * 7
    assert read_all(materials, first).data == path.read_bytes()


def test_bytes_that_are_not_as_stated_are_not_stored(materials):
    data = os.urandom(16_000)
    head, *parts = media_messages(data)
    for sent in (parts[:-1], [*parts, parts[0]], [*parts[1:], parts[0]]):
        with refused("INVALID_ARGUMENT", "MEDIA_MISMATCH"):
            materials.rpc.UploadMedia(iter([head, *sent]))
    assert not stored(materials, data)
    with refused("NOT_FOUND", "NO_SUCH_MEDIA", "v.mp4"):
        materials.upload(video("v", media=pb.Media(sha256=sha256(data), name="v.mp4")))


def test_bad_hashes_and_sizes_are_refused(materials):
    with refused("INVALID_ARGUMENT", "EMPTY_UPLOAD"):
        materials.rpc.UploadMedia(iter([]))
    with refused("INVALID_ARGUMENT", "TOO_LARGE", "64 GiB"):
        materials.rpc.UploadMedia(iter([pb.UploadMediaRequest(sha256="0" * 64, size=2**40)]))
    with refused("INVALID_ARGUMENT", "TOO_LARGE"):
        materials.rpc.FindMedia(pb.FindMediaRequest(sha256s=["0" * 64] * 1001))
    for wrong in ("", "../materials.db", "A" * 64):
        with refused("INVALID_ARGUMENT", "BAD_MEDIA"):
            materials.rpc.UploadMedia(iter([pb.UploadMediaRequest(sha256=wrong)]))
        with refused("INVALID_ARGUMENT", "BAD_MEDIA"):
            materials.rpc.FindMedia(pb.FindMediaRequest(sha256s=[wrong]))
        with refused("INVALID_ARGUMENT", "BAD_MEDIA"):
            materials.upload(video("v", media=pb.Media(sha256=wrong)))


@pytest.mark.slow
def test_a_kill_loses_only_the_upload_under_way(hardbank, tmp_path):
    home = tmp_path / ".hardbank"
    kept, lost = unique_video(tmp_path / "kept.mp4"), unique_video(tmp_path / "lost.mp4")
    killed = threading.Event()

    def half():
        yield from media_messages(lost.read_bytes(), chunk=100)[:5]
        killed.wait()

    server = hardbank.serve()
    with grpc.insecure_channel(server.address) as channel:
        materials = Materials(Stubs(channel))
        material = materials.add(kept)
        frames = materials.frames(material, count=2)
        broken = materials.rpc.UploadMedia.future(half())
        try:
            [part] = until(lambda: list(home.glob("media/incoming/*")))
            server.kill()
        finally:
            killed.set()
        assert broken.exception()
    os.utime(part, (0, 0))
    torn, whole = sorted(home.glob("frames/*/*/*/*"), key=lambda file: int(file.name))
    torn.write_bytes(torn.read_bytes()[:50])

    with grpc.insecure_channel(hardbank.serve().address) as channel:
        materials = Materials(Stubs(channel))
        assert not part.exists()
        assert not stored(materials, lost.read_bytes())
        assert materials.add(lost).has_video
        assert materials.frames(material, count=2) == frames

        next(home.glob(f"media/*/{sha256(kept.read_bytes())}")).unlink()
        assert materials.frames(material, count=2) == frames  # From the cache alone.
        whole.unlink()
        with refused("FAILED_PRECONDITION", "MEDIA_ERROR", "kept.mp4: the server's copy cannot be read"):
            materials.frames(material, count=2)
        assert materials.frames(materials.add(kept), count=2) == frames


def test_bad_and_missing_videos_do_not_stop_the_others(upload, materials, tmp_path):
    folder = tmp_path / "m"
    (folder / "head.mp4").write_bytes(write_counter(folder / "good.mp4", 2).read_bytes()[:200])
    (folder / "head.srt").write_text("1\n00:00:00,000 --> 00:00:01,000\nTea\n")
    (folder / "empty.mkv").touch()
    (folder / "page.webm").write_text("<html>Not found</html>")
    cut = ["indexed.mp4", "a.mkv", "b.webm", "c.avi", "d.flv"]
    for name in cut:
        path = write_counter(folder / name, 20, muxer={"movflags": "faststart"} if name.endswith("mp4") else None)
        os.truncate(path, path.stat().st_size * 2 // 3)

    listed = upload(folder, [*(path.stem for path in folder.iterdir()), "missing"])
    assert number_in(materials.frames(listed.pop("good"), times=[1])[0].jpeg) == 10
    assert {material.problem for material in listed.values()} == {
        "head.mp4: it is damaged, cut short or not a video file",
        "page.webm: it is damaged, cut short or not a video file",
        "empty.mkv: it is empty",
        *(f"{name}: it is cut short" for name in cut),
    }
    assert {(material.material_id, material.has_video) for material in listed.values()} == {("", False)}
    assert "missing" not in listed


def test_a_file_cannot_lead_the_decoder_to_another(materials, tmp_path):
    other = materials.send(write_counter(tmp_path / "other.ts", 2)).sha256
    # Stored beside the other video, this script is one that FFmpeg follows by default.
    scripts = (f"ffconcat version 1.0\nfile {other}\n# {number}\n" for number in itertools.count())
    script = next(each for each in scripts if sha256(each.encode())[:2] == other[:2])
    playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{}\n#EXT-X-ENDLIST\n"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/other.ts"
        for content in (script, playlist.format(tmp_path / "other.ts"), playlist.format(url)):
            (tmp_path / "v.mp4").write_text(content)
            assert "not a video file" in materials.add(tmp_path / "v.mp4").problem
        plain(RED).save(tmp_path / "v.mp4", "PNG")  # FFmpeg reads it, but not with a demuxer that we allow.
        assert "not a video file" in materials.add(tmp_path / "v.mp4").problem
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_a_folder_and_its_zip_give_the_same_materials_and_send_each_file_once(upload, materials, tmp_path):
    path = unique_video(tmp_path / "m" / "deep" / "a.mkv")
    (tmp_path / "m" / "copy.mkv").write_bytes(path.read_bytes())
    srt = "\ufeff1\n00:00:03 --> 00:00:04\nOne\n\n2\n00:00:05,000 --> 00:00:06,000\nTwo\n\nlines\n\n"
    srt += '3\n00:00:07,000 --> 00:00:08,000\n<font color="red">Three</font>\n'
    (tmp_path / "m" / "a.en.srt").write_bytes(srt.replace("\n", "\r\n").encode())
    with zipfile.ZipFile(tmp_path / "m.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for file in (tmp_path / "m").rglob("*"):
            archive.write(file, file.relative_to(tmp_path))

    listed = upload(tmp_path / "m.zip", ["a", "copy"])
    assert upload(tmp_path / "m", ["a", "copy"]) == listed
    assert upload.sent == 1
    assert materials.lines(listed["a"])[1:] == [(3, 4, "One"), (5, 6, "Two lines"), (7, 8, "Three")]


def test_a_rerun_hashes_nothing_and_yet_sees_one_changed_byte(upload, tmp_path, monkeypatch):
    hashed, real = [], _file_hashes.sha256_of
    monkeypatch.setattr(_file_hashes, "sha256_of", lambda file: hashed.append(file.path) or real(file))
    path = unique_video(tmp_path / "m" / "v.mp4")
    path.write_bytes(path.read_bytes() + (100_008).to_bytes(4) + b"free" + bytes(100_000))

    monkeypatch.setattr(_file_hashes, "_SETTLED_SECONDS", 3600)
    first = upload(path.parent, ["v"])
    assert (upload(path.parent, ["v"]), len(hashed)) == (first, 2)  # So new a file could change and keep its times.
    monkeypatch.setattr(_file_hashes, "_SETTLED_SECONDS", 0)
    assert [upload(path.parent, ["v"]) for _ in range(3)] == [first] * 3
    assert (len(hashed), upload.sent) == (3, 1)

    before = path.stat()
    path.write_bytes(path.read_bytes()[:-1] + b"!")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert upload(path.parent, ["v"])["v"].material_id not in ("", first["v"].material_id)


@pytest.mark.parametrize(
    ("change", "cause"), [(lambda path: path.write_text("?"), "changed while"), (os.unlink, "no such file")]
)
def test_a_file_that_changes_under_the_upload_is_named(upload, client, tmp_path, caplog, change, cause):
    path = unique_video(tmp_path / "m" / "v.mp4")
    find = client.stubs.materials.FindMedia
    client.stubs.materials.FindMedia = lambda request: (change(path), find(request))[1]
    with pytest.raises(InvalidInputError, match=rf"v\.mp4: .*{cause}"):
        upload(path.parent, ["v"])
    assert "Traceback" not in caplog.text


def test_a_campaign_runs_on_a_silent_video_and_its_frames_are_traced(harden, agent, client, stubs, tmp_path):
    def look(request):
        headers = agent.headers[-1]
        _, trace_id, span_id, _ = headers.get("traceparent", headers.get("Traceparent")).split("-")
        campaign_id = next(each.campaign_id for each in client.campaigns() if each.trace_id == trace_id)
        with under(trace_id, span_id), about(Subject(campaign_id, 1, "q")):
            asked = pb.GetFramesRequest(material_id=request["material_id"], count=2)
            stubs.materials.GetFrames(asked, metadata=outgoing())
        return "A"

    agent.script = look
    run = harden([banks.temporal("q")], materials=write_counter(tmp_path / "m" / "v1.mp4", 4).parent, target_size=2)
    assert run.counts == {"flip_skipped": 1}
    [decision] = until(lambda: [each for each in client.explain(run.id, "q").decisions if each.name == "frames"])
    assert (decision.kind, json.loads(decision.output_json)) == (DECISION_KIND_RETRIEVE, {"times": [1, 3]})


def test_real_videos_join_their_sidecars(upload, materials):
    listed = upload(public("video"), ["flower", "friday", "popeye1", "popeye2", "popeye3", "popeye4"])
    assert [(each.has_video, each.has_text) for each in listed.values()] == [(True, False)] + [(True, True)] * 5
    for name in ("popeye1", "popeye4"):
        assert len(materials.lines(listed[name])) == public(f"video/{name}.eng.srt").read_text("utf-8").count("-->")
