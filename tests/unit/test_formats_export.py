"""Writing a bank, and reading it again."""

import csv
import json
import shutil

import openpyxl
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from hardbank.clients.formats.banks.reader import read_bank, validate_bank
from hardbank.clients.formats.export import Export, Provenance
from hardbank.shared.domain.questions import LETTERS, grading_error
from hardbank.shared.errors import InvalidInputError
from hardbank.v1.question_pb2 import Clip, Evidence, Mirror, Question
from tests.support.bank_files import save

TRAPS = [
    "A. x",
    "B. y",
    "A",
    "1",
    "007",
    "2.0",
    "N/A",
    "None",
    "=1+1",
    "'=x",
    "-5",
    "-x",
    "@a",
    'a,"b"\nc',
    "[1]",
    "a\u2028b",
]
ANY_TEXT = st.text(max_size=6) | st.sampled_from([*TRAPS, " (a)", "a\r\nb"])
# A cell keeps neither outer spaces nor carriage returns, and control characters would make a CSV look binary.
CELL_TEXT = st.text(st.characters(exclude_categories=["Cc", "Cs"]), max_size=6).map(str.strip) | st.sampled_from(TRAPS)
NAMES = ["id", "Answer", "Clip", "é", "notes", "=cmd", "option_z", "a0", "setup", "x (json)", "type", "question"]
BOUNDS = st.lists(st.floats(0, 1e6), min_size=2, max_size=2).map(lambda x: {"start": min(x), "end": max(x)})
LABELS = ["video_id", "task_type", "sub_pattern", "difficulty", "family", "skill_target", "written_by"]


@st.composite
def wordings(draw, text):
    filled = text.filter(str.strip)
    options = draw(st.lists(filled, min_size=2, max_size=5))
    return {"question": draw(filled), "options": options, "answer": draw(st.sampled_from(LETTERS[: len(options)]))}


@st.composite
def questions(draw, text, names):
    values = st.none() | st.booleans() | st.integers() | ANY_TEXT | st.lists(st.integers(), max_size=2)
    extra = draw(st.dictionaries(st.sampled_from(names), values, max_size=3))
    return Question(
        **draw(wordings(text)),
        **draw(st.dictionaries(st.sampled_from(LABELS), text)),
        question_id=draw(text.filter(str.strip)),
        source_nodes=draw(st.lists(ANY_TEXT, max_size=2)),
        mirror=draw(st.none() | wordings(ANY_TEXT).map(lambda fields: Mirror(**fields))),
        clip=draw(st.none() | BOUNDS.map(lambda bounds: Clip(**bounds))),
        evidence=[Evidence(**bounds, text=draw(ANY_TEXT)) for bounds in draw(st.lists(BOUNDS, max_size=2))],
        extra_json=json.dumps(extra) if extra else "",
    )


def export(bank, out, format, warn=print, **options):
    return Export(bank, Provenance("my <b>bank</b>"), warn, **options).write(out, format, replace=True)


def content(question):
    copy = Question()
    copy.CopyFrom(question)
    copy.row, copy.extra_json = 0, json.dumps(json.loads(question.extra_json or "{}"), sort_keys=True)
    return copy


@pytest.mark.slow
@pytest.mark.parametrize("format", ["json", "jsonl", "csv", "tsv", "xlsx", "parquet", "dataset"])
@settings(max_examples=30, derandomize=True, deadline=None)
@given(data=st.data())
def test_writing_and_reading_gives_any_bank_back(tmp_path_factory, format, data):
    text = CELL_TEXT if format in ("csv", "tsv", "xlsx") else ANY_TEXT
    # The native record cannot hold a second field named "question".
    each = questions(text, NAMES[:-1] if "json" in format else NAMES)
    each = each.filter(lambda question: not grading_error(question)) if format == "dataset" else each
    bank = data.draw(st.lists(each, min_size=1, max_size=3, unique_by=lambda question: question.question_id))
    out = tmp_path_factory.getbasetemp() / f"round-trip.{format}"
    export(bank, out, format)
    assert list(map(content, read_bank(out))) == list(map(content, bank))


@pytest.mark.parametrize("format", ["json", "csv", "xlsx", "parquet"])
def test_an_invalid_question_stays_invalid(tmp_path, format):
    wordings = [(["a", "b"], "2"), (["a", "b"], ""), (["a", "b", ""], "A"), ([], "A"), (list(map(str, range(30))), "A")]
    bank = [
        Question(question_id=f"q{at}", question="?", options=options, answer=key)
        for at, (options, key) in enumerate(wordings)
    ]
    bank.append(Question(question_id="sound", question="?", options=["a", "b"], answer="A"))
    export(bank, tmp_path / f"b.{format}", format)
    assert list(map(grading_error, read_bank(tmp_path / f"b.{format}"))) == list(map(grading_error, bank))


FORMULAS = Question(
    question_id="q", question="=1+1", options=["+A1", "-A1", "@SUM(A1)", "-5"], answer="A", extra_json='{"=B2": "=C3"}'
)


def test_text_never_becomes_a_formula(tmp_path):
    export([FORMULAS], tmp_path / "b.csv", "csv")
    cells = [cell for row in csv.reader((tmp_path / "b.csv").read_text("utf-8-sig").splitlines()) for cell in row]
    assert [cell for cell in cells if cell.startswith(tuple("=+-@"))] == ["-5"]
    export([FORMULAS], tmp_path / "b.xlsx", "xlsx")
    cells = [cell for row in openpyxl.load_workbook(tmp_path / "b.xlsx").active for cell in row if cell.value]
    assert {cell.data_type for cell in cells} == {"s"}
    assert "=1+1" in [cell.value for cell in cells]


def test_the_original_layout_is_guarded_too_unless_that_is_declined(tmp_path):
    written = "question,A,B,answer\nWhich sign?,-x,'-',A\n"
    bank, layout = validate_bank(save(tmp_path / "in.csv", written)).accept()
    assert bank[0].options == ["-x", "'-'"]
    warnings = []
    export(bank, tmp_path / "out.csv", "original", warnings.append, layout_json=layout)
    assert ",'-x," in (tmp_path / "out.csv").read_text()
    assert "--verbatim" in warnings[0]
    assert read_bank(tmp_path / "out.csv") == bank
    export(bank, tmp_path / "out.csv", "original", layout_json=layout, verbatim=True)
    assert (tmp_path / "out.csv").read_text() == written


def test_a_workbook_keeps_control_characters_and_refuses_to_cut_a_text(tmp_path):
    question = Question(question_id="q", question="a\x01b", options=["a", "b"], answer="A")
    export([question], tmp_path / "b.xlsx", "xlsx")
    question.question = "x" * 40_000
    with pytest.raises(InvalidInputError, match=r"row 2 .*32,767"):
        export([question], tmp_path / "b.xlsx", "xlsx")
    assert read_bank(tmp_path / "b.xlsx")[0].question == "a\x01b"


def test_the_card_names_the_model_written_questions_and_keeps_text_as_text(tmp_path):
    written = Question(question_id="new|1", question="?", options=["a", "b"], answer="A", written_by="local")
    warnings = []
    export([FORMULAS, written, Question(question_id="bad", question="?")], tmp_path / "d", "dataset", warnings.append)
    _, front, body = (tmp_path / "d" / "README.md").read_text().split("---\n", 2)
    assert yaml.safe_load(front)["configs"][0]["data_files"] == [{"split": "test", "path": "test.jsonl"}]
    assert "1 written by local" in body
    assert "new\\|1" in body
    assert "<b>" not in body
    assert 'Left out 1 question that cannot be scored, such as "bad"' in warnings[0]


def test_a_stored_layout_cannot_write_outside_the_folder(tmp_path):
    for name in "ab":
        save(tmp_path / "in" / f"{name}.csv", "question,A,B,answer\nWhich?,x,y,A\n")
    bank, layout = validate_bank(tmp_path / "in").accept()
    shutil.rmtree(tmp_path / "in")
    with pytest.raises(InvalidInputError, match="leads out"):
        export(bank, tmp_path / "out", "original", layout_json=layout.replace("a.csv", "../a.csv"))
    with pytest.raises(InvalidInputError, match="--like"):
        export(bank, tmp_path / "out", "original", layout_json="not ours")
    assert not list(tmp_path.iterdir())
