"""Input past a limit, and damaged files."""

import gzip
import json
import random
import zipfile

import pytest

from hardbank.clients.formats.banks.reader import read_bank
from hardbank.clients.formats.predictions.reader import read_predictions
from hardbank.shared import limits
from hardbank.shared.errors import InvalidInputError
from tests.support.bank_files import save

RECORDS = [{"id": f"q{at}", "question": "Which?", "a0": "x", "a1": "y", "answer": "A"} for at in range(60)]
ROWS = [list(RECORDS[0]), *(list(record.values()) for record in RECORDS)]
SAMPLES = {
    "b.json": RECORDS,
    "b.jsonl": RECORDS,
    "b.parquet": RECORDS,
    "b.xlsx": ROWS,
    "b.csv": "\n".join(map(",".join, ROWS)),
}


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize(
    ("limit", "cause"), [("MAX_QUESTIONS", "rows"), ("MAX_COLUMNS", "columns"), ("MAX_FILE_BYTES", "larger")]
)
def test_each_format_keeps_the_limits(tmp_path, monkeypatch, name, limit, cause):
    path = save(tmp_path / name, SAMPLES[name])
    assert len(read_bank(path)) == 60
    monkeypatch.setattr(limits, limit, 4)
    with pytest.raises(InvalidInputError, match=cause):
        read_bank(path)


def test_what_unpacks_too_far_is_refused(tmp_path, monkeypatch):
    large = [{**RECORDS[0], "id": str(at), "question": "x" * 30_000} for at in range(9)]
    paths = [
        save(tmp_path / "b.parquet", large),
        save(tmp_path / "b.xlsx", [["x" * 30_000 + str(at)] for at in range(9)]),
    ]
    with zipfile.ZipFile(tmp_path / "b.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("b.json", json.dumps(large))
    (tmp_path / "b.json.gz").write_bytes(gzip.compress(json.dumps(large).encode()))
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 100_000)
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 100_000)
    for path in [*paths, tmp_path / "b.zip", tmp_path / "b.json.gz"]:
        assert path.stat().st_size < 100_000
        with pytest.raises(InvalidInputError, match="larger than"):
            read_bank(path)


@pytest.mark.parametrize("inner", ["../b.json", "/b.json", "C:\\b.json", "a/" * 600 + "b.json"], ids=range(4))
def test_a_path_in_a_zip_must_stay_inside_and_be_short(tmp_path, inner):
    with zipfile.ZipFile(tmp_path / "b.zip", "w") as archive:
        archive.writestr(inner, json.dumps(RECORDS))
    with pytest.raises(InvalidInputError, match=r"leads out|longer than"):
        read_bank(tmp_path / "b.zip")


def test_a_long_cell_and_deep_groups_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CELL_LENGTH", 1000)
    with pytest.raises(InvalidInputError, match="row 62: a cell is longer than 1,000"):
        read_bank(save(tmp_path / "b.csv", SAMPLES["b.csv"] + "\n" + "x" * 1001))
    with pytest.raises(InvalidInputError, match="more than 16 levels"):
        read_bank(save(tmp_path / "b.json", "[" * 30 + json.dumps(RECORDS) + "]" * 30))


@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_file_is_read_or_refused_and_never_crashes(tmp_path, name):
    sample = SAMPLES[name]
    sound = save(tmp_path / name, sample[:100] if isinstance(sample, str) else sample[:3]).read_bytes()
    chance, refused = random.Random(7), 0
    for _ in range(40):
        at = chance.randrange(len(sound))
        (tmp_path / name).write_bytes(
            sound[:at] + chance.choice([b"", b'"', b"\xff", b"[]", b"\n"]) + sound[at + chance.choice([1, 9, 999]) :]
        )
        for read in (read_bank, read_predictions):
            try:
                read(tmp_path / name)
            except InvalidInputError:
                refused += 1
    assert refused
