"""What a bank's reader finds beside the wording: passages, times, rarer layouts and bad rows. Model-written samples."""

import json
from collections import Counter

import openpyxl
import pytest

from hardbank.clients.formats.banks.reader import validate_bank
from hardbank.clients.formats.export.card import Provenance
from hardbank.clients.formats.export.writer import Export
from hardbank.shared.config.bank_mapping import BankMapping
from hardbank.shared.domain.duplicates import near_duplicates
from hardbank.shared.domain.option_references import refer_to_each_other
from hardbank.shared.domain.questions import grading_error, key_text

TOOLS = ["a saw", "a drill", "a file", "a vice"]
ASKED = {"question": "Which tool does she pick up?", "options": TOOLS, "answer": "B"}
STORY = "The joiner needs a hole. She picks up the drill."
CUES = [{"start": 1, "end": 2, "text": "Hand me that."}, {"start": 8, "end": 9, "text": "Thanks for the drill."}]
SRT = "1\n00:00:01,000 --> 00:00:02,000\nHand me that.\n\n2\n00:00:08,000 --> 00:00:09,000\nThanks for the drill.\n"


@pytest.fixture
def opened(tmp_path):
    def opened(content, name="bank.json", **fields):
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
        return validate_bank(tmp_path / name, BankMapping(fields=fields)).accept()

    return opened


@pytest.fixture
def read(opened):
    return lambda *arguments, **fields: opened(*arguments, **fields)[0]


def exported(path, questions, format, layout=""):
    Export(questions, Provenance("bank"), lambda _: None, layout).write(path, format)
    return path


@pytest.mark.parametrize(
    ("fields", "passage"),
    [
        *(({name: STORY}, STORY) for name in ("passage", "Story", "context", "newsArticle", "text", "subtitles")),
        ({"阅读材料": "木匠拿起了电钻。"}, "木匠拿起了电钻。"),
        ({"dialogue": ["M: Pass it over.", "W: Here it is."]}, "M: Pass it over.\nW: Here it is."),
        ({"article": STORY, "hint": "Think of the hole."}, f"{STORY}\n\nThink of the hole."),
        ({"dialogue": "['M: Pass it over.', 'W: Here it is.']"}, "M: Pass it over.\nW: Here it is."),
        ({"story": f"He asks: {ASKED['question']} She points."}, f"He asks: {ASKED['question']} She points."),
        ({"paragraphs": [{"text": STORY, "is_supporting": True}]}, STORY),
        *(({name: STORY, "video": "v1"}, STORY) for name in ("srt", "speech", "audio_text", "sub")),
        ({"sub": "high school woodwork"}, ""),
        ({"subtitles": CUES[:1]}, "[1-2] Hand me that."),
        *(({name: STORY}, "") for name in ("history", "explanation", "gold_context", "story_title")),
        ({"subtitles": "the long take.srt"}, ""),
        ({"context": "workshop"}, ""),
        ({"text": f"{ASKED['question']} It is the drill."}, ""),
        ({"video": "v1", "background": STORY}, ""),
    ],
)
def test_a_passage_is_found_by_its_name_and_its_prose(read, fields, passage):
    [question] = read([ASKED | fields])
    assert (question.passage, question.question) == (passage, ASKED["question"])


@pytest.mark.parametrize("name", ["story", "document"])
def test_a_group_s_passage_goes_to_each_of_its_questions(read, name):
    assert [each.passage for each in read({name: STORY, "questions": [ASKED, ASKED]})] == [STORY, STORY]


def test_a_file_s_recording_is_carried_by_its_questions_and_its_logo_is_not(read):
    [question] = read({"audio": "talk.wav", "logo": "ours.png", "questions": [ASKED]})
    assert json.loads(question.extra_json) == {"audio": "talk.wav"}


def test_a_cell_that_is_merged_over_rows_belongs_to_each(tmp_path):
    sheet = openpyxl.Workbook().active
    sheet.append(["video", "question", "A", "B", "answer", "story"])
    for video, wording, story in [("v1", "Who?", STORY), (None, "Why?", None), (None, "How?", None)]:
        sheet.append([video, wording, "x", "y", "A", story])
    sheet.merge_cells("A2:A3")
    sheet.merge_cells("F2:F5")
    sheet.parent.save(tmp_path / "bank.xlsx")
    bank = validate_bank(tmp_path / "bank.xlsx").accept()[0]
    assert [(each.video_id, each.passage) for each in bank] == [("v1", STORY), ("v1", STORY), ("", STORY)]


def test_the_user_names_the_passage_or_says_that_there_is_none(read):
    records = [ASKED | {"story": STORY, "blurb": "A day in the workshop."}]
    assert read(records, passage="blurb")[0].passage == "A day in the workshop."
    assert read(records, passage="")[0].passage == ""
    [merged] = read(records, context="story")
    assert (merged.question, merged.passage) == (f"{STORY}\n\n{ASKED['question']}", "")


@pytest.mark.parametrize(
    ("fields", "clip"),
    [
        *(({name: 5}, (0, 5)) for name in ("realtime", "timestamp", "Question Time", "end_time")),
        *(({"time_stamp": time}, (0, 65)) for time in ("00:01:05", "1:05", "65 s")),
        ({"start": 2, "end": 9, "query_time": 5}, (2, 5)),
        ({"segment": [2.5, 5]}, (2.5, 5)),
        ({"time_range": "00:02 - 01:05"}, (2, 65)),
        ({"begin": 2, "end": 5}, (2, 5)),
        ({"start_seconds": 2, "stopTimestamp": "0:05"}, (2, 5)),
        *(({"timestamp": time}, None) for time in ("2031-04-05 10:00", 1_933_000_000, None)),
    ],
)
def test_a_question_s_time_ends_its_clip(read, fields, clip):
    [question] = read([ASKED | {"video": "v1"} | fields])
    assert ((question.clip.start, question.clip.end) if question.HasField("clip") else None) == clip


def test_segments_that_may_count_frames_bound_nothing(read):
    bank = read([ASKED | {"video": "v1", "segment": segment} for segment in ([2.5, 5.5], [300, 420])])
    assert not any(each.HasField("clip") for each in bank)


@pytest.mark.parametrize(
    "subtitles",
    [
        *(CUES, json.dumps(CUES), str(CUES), SRT, SRT.replace("\n\n", "\n")),
        {"text": "Hand me that. Thanks for the drill.", "segments": CUES},
        {str(cue["start"]): cue["text"] for cue in CUES},
        [list(cue.values()) for cue in CUES],
        [{"from": cue["start"], "duration": 1, "content": cue["text"]} for cue in CUES],
        "[00:01] Hand me that.\n[00:08] Thanks for\nthe drill.",
    ],
)
def test_subtitles_in_a_column_end_at_the_question_s_time(read, subtitles):
    [question] = read([ASKED | {"video": "v1", "realtime": 5, "subtitles": subtitles}])
    assert "Hand me that" in question.passage
    assert "drill" not in question.passage


@pytest.mark.parametrize(
    ("before", "added"),
    [
        ({}, {"story": STORY}),
        ({}, {"file": "takes/one.mp4", "start": 1, "end": 4}),
        ({"video": "v1"}, {"realtime": 5}),
        ({"video": "v1"}, {"segment": [1, 4]}),
        ({"video": "v1"}, {"begin": 1, "end": 4}),
        ({"video": "v1", "start": 1, "end": 9}, {"realtime": 5}),
    ],
)
def test_what_is_newly_shown_changes_no_derived_id(read, before, added):
    [old], [new] = read([ASKED | before]), read([ASKED | before | added])
    assert (old.passage, old.video_id, old.clip) != (new.passage, new.video_id, new.clip)
    assert old.question_id == new.question_id


def test_only_the_rows_that_name_a_video_file_get_a_video(read):
    assert [each.video_id for each in read([ASKED | {"media": name} for name in ("7.png", "7.MP4")])] == ["", "7.MP4"]
    assert read([ASKED | {"left": "1.mp4", "right": "2.mp4"}])[0].video_id == ""


def test_a_video_may_be_alone_in_a_list_or_inside_an_object(read):
    assert read([ASKED | {"videos": ["takes/1.mp4"]}])[0].video_id == "takes/1.mp4"
    assert read([ASKED | {"metadata": {"video": "v1"}}], video_id="metadata.video")[0].video_id == "v1"


def test_one_wording_about_two_passages_is_no_duplicate(read):
    bank = read([ASKED | {"story": story} for story in (STORY, "She wants a smooth edge now.", STORY)])
    assert [(each.later, each.earlier) for each in near_duplicates(bank)] == [(2, 0)]


@pytest.mark.parametrize("format", ["json", "csv", "xlsx", "parquet", "dataset"])
@pytest.mark.parametrize("name", ["passage", "story"])
def test_an_export_gives_the_passage_back(read, tmp_path, format, name):
    bank = read([ASKED | {name: STORY}, ASKED | {"question": "Which is sharp?"}])
    out = exported(tmp_path / ("out" if format == "dataset" else f"out.{format}"), bank, format)
    if format == "dataset":
        out = next(out.rglob("test.jsonl"))
        assert json.loads(out.read_text().splitlines()[0])["input"] == f"{STORY}\n\n{ASKED['question']}"
    again = validate_bank(out).accept()[0]
    assert [(each.passage, each.question, each.extra_json) for each in again] == [
        (each.passage, each.question, each.extra_json) for each in bank
    ]


WORDING = {"question": ASKED["question"]}
LAYOUTS = [
    WORDING | {f"mc_answer{at}": text for at, text in enumerate(TOOLS, 1)} | {"correct_letter": "B"},
    WORDING | {f"choice_{letter}_text": text for letter, text in zip("abcd", TOOLS, strict=True)} | {"answer": "B"},
    WORDING | {"option": TOOLS, "answer": "a drill", "video_idx": "v1"},
    WORDING | {"options": TOOLS, "solution": "<answer>B</answer>", "path": "takes/one.mp4", "time_stamp": "00:05"},
    WORDING | {"options": TOOLS, "answer": "\\boxed{B}", "passage": STORY},
    WORDING | {"options": TOOLS, "answer": "B", "video": "v1", "begin": "0:02", "stop": "0:05"},
    WORDING | {"answer": "a drill", "wrong_answers": ["a saw", "a file", "a vice"], "subtitles": CUES},
    WORDING | {"correct_answer": "a drill", "distractor1": "a saw", "distractor2": "a file", "distractor3": "a vice"},
    WORDING | {"Best Answer": "a drill", "Incorrect Answers": "a saw;a file;a vice"},
]


@pytest.mark.parametrize("record", LAYOUTS)
def test_a_layout_is_read_and_written_back(opened, tmp_path, record):
    [question], layout = opened([record])
    assert (sorted(question.options), key_text(question)) == (sorted(TOOLS), "a drill")
    assert json.loads(exported(tmp_path / "out.json", [question], "original", layout).read_text()) == [record]


def test_a_right_answer_beside_wrong_ones_has_a_place_that_only_its_content_decides(read):
    records = [
        {"question": f"Which is in box {n}?", "answer": "a drill", "distractors": ["x", "y", "z"]} for n in range(200)
    ]
    keys = [each.answer for each in read(records)]
    assert keys == [each.answer for each in read(records[::-1])][::-1]
    assert all(30 < Counter(keys)[letter] < 70 for letter in "ABCD")
    closing = read([each | {"distractors": ["x", "None of the above"]} for each in records])
    assert {each.options[-1] for each in closing} == {"None of the above"}


def test_a_right_answer_that_is_withheld_is_no_option(read):
    records = [{"question": f"Box {n}?", "answer": "hidden", "distractors": ["x", "y"]} for n in range(2)]
    assert {grading_error(each) for each in read(records)} == {"it has no key"}
    assert key_text(read([records[0], records[1] | {"answer": "shown"}])[0]) == "hidden"


def test_right_answers_may_be_a_list_and_one_wrong_answer_is_not_split(read):
    record = WORDING | {"correct_answers": ["a; b"], "wrong_answer": "c; d"}
    one, two = read([record, record | {"correct_answers": ["a", "b"]}])
    assert (sorted(one.options), key_text(one)) == (["a; b", "c; d"], "a; b")
    assert "several answers" in grading_error(two)


def test_the_keys_of_nested_maps_are_no_options(read):
    asked = [{"question": "Which way?\nA. up\nB. down", "answer": "B. down"}]
    bank = read({"52": {"direction": asked}, "52_reverse": {"order": asked}})
    assert [(each.video_id, each.task_type, key_text(each)) for each in bank] == [
        ("52", "direction", "down"),
        ("52_reverse", "order", "down"),
    ]


def test_a_group_whose_only_record_has_no_wording_is_not_lost(read):
    good, bad = [ASKED], [{"options": TOOLS, "answer": "A"}]
    bank = read({"52": {"order": good, "speed": bad, "count": good}, "53": {"order": bad}})
    assert [bool(grading_error(each)) for each in bank] == [False, True, False, True]


@pytest.mark.parametrize(
    ("one", "several"),
    [
        ([0], [0, 2]),
        ("[0]", "[0, 2]"),
        (["A"], ["A", "C"]),
        ("['A']", "['A', 'C']"),
        ("A", "AC"),
        ("A", "CA"),
        ("a", "ac"),
        ([1, 0, 0, 0], [1, 0, 1, 0]),
        ([True, False, False, False], [False, True, True, False]),
        ("A", "a, c"),
        ("A", "A and C"),
        ("A", "A、C"),
        ("A", "(A), (C)"),
        (["a saw"], ["a saw", "a file"]),
    ],
)
def test_a_key_with_several_answers_is_called_that(read, one, several):
    first, second = read([ASKED | {"answer": key} for key in (one, several)])
    assert first.answer == "A"
    assert "several answers" in grading_error(second)


HEADER = "id,question,answer,A,B,C,D\n"


@pytest.mark.parametrize(
    "row",
    ["7,Which?,B,nuts, bolts,nails,pins,", "7,Which?,B,nuts, bolts,nails,pins,tacks", "7,,B,nuts,nails,pins,"],
)
def test_a_bad_row_is_invalid_under_its_id_and_the_others_are_read(read, row):
    bank = read(f"{HEADER}6,Which?,A,saw,file,vice,\n{row}\n8,What?,D,saw,file,vice,awl\n", "bank.csv")
    assert [(each.question_id, bool(grading_error(each))) for each in bank] == [("6", False), ("7", True), ("8", False)]


def test_spare_delimiters_that_can_hide_no_shift_are_harmless(read):
    every_row = f"{HEADER}6,Which?,A,saw,file,vice,,\n7,What?,B,saw,file,vice,awl,\n"
    after_the_key = "question,A,B,answer\nWhich?,saw,file,A\nWhat?,saw,file,B,,\n"
    for text in (every_row, after_the_key):
        assert [each.answer for each in read(text, "bank.csv")] == ["A", "B"]


def test_a_broken_line_is_invalid_and_no_export_passes_it_off_as_a_question(read, tmp_path):
    bank = read(f'{json.dumps(ASKED)}\n{{"question": "Whi\n', "bank.jsonl")
    assert "not valid JSON" in grading_error(bank[1])
    assert len(json.loads(exported(tmp_path / "out.json", bank, "json").read_text())) == 1


@pytest.mark.parametrize(
    "option",
    [
        "Both A and B",
        "both (a) and (c)",
        "(A) & (B)",
        "A+C",
        "a, b and c",
        "A. and B.",
        "Ａ和Ｂ",
        "AB都对",
        "[A] or [B]",
        "Neither a nor b",
        "A y B",
        "Options 1 and 3",
        "Both 1 and 2",
        "Only option c",
        "Same as (A)",
        "All the above",
        "ALL OF\xa0THE ABOVE",
        "None of the options above",
        "all above are true",
        "None of these",
        "The first two",
        "以上都不对",
        "Todas las anteriores",
        "A,B",
        "b and c only",
        *(
            "'A' and 'B'",
            "**A** or **C**",
            "Opt. A and Opt. B",
            "(A)(B)",
            "AC",
            "A-C",
            "A through C",
            "A ve B",
            "А и Б",
        ),
        *("All except B", "1 and 2 are correct", "The first and second options", "All of the following"),
    ],
)
def test_options_that_name_others_keep_their_order(option):
    assert refer_to_each_other(["a saw", "a drill", option])


@pytest.mark.parametrize(
    "option",
    [
        "a cup and a pan",
        "1 and 2",
        "vitamin C",
        "the shelf above",
        "answer a call",
        "I and my dog",
        "A bee",
        "x + y",
        "9 J/K",
    ],
)
def test_other_options_may_be_rotated(option):
    assert not refer_to_each_other(["a saw", "a drill", option])
