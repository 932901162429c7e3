"""Reading native and NExT-QA banks. The samples are model-written."""

import json
from collections import Counter

import pytest

from hardbank.clients.formats.banks.reader import read_bank
from hardbank.clients.formats.containers import reader as containers
from hardbank.clients.formats.containers.records import Format, Record, Shape, Source
from hardbank.shared.documents.native import to_native
from hardbank.shared.domain.questions import LETTERS, grading_error
from hardbank.shared.errors import InvalidInputError
from hardbank.v1.question_pb2 import Question
from tests.support.data import public

HEADER = "video,width,question,answer,qid,type,a0,a1,a2,a3\n"
ROW = "17,640,what is it,2,3,DO,None,NA,null,007\n"


@pytest.fixture
def read(tmp_path):
    def read(content, name="bank.json"):
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
        return read_bank(tmp_path / name)

    return read


def record(**fields):
    return {"question": "What?", "options": ["cup", "fork", "pan"], "answer": "A", **fields}


def test_the_native_record_comes_back_field_for_field(read):
    written = {
        "question_id": "q1",
        "video_id": "v1",
        "task_type": "Action Recognition",
        "question": "What does she do before she sits?",
        "options": ["A. opens the fridge", "B. washes a cup"],
        "answer": "A",
        "source_nodes": ["n1"],
        "difficulty": "hard",
        "family": None,
        "skill_target": None,
        "sub_pattern": "temporal_reasoning_failure",
        "mirror": {"question": "And after?", "options": ["A. opens the fridge", "B. washes a cup"], "answer": "B"},
        "row": {"notes": [1, None, "é"]},
    }
    [question] = read([written])
    assert (question.options[1], question.mirror.options[0], question.row) == ("washes a cup", "opens the fridge", 1)
    assert list(to_native(question).items()) == list(written.items())


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (["(a) cup", "(b) fork"], ["cup", "fork"]),
        (["A.杯子", "B、叉子"], ["杯子", "叉子"]),
        (["B. cup", "A. fork"], None),
        (["A. Lincoln", "Washington"], None),
        (["A.D. 100", "B.C. 100"], None),
    ],
)
def test_labels_go_only_when_they_run_in_order(read, written, expected):
    assert read([record(options=written)])[0].options == (expected or written)


@pytest.mark.parametrize("key", ["B", "b", " B ", "(B)", "B.", "B. fork", "fork", "Fork."])
def test_the_forms_of_a_key(read, key):
    assert read([record(answer=key)])[0].answer == "B"


@pytest.mark.parametrize("key", [None, "", "NA", "D", "d", "(D)", "A. fork", "A spoon", "AB", -1, 7, "?"])
def test_an_unusable_key_is_kept_and_stays_unusable(read, key):
    [question] = read([record(answer=key)])
    assert question.answer == ("" if key is None else str(key))
    assert grading_error(question)
    assert grading_error(read([to_native(question)])[0])


def test_label_and_text_are_kept_apart(read):
    questions = read([record(options=list("CADB")), record(options=[1989, 1990], answer=1990), record(options=None)])
    assert [question.answer for question in questions[:2]] == ["A", "B"]
    assert grading_error(questions[2]) == "it has fewer than two options"


def test_numbers_keep_their_spelling(read):
    [question] = read('[{"question_id": 7, "video_id": 12.0, "question": "?", "options": [2.50, 3], "Answer": "A"}]')
    assert (question.question_id, question.video_id, question.answer) == ("7", "12", "A")
    assert question.options == ["2.50", "3"]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (record(answer=1), "count from 0"),
        (record(options=["2", "3", "4", "5"], answer="3"), "count from 0"),
        (record(options=["the", "a"], answer="a"), "both the label"),
        ("text", "must be an object"),
        (record(question=" "), "no text"),
        (record(options="cup"), "options must be a list"),
        (record(options=[["cup"]]), "must be text"),
        (record(answer=True), "answer must be text"),
        (record(question="\ud800"), "surrogate"),
        (record(**{"\ud800": 1}), "surrogate"),
        (record(score=[float("nan")]), "NaN"),
        (record(deep=json.loads("[" * 100 + "]" * 100)), "nested"),
        (record(clip={"start": 1}), "end of clip"),
        (record(clip={"start": 10**400, "end": 1}), "start of clip"),
        (record(clip={"start": 2, "end": 1}), "no stretch"),
        (record(evidence=[3]), "must be an object"),
        (record(mirror={"options": []}), "mirror has no question"),
    ],
)
def test_a_faulty_record_is_invalid_and_refuses_the_bank_only_where_most_are(read, bad, cause):
    good, faulty = read([record(question_id="q1"), bad])
    assert (grading_error(good), faulty.row) == (None, 2)
    assert cause in grading_error(faulty)
    with pytest.raises(InvalidInputError, match=rf"bank\.json, row 2: .*{cause}"):
        read([record(question_id="q1"), bad, bad])


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        ("", "b.json", "empty"),
        ("[]", "b.json", "no questions"),
        ('[\n{"a": }]', "b.json", "line 2, column 7: not valid JSON"),
        ("{}", "b.json", "no questions"),
        pytest.param("[" * 100_000, "b.json", "nested", id="deep"),
        ('[{"answer": "A", "answer": "B"}]', "b.json", "appears twice"),
        ("name,age\nAda,36\n", "b.csv", "--field question=COLUMN"),
        (HEADER + '18,640,"what,0,1,DO,a,b\n', "b.csv", "row 2: a quotation mark"),
        (HEADER + "18,640,what, then,0,1,DO,a,b,c,d\n", "b.csv", "row 2: it has 11 cells"),
        (HEADER + ROW + "\n" + ROW, "b.csv", "row 4: .*already used in row 2"),
        (HEADER + ROW.replace("17", "4.01E+09"), "b.csv", "row 2: a spreadsheet has rounded"),
    ],
)
def test_a_faulty_file_is_refused(read, content, name, cause):
    with pytest.raises(InvalidInputError, match=f"{name}.*{cause}"):
        read(content, name)


@pytest.mark.parametrize(
    ("content", "row"),
    [
        (HEADER + ROW, 2),
        ((HEADER + ROW).replace(",", ";"), 2),
        ((HEADER + ROW).replace(",", "\t"), 2),
        ("\ufeffMy bank, v2\r\n\r\n" + HEADER + ",,,\n" + ROW + HEADER, 5),
        (HEADER.replace("question,answer", " Question , ANSWER") + ROW, 2),
        (HEADER + ROW.replace("2,3", "２,3"), 2),
        (HEADER + ROW.replace("17,", "17.0,").replace("2,3", "2.0,3.0"), 2),
    ],
)
def test_nextqa_as_people_save_it(read, content, row):
    assert read(content, "bank.csv") == [
        Question(
            question_id="17_3",
            video_id="17",
            task_type="DO",
            question="what is it",
            options=["None", "NA", "null", "007"],
            answer="C",
            extra_json='{"width": "640"}',
            row=row,
        )
    ]


def test_a_video_id_loses_its_thousands_separators(read):
    assert read(HEADER + ROW.replace("17", '"4,010,069,381"'), "bank.csv")[0].question_id == "4010069381_3"


def test_empty_cells_and_bad_indices_never_shift_a_key(read):
    rows = ["1,,q,1,1,,a,b,,", "1,,q,2,2,,a,,c,", "1,,q,2,3,,a,b,,", "1,,q,-1,4,,a,b,,"]
    questions = read(HEADER + "\n".join(rows), "bank.csv")
    assert [(question.answer, len(question.options)) for question in questions] == [
        ("B", 2),
        ("C", 3),
        ("2", 2),
        ("-1", 2),
    ]
    assert [bool(grading_error(question)) for question in questions] == [False, True, True, True]


def test_a_number_among_text_keys_is_not_taken_for_an_index(read):
    questions = read(HEADER + "1,,q,cup,1,,cup,pan\n1,,q,pan,2,,cup,pan\n1,,q,2,3,,1,2,3", "bank.csv")
    assert [question.answer for question in questions] == ["A", "B", "B"]


def test_an_extra_field_never_replaces_a_native_one():
    written = to_native(Question(question="?", options=["a", "b"], answer="A", extra_json='{"answer": "B"}'))
    assert (written["answer"], written["extra_answer"]) == ("A", "B")


def test_nextqa_val_has_its_published_counts_and_keys():
    bank = read_bank(public("nextqa/val.csv"))
    published = json.loads(public("nextqa/hga-val.json").read_text())
    assert {question.question_id: question.answer for question in bank} == {
        question_id: LETTERS[entry["answer"]] for question_id, entry in published.items()
    }
    assert Counter(question.task_type for question in bank).most_common(2) == [("CW", 1924), ("TN", 895)]
    assert not any(map(grading_error, bank))


def test_a_new_format_needs_only_its_entry_in_the_list(tmp_path, monkeypatch):
    def read(data, name, is_header, sheet):
        return [Source(name, Shape(container="toy"), [Record(1, json.loads(data.removeprefix(b"TOY")))])]

    monkeypatch.setattr(containers, "FORMATS", (*containers.FORMATS, Format((".toy",), b"TOY", read)))
    (tmp_path / "bank.toy").write_bytes(b'TOY{"question": "Which?", "choices": ["pear", "brick"], "answer": "B"}')
    [question] = read_bank(tmp_path)
    assert (question.question, question.options, question.answer) == ("Which?", ["pear", "brick"], "B")
