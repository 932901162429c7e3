"""Reading recorded predictions. The samples are model-written."""

import json

import pytest

from hardbank.clients.formats.banks import read_bank
from hardbank.clients.formats.predictions import read_predictions
from hardbank.shared import limits
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.questions import key_index
from tests.support.data import public


@pytest.fixture
def read(tmp_path):
    def read(content, name="p.json"):
        (tmp_path / name).write_text(content, "utf-8")
        return [
            (prediction.question_id, kind := prediction.WhichOneof("value"), kind and getattr(prediction, kind))
            for prediction in read_predictions(tmp_path / name)
        ]

    return read


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.json", '{"1": "B", "2": null}'),
        ("p.json", '{"1": {"prediction": "B", "answer": "A"}, "2": {"answer": "A"}}'),
        ("p.json", '[{"id": 1, "answer": "B"}, {"id": 2.0, "answer": " "}, {"id": 1, "answer": "B"}]'),
        ("p.jsonl", '{"question_id": "1", "reply": "B"}\n\n{"question_id": "2", "reply": NaN}\n'),
        ("p.csv", "Run 3\n\nQuestion ID;Answer;Prediction\n1.0;A;B\n;;\n2;A;\n"),
        ("p.tsv", "id\tpred\n1\tB\n2\n"),
    ],
)
def test_every_layout_gives_the_prediction_and_never_the_key(read, name, content):
    assert read(content, name) == [("1", "text", "B"), ("2", None, None)]


def test_a_single_json_line_is_a_record(read):
    assert read('{"question_id": "q", "prediction": 0}', "p.jsonl") == [("q", "index", 0)]


def test_nextqa_ids_are_joined(read):
    assert read("video,qid,prediction\n17,3,B\n", "p.csv") == [("17_3", "text", "B")]


def test_digits_are_numerals_only_in_a_file_of_nothing_else(read):
    assert read('{"a": 2, "b": 2.0, "c": "2", "d": "B"}')[:3] == [
        ("a", "index", 2),
        ("b", "index", 2),
        ("c", "text", "2"),
    ]
    assert read("id,pred\na,007\nb,2.0\nc,\nd,-1\n", "p.csv") == [
        ("a", "numeral", "007"),
        ("b", "numeral", "2"),
        ("c", None, None),
        ("d", None, None),
    ]


def test_one_stray_cell_leaves_the_numerals_alone(read):
    rows = read("id,pred\na,timed out\nb,#DIV/0!\n" + "".join(f"q{row},1\n" for row in range(10)), "p.csv")
    assert rows[:3] == [("a", "text", "timed out"), ("b", None, None), ("q0", "numeral", "1")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no predictions"),
        ('["A", "B"]', "row 1: a prediction must be an object"),
        ('{"a": "A", "a": "B"}', '"a" appears twice'),
        ('[{"id": "a", "pred": 1}, {"id": "a", "pred": 2}]', "row 2: .*another answer, in row 1"),
        ('{"id": "a", "pred": 1}\n{"id": "b",\n', "line 2.*not valid JSON"),
        ('[{"pred": 1}]', "row 1: it has no question_id"),
        ('{"a": true}', 'id "a": the prediction must be text'),
        ('{"a": 99999999999}', "too large for an index"),
        ('{"a": "\\ud800"}', "surrogate"),
        ('{"a": {"score": 1}}', "no field holds"),
        ('[{"id": "a", "options": ["x", "y"], "answer": "A"}]', "likely the key"),
        ('[{"id": "a", "gpt_guess": "B", "answer": "A"}]', "likely the key"),
        pytest.param(json.dumps({"a": "x" * (limits.MAX_TEXT_LENGTH + 1)}), "the limit is 65,536", id="long"),
    ],
)
def test_faults_name_the_file_and_place(read, content, cause):
    with pytest.raises(InvalidInputError, match=rf"p\.json.*{cause}"):
        read(content)


def test_hga_has_its_published_score():
    keys = {question.question_id: key_index(question) for question in read_bank(public("nextqa/val.csv"))}
    predictions = read_predictions(public("nextqa/hga-val.json"))
    assert sum(prediction.index == keys[prediction.question_id] for prediction in predictions) == 2485
