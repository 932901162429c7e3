"""Reading timed text from folders and zips. The samples are model-written."""

import json
import zipfile

import pytest

from hardbank.clients.formats.banks.reader import read_bank
from hardbank.clients.formats.materials.reader import read_materials
from hardbank.clients.formats.materials.timed_text import read_timed_text
from hardbank.shared import limits
from hardbank.shared.errors import InvalidInputError
from tests.support.data import public


def cues(content, name):
    return [(cue.start, cue.end, cue.text) for cue in read_timed_text(content, name)]


def caption(text):
    return json.dumps({"0": text})


@pytest.fixture(params=["folder", "zip"])
def pack(request, tmp_path):
    def pack(files):
        if request.param == "zip":
            with zipfile.ZipFile(tmp_path / "m.zip", "w", zipfile.ZIP_DEFLATED) as archive:
                for name, content in files.items():
                    archive.writestr(name, content)
            return tmp_path / "m.zip"
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(content, "utf-8")
        return tmp_path

    return pack


def texts(path, video_ids, warn=pytest.fail):
    return [(video_id, [cue.text for cue in found]) for video_id, found, _ in read_materials(path, video_ids, warn)]


def test_a_caption_lasts_until_the_next_key():
    assert cues('{"10": "c", "0": "a", "2.5": "", "8": "b"}', "v.json") == [(0, 2.5, "a"), (8, 10, "b"), (10, 12, "c")]
    assert cues('{"4": "a"}', "v.json") == [(4, 5, "a")]


def test_a_parent_takes_its_times_from_its_children():
    children = [{"id": 7, "start": 3, "end": 4, "text": "b"}, {"start": "00:01", "end": "2", "text": "a"}]
    [parent] = read_timed_text(json.dumps([{"id": "scene", "children": children}]), "v.json")
    assert (parent.id, parent.start, parent.end, parent.text) == ("scene", 1, 4, "")
    assert [(child.id, child.text) for child in parent.children] == [("7", "b"), ("", "a")]


def test_loose_srt_gives_plain_text():
    srt = (
        "\ufeff1\n00:00:03 --> 00:00:04,5\nShe sits.\n\n2\n00:00:05,000 --> 00:00:06,000\nOne\n\ntwo\n\n"
        '3\n00:00:07,000 --> 00:00:08,000\n{\\an8}<font color="red">Tea &amp; cake</font>\n\n'
        "4\n00:00:08,000 --> 00:00:09,000\n\n5\n00:00:09,000 --> 00:00:10,000\n1 < 2 at 10:30 {sic}\n\n"
        "6\n00:00:10,000 --> 00:00:11,000\n42\n"
    )
    assert cues(srt.replace("\n", "\r\n"), "v.srt") == [
        (3, 4.5, "She sits."),
        (5, 6, "One two"),
        (7, 8, "Tea & cake"),
        (9, 10, "1 < 2 at 10:30 {sic}"),
        (10, 11, "42"),
    ]


def test_vtt_notes_and_cue_names_are_not_text():
    vtt = (
        "WEBVTT\nKind: captions\n\nintro\n00:01.000 --> 00:02.000 line:80%\n<v Ann>Hello<00:01.500><c> you</c>\n\n"
        "NOTE check\nthis\n\nsecond cue\n01:00:02.000 --> 01:00:03.000\nBye\n"
    )
    assert cues(vtt, "v.vtt") == [(1, 2, "Ann: Hello you"), (3602, 3603, "Bye")]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("v.srt", "just prose", "no line of times"),
        ("v.srt", "1\n00:00:01,000 --> 00:00:02,000\na\n\n2\n00:00:0x,000 --> 00:00:04,000\nb", "line 6: the times"),
        ("v.srt", "1\n00:00:03,000 --> 00:00:02,000\na", "line 2: the cue ends before"),
        ("v.json", '{"0": "a",', "line 1.*not valid JSON"),
        ("v.json", '{"title": "a"}', 'key "title"'),
        ("v.json", '{"0": ["a"]}', "must be text"),
        ("v.json", '[{"start": NaN, "end": 1, "text": "a"}]', "entry 1: start must be"),
        ("v.json", '[{"start": 0, "end": 1, "caption": "a"}]', 'entry 1: it has neither "text"'),
        ("v.json", '[{"children": [{"start": 2, "end": 1, "text": "a"}]}]', "entry 1.1: it ends at 1 s"),
        ("v.json", '[{"children":' * 17 + "[]" + "}]" * 17, "16 levels"),
        ("v.json", json.dumps([{"id": "n", "start": 0, "end": 1, "text": "a"}] * 2), '"n" is used twice'),
    ],
)
def test_a_malformed_file_is_named_with_the_place(pack, name, content, cause):
    with pytest.raises(InvalidInputError, match=f"{name}.*{cause}"):
        texts(pack({name: content}), ["v"])


def test_a_file_belongs_to_the_longest_id_that_starts_its_name(pack):
    files = {name: caption(name) for name in ["x/v1_2_cap.json", "v1_cap.json", "v1.en.JSON", "v10.json"]}
    files |= {"__MACOSX/v1.json": "?", ".git/v1.json": "?", "._v1.json": "?", "v1.mp4": "?", "v1.txt": "?"}
    warnings = []
    assert texts(pack(files), ["v1_2", "v1", "v3", ""], warnings.append) == [
        ("v1", ["v1.en.JSON", "v1_cap.json"]),
        ("v1_2", ["x/v1_2_cap.json"]),
    ]
    [warning] = warnings
    assert "1 file(s) that are not video, JSON, SRT or VTT: v1.txt" in warning


def test_ids_may_carry_a_folder_or_an_extension(pack):
    files = {name: caption(name) for name in ["subs/a.json", "top/test/b.json", "train/b.mp4.json", "b.json"]}
    warnings = []
    assert texts(pack(files), ["clips/a.mp4", "test/b.mp4", "train/b.mp4"], warnings.append) == [
        ("clips/a.mp4", ["subs/a.json"]),
        ("test/b.mp4", ["top/test/b.json"]),
        ("train/b.mp4", ["train/b.mp4.json"]),
    ]
    assert warnings == ["skipped 1 file(s) whose name fits several video ids: b.json"]


def test_each_video_gets_the_file_that_fits_it_best(pack):
    names = ["a.gif", "a.MKV", "a_preview.mp4", "x/b.mkv", "x/b.mp4", "c_720p.webm", "other.mp4"]
    warnings = []
    found = read_materials(
        pack(dict.fromkeys(names, "?") | {"d.json": caption("d")}), ["a", "b.mp4", "c", "d"], warnings.append
    )
    assert {video.video_id: video.file for video in found} == {
        "a": "a.MKV",
        "b.mp4": "x/b.mp4",
        "c": "c_720p.webm",
        "d": "",
    }
    assert warnings == ["skipped 3 video file(s), since another fits the same video id: a.gif, a_preview.mp4, x/b.mkv"]


def test_a_video_has_a_limit_of_its_own(tmp_path):
    with (tmp_path / "v.mp4").open("wb") as sparse:
        sparse.truncate(limits.MAX_UNPACKED_BYTES + 1)
        assert texts(tmp_path, ["v"]) == [("v", [])]
        sparse.truncate(65 * 2**30)
    with pytest.raises(InvalidInputError, match=r"v\.mp4: the video is larger than 64 GiB"):
        texts(tmp_path, ["v"])


def test_no_match_shows_ids_and_names(pack):
    with pytest.raises(InvalidInputError, match=r"Video ids: a, b, c, …\. Files: z\.json"):
        texts(pack({"z.json": caption("z")}), list("dcba"))


@pytest.mark.parametrize("limit", ["MAX_FILE_BYTES", "MAX_UNPACKED_BYTES", "MAX_CUES_PER_VIDEO", "MAX_TEXT_LENGTH"])
def test_limits_hold(pack, monkeypatch, limit):
    path = pack({"v.json": json.dumps(dict.fromkeys(range(9), "a caption"))})
    monkeypatch.setattr(limits, limit, 5)
    with pytest.raises(InvalidInputError, match=r"larger than|can have 5 cues|longer than 5"):
        texts(path, ["v"])


def test_a_missing_or_damaged_archive_is_refused(tmp_path):
    with pytest.raises(InvalidInputError, match=r"m\.zip: there is no such file"):
        texts(tmp_path / "m.zip", ["v"])
    with zipfile.ZipFile(tmp_path / "m.zip", "w") as archive:
        archive.writestr("v.json", caption("tea"))
    whole = (tmp_path / "m.zip").read_bytes()
    for damaged in (whole[:40], whole.replace(b"tea", b"pea")):
        (tmp_path / "m.zip").write_bytes(damaged)
        with pytest.raises(InvalidInputError, match=r"m\.zip.*cannot be read"):
            texts(tmp_path / "m.zip", ["v"])


def test_nextqa_captions_have_their_published_counts():
    video_ids = {question.video_id for question in read_bank(public("nextqa/val.csv"))}
    videos = texts(public("nextqa/captions.zip"), video_ids)
    assert (len(videos), sum(len(found) for _, found in videos)) == (570, 24_089)


def test_real_subtitles():
    videos = dict(texts(public("video"), ["friday", "flower", "popeye1"], lambda _: None))
    assert list(videos) == ["flower", "friday", "popeye1"]
    assert len(videos["friday"]) == 5
    assert len(videos["popeye1"]) == public("video/popeye1.eng.srt").read_text("utf-8").count("-->")
    assert not any("<" in text for found in videos.values() for text in found)
