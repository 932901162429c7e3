"""Each reader gives a result or a clear error, whatever the bytes. `make fuzz` searches further."""

import json
import random
import re
from contextlib import suppress
from itertools import product

import pyarrow.parquet
import pytest

from hardbank.clients.formats.banks.reader import read_bank, validate_bank
from hardbank.shared.domain.axes import BEFORE_AFTER, axis_words
from hardbank.shared.domain.bank_checks import check_questions
from hardbank.shared.domain.identity import derived_id
from hardbank.shared.domain.option_references import refer_to_each_other
from hardbank.shared.errors import InvalidInputError
from hardbank.v1.question_pb2 import Axis
from tests.fuzz.mutations import mutated
from tests.fuzz.readers import READERS, valid_inputs
from tests.support.bank_files import save


@pytest.mark.parametrize("name", READERS)
def test_any_bytes_give_a_result_or_a_clear_error(tmp_path, name):
    chance, valid = random.Random(name), valid_inputs(name)
    changed = [mutated(valid[number % len(valid)], chance, 8192) for number in range(150)]
    raw = [bytes([number]) + chance.randbytes(chance.choice((0, 4, 40))) for number in range(15)]
    for data in valid:  # A sample that is refused would leave its format's reader untried.
        READERS[name](data, tmp_path)
    read = 0
    for data in (*changed, *raw):
        try:
            READERS[name](data, tmp_path)
            read += 1
        except InvalidInputError as error:
            assert str(tmp_path) in str(error), data
        except Exception as error:
            error.add_note(f"The input: {data!r}")
            raise
    assert read > 10  # Or the changes are too coarse to get past the first checks.


@pytest.mark.slow
@pytest.mark.parametrize("name", READERS)
def test_a_huge_or_odd_number_in_place_of_any_value_gives_a_result_or_a_clear_error(tmp_path, name):
    documents = [data for data in valid_inputs(name) if data[1:2] in b"[{"]
    assert documents
    for data, number in product(documents, (b"9" * 400, b"NaN", b"-1e999")):
        for value in re.finditer(rb'"(?:[^"\\]|\\.)*+"|-?[0-9.]+', data):
            with suppress(InvalidInputError):
                READERS[name](data[: value.start()] + number + data[value.end() :], tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["banks", "predictions", "subtitles"])
def test_half_a_surrogate_pair_in_any_string_gives_a_result_or_a_clear_error(tmp_path, name):
    """Python's JSON parser lets it through, and protobuf does not."""
    documents = [data for data in valid_inputs(name) if data[1:2] in b"[{"]
    assert documents
    for data in documents:
        for string in re.finditer(rb'"(?:[^"\\]|\\.)*+(")', data):
            with suppress(InvalidInputError):
                READERS[name](data[: string.start(1)] + b"\\ud800" + data[string.start(1) :], tmp_path)


QUESTION = {"question": "Which?", "options": ["x", "y"], "answer": "A"}
# Each took quadratic time or worse: minutes, at these sizes. The limit is only there to end such a test.
LONG_RUNS = {
    "open_quotes.csv": "question,a0,a1,answer\n" + ('a","' + "b" * 600 + "\n") * 8000,
    "empty_columns.csv": "question,a0,a1,answer" + "," * 100_000 + "\n" + "Which?,x,y,A\n" * 4000,
    "copies.csv": "question,a0,a1,answer\n" + "Which?,x,y,A\n" * 6000,
    "key.json": [QUESTION | {"answer": "A" + " " * 250_000 + "B"}],
    "key_in_brackets.json": [
        QUESTION | {"answer": "[the_person_who_came_in_first_and_then_left_the_room_before_noon]."}
    ],
    "image_marks.json": [QUESTION | {"question": "![](a" * 50_000}],
    "image_tags.json": [QUESTION | {"question": "<img " * 50_000}],
    "quotes.json": [QUESTION | {"question": "Before " + "‘ " * 60_000}],
    "option.json": [QUESTION | {"options": ["x", "*" * 250_000]}],
    "shared.json": json.dumps([{**dict.fromkeys(map(str, range(50_000)), 1), "questions": [QUESTION] * 20_000}]),
}


@pytest.mark.slow
@pytest.mark.timeout(60)
@pytest.mark.parametrize("name", LONG_RUNS)
def test_a_long_run_does_not_hang_the_reading_of_a_bank(tmp_path, name):
    with suppress(InvalidInputError):
        reading = validate_bank(save(tmp_path / name, LONG_RUNS[name]))
        list(check_questions(reading.questions, reading.files))
        refer_to_each_other(reading.questions[0].options)
        axis_words(reading.questions[0].question, Axis(name=BEFORE_AFTER))


@pytest.mark.slow
@pytest.mark.timeout(60)
@pytest.mark.parametrize("repeated", ["\n", " ", "\n ", "*", "-"])
def test_a_model_that_repeats_itself_does_not_hang_the_reading_of_its_reply(tmp_path, repeated):
    READERS["replies"](f"\0So{repeated * (250_000 // len(repeated))}on".encode(), tmp_path)


@pytest.mark.slow
def test_a_parquet_file_with_any_byte_of_its_footer_changed_is_read_whole_or_refused(tmp_path):
    """Some such changes make pyarrow abort the process, and others make it drop rows."""
    pyarrow.parquet.write_table(
        pyarrow.Table.from_pylist([QUESTION] * 9), path := tmp_path / "b.parquet", store_schema=False, row_group_size=5
    )
    data, sizes = path.read_bytes(), set()
    for at, byte in product(range(-8 - int.from_bytes(data[-8:-4], "little"), -8), b"\0\4"):
        path.write_bytes(data[:at] + bytes([byte]) + data[at + 1 :])
        with suppress(InvalidInputError):
            sizes.add(len(read_bank(path)))
    assert sizes == {9}


def test_copies_get_the_ids_that_they_always_had(tmp_path):
    bank = read_bank(save(tmp_path / "b.json", [QUESTION] * 5))
    ids = [each.question_id for each in bank]
    assert ids == [derived_id(each, ids[:at]) for at, each in enumerate(bank)]


def test_the_rows_after_an_unclosed_quote_are_each_read(tmp_path):
    rows = ["One?,x,y,A", 'Two?,"x,y,A', "Three?,x,y,A", 'a","b', "Five?,x,y,A", '"Six\nor so?",x,y,A', "Seven?,x,y,B"]
    bank = read_bank(save(tmp_path / "b.csv", "\n".join(["question,a0,a1,answer", *rows])))
    assert [each.row for each in bank if each.unreadable] == [3, 5]
    assert bank[5].question == "Six\nor so?"
