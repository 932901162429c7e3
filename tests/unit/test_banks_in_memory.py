"""Records, data frames and datasets are read as their files are."""

import json

import numpy
import pandas
import pytest

from hardbank.clients.formats.banks.memory import name_of, validate_records
from hardbank.clients.formats.banks.reader import validate_bank
from hardbank.clients.sdk import BankMapping, InvalidInputError
from tests.support import banks

RECORDS = [
    {"id": 10 + at, "question": f"Box {at}?", "choices": banks.COLOURS, "answer": at % 4, "weight": at / 2 or None}
    for at in range(8)
]


def read(data, **mapping):
    return validate_records(data, BankMapping(**mapping), None).accept()[0]


def dataset(records=RECORDS):
    import datasets

    return datasets.Dataset.from_list(records)


def with_arrays():
    return pandas.DataFrame([each | {"choices": numpy.array(each["choices"])} for each in RECORDS])


@pytest.mark.parametrize(
    "make",
    [
        lambda: RECORDS,
        lambda: (each | {"answer": numpy.int8(each["answer"]), "choices": tuple(each["choices"])} for each in RECORDS),
        lambda: {name: [each[name] for each in RECORDS] for name in RECORDS[0]},
        with_arrays,
        lambda: with_arrays().set_index("id"),
        lambda: with_arrays().astype({"weight": "Float64", "answer": "Int64", "question": "category"}),
        lambda: with_arrays().to_dict("records"),
        dataset,
        lambda: dataset().with_format("numpy"),
        lambda: dataset(RECORDS[::-1]).sort("id"),
        lambda: dataset().to_iterable_dataset(),
        lambda: dataset().data.table,
    ],
)
def test_each_form_gives_the_questions_of_the_file(make, tmp_path):
    assert read(make()) == validate_bank(banks.write(tmp_path / "bank.json", RECORDS)).accept()[0]


def test_a_frame_of_a_csv_with_empty_cells_shows_the_options_as_the_file_does(tmp_path):
    (file := tmp_path / "bank.csv").write_text("question,A,B,C,answer\nOne and one?,1,2,3,B\nTwo and two?,4,5,,A\n")

    assert [list(each.options) for each in read(pandas.read_csv(file))] == [["1", "2", "3"], ["4", "5"]]


def test_an_option_that_pandas_took_for_an_empty_cell_gets_a_warning(tmp_path):
    import datasets

    (file := tmp_path / "bank.csv").write_text("question,A,B,C,answer\nWho?,Ada,Bo,Cy,B\nWhich?,One,Both,None,A\n")

    def warned(data):
        reading = validate_records(data, BankMapping(), None)
        return [each.row for each in reading.problems if "keep_default_na" in each.message]

    frame = pandas.read_csv(file)
    loaded = datasets.Dataset.from_csv(str(file), cache_dir=str(tmp_path))
    assert [warned(each) for each in (frame, frame.to_dict("records"), loaded)] == [[2]] * 3
    assert warned(pandas.read_csv(file, keep_default_na=False)) == []


def test_the_subsets_and_splits_of_a_dataset_are_banks_of_their_own():
    import datasets

    def part(subset, split):
        info = datasets.DatasetInfo(builder_name="parquet", dataset_name="quiz", config_name=subset)
        return datasets.Dataset.from_list(RECORDS, info=info, split=split)

    parts = [part("law", "test"), part("default", "test"), datasets.DatasetDict(dev=part("law", "dev")), dataset()]
    assert list(map(name_of, parts)) == ["quiz-law-test", "quiz-test", "quiz-law-dev", "questions"]


def test_a_datasets_lettered_classes_settle_its_keys_and_its_splits_are_not_mixed():
    import datasets

    two = dataset(RECORDS[1:3])
    with pytest.raises(InvalidInputError, match="could count from 0"):
        read(two)
    lettered = two.cast_column("answer", datasets.ClassLabel(names=list("ABCD")))

    assert [each.answer for each in read(datasets.DatasetDict(test=lettered))] == ["B", "C"]
    with pytest.raises(InvalidInputError, match='the splits "dev", "test"'):
        read(datasets.DatasetDict(dev=two, test=two))


@pytest.mark.parametrize("change", [{"question": None}, {"choices": 7}, {"id": 10}, {"weight": float("inf")}])
def test_a_bad_row_gets_the_files_error(change, tmp_path):
    records = [*RECORDS[:2], *[RECORDS[2] | change] * 3]
    (file := tmp_path / "bank.json").write_text(json.dumps(records))
    with pytest.raises(InvalidInputError) as of_file:
        validate_bank(file).accept()
    with pytest.raises(InvalidInputError) as of_list:
        read(records)

    assert str(of_list.value) == str(of_file.value).replace(str(file), "the list")
    assert "row 3" in str(of_list.value)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (
            lambda: [RECORDS[2] | {"question": object()}],
            'row 1: "question" holds a value of the type object',
        ),
        (lambda: pandas.concat([with_arrays()] * 2, axis=1), 'the column "id" appears twice'),
        (lambda: ["What?", "Why?"], "the bank holds no questions"),
        (lambda: pandas.DataFrame({"a": [1], "b": [2]}), "no field holds a question"),
    ],
)
def test_what_no_file_could_hold_is_refused(make, message):
    with pytest.raises(InvalidInputError, match=message):
        read(make())
