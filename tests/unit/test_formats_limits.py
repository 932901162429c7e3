"""Input past a limit."""

import gzip
import io
import json
import tracemalloc
import zipfile

import pytest

from hardbank.clients.formats.banks.reader import read_bank
from hardbank.clients.formats.containers import reader, workbooks
from hardbank.clients.formats.containers.json_counts import count_records
from hardbank.clients.formats.materials.reader import read_materials
from hardbank.clients.formats.predictions.leaderboard import read_leaderboard
from hardbank.clients.formats.predictions.reader import read_predictions
from hardbank.shared import limits
from hardbank.shared.config.settings import Config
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


QUESTION = json.dumps(RECORDS[0] | {"prediction": "A"})
HEADER = "id,question,a0,a1,answer\n"
READERS = {
    "bank": read_bank,
    "predictions": read_predictions,
    "leaderboard": lambda path: read_leaderboard(path, []),
}
# A start, and what is repeated after it to make 16 MB.
FLOODS = {
    "b.csv": (HEADER, "1,q,x,y,A\n", "rows"),
    "old-mac.csv": (HEADER, "1,q,x,y,A\r", "rows"),
    "open-quote.csv": (HEADER + '1,"q,x,y,A\n', "1,q,x,y,A\n", "rows"),
    "unknown.csv": ("these,are,not,ours\n", "1,q,x,y,zzz\n", "rows"),
    "headings.csv": (HEADER[:-1] + "".join(f",c{at}" for at in range(2000)) + "\n", "x" * 100_000 + "\n", "columns"),
    "blank.csv": (HEADER, "\n", "lines, blank ones included"),
    "wide.csv": (HEADER, ",", "columns"),
    "long.csv": (HEADER, "x", "line 2: it is longer"),
    "b.jsonl": ("", QUESTION + "\n", "rows"),
    "broken.jsonl": (QUESTION + "\n", "x\n", "rows"),
    "list.json": ('{"questions": [', QUESTION + ",", "rows"),
    "map.json": ("{", '"q": "A",', "rows"),
    "columns.json": ('{"question": [', '"q",', "rows"),
    "groups.json": ("[", '{"video": "v", "questions": [' + ",".join([QUESTION] * 200) + "]},", "rows"),
}


def peak_of_refusal(read, path, cause):
    tracemalloc.start()
    try:
        with pytest.raises(InvalidInputError, match=cause):
            read(path)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", FLOODS)
def test_a_file_past_a_limit_is_refused_before_it_is_held(tmp_path, monkeypatch, name):
    start, repeated, cause = FLOODS[name]
    for limit, value in {"MAX_QUESTIONS": 1000, "MAX_LINES": 200_000, "MAX_LINE_LENGTH": 500_000}.items():
        monkeypatch.setattr(limits, limit, value)
    monkeypatch.setattr(limits, "MAX_CELL_LENGTH", 200_000)
    megabyte = gzip.compress((repeated * (2**20 // len(repeated))).encode(), 1)
    (path := tmp_path / f"{name}.gz").write_bytes(gzip.compress(start.encode()) + megabyte * 16)
    for read in READERS.values():
        assert peak_of_refusal(read, path, cause) < 8 * 2**20


@pytest.mark.parametrize("suffix", [".csv", ".json", ".parquet"])
def test_files_that_add_up_are_refused_before_any_is_read(tmp_path, monkeypatch, suffix):
    for number in range(12):
        save(tmp_path / f"{number}{suffix}", SAMPLES[f"b{suffix}"])
    monkeypatch.setattr(limits, "MAX_QUESTIONS", 100)
    monkeypatch.delattr(reader, "content")
    for read in (read_bank, read_predictions):
        with pytest.raises(InvalidInputError, match="more than 100 rows"):
            read(tmp_path)


def test_what_only_looks_like_more_rows_is_not_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_QUESTIONS", 60)
    cells = SAMPLES["b.csv"].replace("Which?", '"Which\n\none,\n""上""?"').replace(",A\n", ",A\n\n,,,\n")
    (tmp_path / "b.csv").write_bytes(cells.encode("utf-16"))
    mirrored = [record | {"mirror": {"question": "Not?", "options": ["x", "y"], "answer": "B"}} for record in RECORDS]
    save(tmp_path / "folder/b.json", mirrored)
    save(tmp_path / "folder/lengths.csv", "video,seconds\n" + "v,1\n" * 500)
    assert len(read_bank(tmp_path / "b.csv")) == len(read_bank(tmp_path / "folder")) == 60


@pytest.mark.parametrize(("name", "cell"), [("p.csv", '"Read ""this"":\n{}"'), ("p.tsv", "{}")])
def test_the_commas_of_a_long_cell_are_not_columns(tmp_path, name, cell):
    rows = [("question_id", "prompt", "prediction"), ("q1", cell.format("a,,;" * 150_000), "A")]
    path = save(tmp_path / name, "\n".join(map(("," if name == "p.csv" else "\t").join, rows)))
    assert list(read_predictions(path).ids) == ["q1"]


@pytest.mark.parametrize("row", [b'<row r="1">', b"<row/><row>"])
def test_a_sheets_first_row_is_refused_before_it_is_parsed(tmp_path, row):
    with zipfile.ZipFile(tmp_path / "b.xlsx", "w") as archive:
        archive.writestr("[Content_Types].xml", "")
        archive.writestr("xl/worksheets/sheet1.xml", b"<worksheet><sheetData>" + row + b"<c/>" * 600_000)
    with pytest.raises(InvalidInputError, match="columns"):
        read_bank(tmp_path / "b.xlsx")


def test_empty_rows_with_a_height_are_not_taken_for_one_long_row():
    sheet = b"<sheetData><row><c/></row>" + b'<row ht="9"/>' * 300_000 + b"</sheetData>"
    assert b"".join(workbooks._pieces(io.BytesIO(sheet), "b.xlsx")) == sheet


def test_json_is_counted_across_long_values_and_any_cut():
    long = RECORDS[0] | {"passage": '\\"[{,' * 100_000, "mirror": RECORDS[0]}
    text = json.dumps({"about": [[], {}, 1e5, None], "questions": [long, *RECORDS * 100, long]})
    for size in (4099, 2**17):
        chunks = (text[at : at + size] for at in range(0, len(text), size))
        assert count_records(chunks, lambda keys: "question" in keys, 10**6, "b.json") == 6002


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("v.srt", "00:01 --> 00:02\nWord\n\n" * 500_000, "cues"),
        ("v.srt", "\n" * 10_000_000, "lines"),
        ("v.json", "[" + '{"start": 0, "text": "Word"},' * 400_000, "rows"),
    ],
    ids=["cues", "blank", "json"],
)
def test_timed_text_past_a_limit_is_refused_before_it_is_held(tmp_path, monkeypatch, name, text, cause):
    monkeypatch.setattr(limits, "MAX_QUESTIONS", 1000)
    path = save(tmp_path / name, text)
    assert peak_of_refusal(lambda path: list(read_materials(path, ["v"], print)), path, cause) < 8 * 2**20


@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
def test_running_out_of_memory_names_the_file(tmp_path, monkeypatch, read):
    monkeypatch.setattr(reader, "read_bytes", lambda path: bytearray(2**62))
    with pytest.raises(InvalidInputError, match=r"b\.csv: there is not enough memory"):
        read(save(tmp_path / "b.csv", SAMPLES["b.csv"]))


ALIASES = "k0: &k0 {x: 1}\n" + "".join(f"k{at + 1}: &k{at + 1} {{<<: [*k{at}, *k{at}]}}\n" for at in range(60))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (ALIASES, "aliases written out"),
        ("- 1\n" * 2000 + "}", "more than 1,000 values"),
        ("a: !!bool x", "does not fit its tag"),
        ("#" * 2**23 + "\n", "than 8 MiB"),
    ],
    ids=["aliases", "values", "tag", "size"],
)
def test_a_config_has_limits_too(tmp_path, monkeypatch, text, cause):
    monkeypatch.setattr(limits, "MAX_YAML_VALUES", 1000)
    with pytest.raises(InvalidInputError, match=cause):
        Config.load(save(tmp_path / "c.yaml", text), {}, print)
