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
    return [(each.video_id, [cue.text for cue in each.cues]) for each in read_materials(path, video_ids, warn)]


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
    "document",
    [
        [{"start": "00:00:01.000", "end": "00:00:02.000", "line": "a"}, {"start": 2, "end": 3, "line": "b"}],
        [{"timestamp": [1, None], "text": "a"}, {"timestamp": [2, None], "text": "b"}],
        [{"timestamp": [1, 0], "text": "a"}, {"timestamp": [2, 3], "text": "b"}],
        [{"start": 1, "duration": 1, "text": "a"}, {"start": 2, "duration": 1, "text": "b"}],
        {
            "text": "a b",
            "segments": [{"id": at, "start": at + 1.0000001, "end": at + 2, "text": f" {'ab'[at]}"} for at in (0, 1)],
        },
        [{"id": at, "seek": 0, "tokens": [], "start": at + 1, "end": at + 2, "text": "ab"[at]} for at in (0, 1)],
        {"segments": None, "words": [{"word": "ab"[at], "start": at + 1, "end": at + 2} for at in (0, 1)]},
        {"text": "a b", "chunks": [{"timestamp": [1, 2], "text": "a"}, {"timestamp": [2, 3], "text": "b"}]},
        {
            "transcription": [
                {"timestamps": {"from": f"00:00:0{at + 1},000", "to": f"00:00:0{at + 2},000"}, "text": "ab"[at]}
                for at in (0, 1)
            ]
        },
    ],
)
def test_transcripts_are_read_as_their_makers_write_them(document):
    found = read_timed_text(json.dumps(document), "v.json")
    assert [(cue.start, cue.end, cue.text, cue.id) for cue in found] == [(1, 2, "a", ""), (2, 3, "b", "")]


def test_a_lines_speaker_is_shown_once():
    lines = [{"start": 0, "end": 1, "speaker": "Ann", "text": text} for text in ("Hi", "Ann: Bye", "")]
    assert [text for _, _, text in cues(json.dumps(lines), "v.json")] == ["Ann: Hi", "Ann: Bye"]


def srt(*timed):
    return "".join(f"00:00:{start:06.3f} --> 00:00:{end:06.3f}\n{text}\n\n" for start, end, text in timed)


@pytest.mark.parametrize(
    ("content", "lines"),
    [
        (
            "WEBVTT\n\n"
            + srt(
                (0, 2, " \none<00:00:01.000><c> two</c>"),
                (2, 2.01, "one two\n "),
                (2.01, 4, "one two\none<00:00:03.000><c> two</c>"),
                (4, 4.01, "one two\n "),
                (4.01, 6, "one two\nthree"),
            ),
            [(0, 2, "one two"), (2.01, 4, "one two"), (4.01, 6, "three")],
        ),
        (
            srt((0, 1, "a"), (1, 2, "a\nb"), (2, 3, "a\nb\nc"), (3, 4, "b\nc\nd")),
            [(n, n + 1, "abcd"[n]) for n in range(4)],
        ),
        (srt((0, 1, "No!"), (1, 2, "No!"), (2, 3, "No!")), [(n, n + 1, "No!") for n in range(3)]),
    ],
)
def test_a_rolling_caption_is_read_once_and_a_repeated_line_stays(content, lines):
    assert cues(content, "v.srt") == lines


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("v.info.json", '{"id": "v", "subtitles": {}, "chapters": [{"start_time": 0, "end_time": 1, "title": "a"}]}'),
        ("v_boxes.json", '{"0": [[1, 2, 3, 4]]}'),
        ("v_actions.json", '[{"start": 0, "end": 1, "class": 7}]'),
        ("v_qa.json", json.dumps([{"question": "Why?", "text": "a"}])),
        ("v.live_chat.json", '{"runs": [{"text": "hi"}], "timestampUsec": "1"}\n' * 2),
        ("v.json", '{"text": "Words with no times.", "segments": []}'),
        ("v.json", ""),
        ("v.en.srt", "<html>Not found</html>"),
    ],
)
def test_a_stray_file_is_skipped_with_a_warning(pack, name, content):
    warnings = []
    path = pack({"v.mp4": "?", "v_cap.json": caption("kept"), name: content})
    assert texts(path, ["v"], warnings.append) == [("v", ["kept"])]
    assert warnings == [f"{path}: skipped 1 file(s) that hold no timed text: {name}"]


@pytest.mark.parametrize(
    "content", ['{"0": "a",', '[{"start": 0, "text": "a', '{"segments": [{"start": "soon", "end": 1, "text": "a"}]}']
)
def test_damaged_timed_text_beside_a_video_is_no_stray_file(pack, content):
    with pytest.raises(InvalidInputError, match=r"v\.json"):
        texts(pack({"v.mp4": "?", "v.json": content}), ["v"])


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
        ("v.json", '[{"start": 0, "end": 1, "label": "a"}]', 'entry 1: it has neither "text"'),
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
    files |= {"__MACOSX/v1.json": "?", ".git/v1.json": "?", "._v1.json": "?", "v1.txt": "?"}
    warnings = []
    assert texts(pack(files), ["v1_2", "v1", "v3", ""], warnings.append) == [
        ("v1", ["v1.en.JSON", "v1_cap.json"]),
        ("v1_2", ["x/v1_2_cap.json"]),
    ]
    [warning] = warnings
    assert "1 file(s) that are not video, pictures, JSON, SRT or VTT: v1.txt" in warning


def test_ids_may_carry_a_folder_or_an_extension(pack):
    files = {name: caption(name) for name in ["subs/a.json", "top/test/b.json", "train/b.mp4.json", "b.json"]}
    warnings = []
    assert texts(pack(files), ["clips/a.mp4", "test/b.mp4", "train/b.mp4"], warnings.append) == [
        ("clips/a.mp4", ["subs/a.json"]),
        ("test/b.mp4", ["top/test/b.json"]),
        ("train/b.mp4", ["train/b.mp4.json"]),
    ]
    assert warnings[0].endswith("skipped 1 file(s) of timed text that could be another video's: b.json")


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


@pytest.mark.slow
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
