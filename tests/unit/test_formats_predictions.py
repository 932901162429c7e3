"""Reading recorded predictions. The samples are model-written."""

import json

import pytest

from hardbank.clients.formats.banks.reader import read_bank
from hardbank.clients.formats.predictions.reader import read_predictions
from hardbank.shared import limits
from hardbank.shared.domain.questions import key_index
from hardbank.shared.errors import InvalidInputError
from hardbank.v1.question_pb2 import Question
from tests.support.bank_files import save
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


@pytest.mark.slow
def test_mmlu_pro_is_its_own_recording():
    path = public("mmlu_pro/llama3-70b.zip")
    bank = read_bank(path)
    pairs = list(zip(bank, read_predictions(path, bank), strict=True))
    assert all(question.question_id == prediction.question_id for question, prediction in pairs)
    assert sum(question.answer == prediction.text for question, prediction in pairs) == 6258
    assert sum(not prediction.WhichOneof("value") for _, prediction in pairs) == 814


def inspect_sample(sample_id, reply, answer="", stop_reason="stop", **fields):
    """The fields that we read. tests/interop checks them against the tool's own logs."""
    output = {"choices": [{"message": {"content": reply}, "stop_reason": stop_reason}]}
    scores = {"choice": {"answer": answer}}
    return {
        "id": sample_id,
        "input": f"Q{sample_id}?",
        "choices": ["7", "0"],
        "output": output,
        "scores": scores,
        **fields,
    }


@pytest.mark.timeout(60)  # Only to end the test, should it take quadratic time again.
def test_an_inspect_choice_of_many_dashes_is_refused(read):
    samples = [inspect_sample(1, "ANSWER: B", "B", choices=["7", "-" * 250_000 + "ab"])]
    with pytest.raises(InvalidInputError, match="250,002 characters"):
        read(json.dumps({"status": "success", "eval": {}, "samples": samples}))


def test_an_inspect_log_gives_the_text_that_was_picked(read):
    samples = [
        inspect_sample(1, "ANSWER: A", "B"),
        inspect_sample(1, "ANSWER: A", "A", epoch=2),
        inspect_sample(2, "I pick (A)."),
        inspect_sample(3, "Perhaps the answer is B", stop_reason="max_tokens"),
        inspect_sample(4, "", error={"message": "503"}),
    ]
    assert read(json.dumps({"status": "success", "eval": {}, "samples": samples})) == [
        ("1", "text", "0"),
        ("2", "text", "7"),
        ("3", None, None),
        ("4", None, None),
    ]


def test_an_lm_eval_log_gives_the_likeliest_choice_or_the_reply(read):
    replies = [[["-2.5", "False"], ["-0.1", "True"]], [["-1", "False"], ["-1", "False"]], ["B"], ["[invalid]"]]
    lines = [
        json.dumps(
            {"doc_id": at, "doc": {"id": f"q{at}", "pred": "A"}, "filtered_resps": each, "resps": [["It is a cup"]]}
        )
        for at, each in enumerate(replies)
    ]
    assert [value for _, _, value in read("\n".join(lines), "samples.jsonl")] == [1, None, "B", "It is a cup"]
    assert read(lines[0], "samples.jsonl") == [("q0", "index", 1)]


def test_a_log_with_its_own_numbering_is_matched_by_its_questions(tmp_path):
    bank = [
        Question(question_id=name, question=text, options=["0", "7"]) for name, text in [("0", "Q1?"), ("2", "Q9?")]
    ]
    log = {"status": "success", "eval": {}, "samples": [inspect_sample(1, "", "A"), inspect_sample(2, "", "A")]}
    first, second = read_predictions(save(tmp_path / "log.json", log), bank)
    assert (first.question_id, first.text) == ("0", "7")
    assert second.question_id != "2"


def test_shuffled_choices_that_are_letters_keep_their_meaning(tmp_path):
    bank = [Question(question_id="1", question="Q1?", options=["B", "A"])]
    log = {"status": "success", "eval": {}, "samples": [inspect_sample(1, "", "A", choices=["A", "B"])]}
    assert read_predictions(save(tmp_path / "log.json", log), bank)[0].index == 1


def test_a_letter_for_options_in_another_order_is_no_answer(tmp_path):
    bank = [Question(question_id="q", question="Which?", options=["cup", "pan"])]
    path = save(tmp_path / "p.json", [{"id": "q", "question": "Which?", "options": ["pan", "cup"], "pred": "A"}])
    warnings = []
    assert not read_predictions(path, bank, warnings.append)[0].WhichOneof("value")
    assert "another order" in warnings[0]


def test_a_twin_that_the_bank_has_dropped_does_not_take_the_other_twins_id(tmp_path):
    quoted = {"question": "Why?", "options": ["so", "no"]}
    path = save(tmp_path / "p.json", [{"id": "1", "pred": "A", **quoted}, {"id": "2", "pred": "B", **quoted}])
    predictions = read_predictions(path, [Question(question_id="2", **quoted)])
    assert [(each.question_id, each.text) for each in predictions] == [("1", "A"), ("2", "B")]


def test_a_bank_with_a_column_for_each_option_is_no_file_of_predictions(read):
    with pytest.raises(InvalidInputError, match="likely the key"):
        read("id,question,A,B,answer\n1,Why?,so,no,A\n", "p.csv")
