"""A trial reads a file only as far as its limit, and reads those questions as the whole file would give them."""

import csv
import gzip
import io
import json

import pyarrow
import pyarrow.parquet
import pytest

from hardbank.clients.formats.banks import first_questions
from hardbank.clients.formats.banks.first_questions import Limit, read_first
from hardbank.clients.formats.banks.reader import Builder, validate_bank
from hardbank.clients.sdk import BankMapping, InvalidInputError
from tests.support import banks

COUNT = 600
RECORDS = [
    {
        "id": f"q{at}",
        "question": f"Which colour is\nbox {at}, the café's?",
        **dict(zip("ABCD", banks.COLOURS, strict=True)),
        "answer": "ABCD"[at % 4],
        "task_type": "rare" if at % 100 == 99 else "common",
    }
    for at in range(COUNT)
]


def as_csv(records):
    text = io.StringIO()
    csv.writer(text).writerows([records[0].keys(), *(each.values() for each in records)])
    return text.getvalue().encode()


def as_parquet(records):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), sink := io.BytesIO())
    return sink.getvalue()


WRITERS = {
    "bank.json": lambda records: json.dumps(records, ensure_ascii=False).encode(),
    "indented.json": lambda records: json.dumps(records, indent=2).encode("utf-8-sig"),
    "bank.jsonl": lambda records: "\n".join(map(json.dumps, records)).encode(),
    "bank.csv": as_csv,
    "bank.csv.gz": lambda records: gzip.compress(as_csv(records)),
    "bank.parquet": as_parquet,
    "wrapped.json": lambda records: json.dumps({"questions": records}).encode(),
    "wide.csv": lambda records: as_csv(records).decode().encode("utf-16"),
}
READ_WHOLE = ("wrapped.json", "wide.csv")


@pytest.fixture(autouse=True)
def small_window(monkeypatch):
    monkeypatch.setattr(first_questions, "_FIRST_WINDOW", 2048)


def first(path, count, *task_types):
    return read_first(path, BankMapping(), None, Limit(count, task_types)).accept()[0]


@pytest.mark.parametrize("name", WRITERS)
def test_the_first_questions_are_those_of_the_whole_file(name, tmp_path, monkeypatch):
    (path := tmp_path / name).write_bytes(WRITERS[name](RECORDS))
    whole = validate_bank(path).accept()[0]
    for count in (*(() if name in READ_WHOLE else range(6, 36)), 200, COUNT + 1):
        assert first(path, count) == whole[:count]
    assert first(path, 2, "rare") == whole[:200]

    built, build = [], Builder.question
    monkeypatch.setattr(Builder, "question", lambda self, entry: built.append(1) or build(self, entry))
    first(path, 3)
    assert len(built) < 40 or name in READ_WHOLE


@pytest.mark.parametrize("name", ["bank.json", "bank.jsonl", "bank.csv"])
def test_only_a_fault_within_the_limit_refuses_a_trial(name, tmp_path):
    records = [*RECORDS[:4], RECORDS[4] | {"id": "q0"}, *RECORDS[5:8]]
    (path := tmp_path / name).write_bytes(WRITERS[name](records)[:-30])

    assert len(first(path, 4)) == 4
    with pytest.raises(InvalidInputError):
        first(path, 5)


def test_it_reads_on_until_the_form_of_the_keys_is_settled(tmp_path):
    records = [each | {"answer": 1 + at % 3 if at < 300 else 4} for at, each in enumerate(RECORDS)]

    assert [each.answer for each in first(banks.write(tmp_path / "bank.json", records), 3)] == ["A", "B", "C"]


def test_a_folders_second_file_is_not_begun_before_its_first_has_ended(tmp_path):
    for name, part in (("a", RECORDS[:100]), ("b", RECORDS[100:])):
        (tmp_path / f"{name}.csv").write_bytes(as_csv(part))

    for count in (30, 130):
        assert first(tmp_path, count) == validate_bank(tmp_path).questions[:count]
