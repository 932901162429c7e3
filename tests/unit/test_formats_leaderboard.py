"""Reading many models' answers from a folder or a table. The samples are model-written."""

import gzip
import json
import shutil

import pytest

from hardbank.clients.formats.predictions.leaderboard import read_leaderboard
from hardbank.clients.formats.predictions.reader import read_predictions
from hardbank.shared import limits
from hardbank.shared.errors import InvalidInputError
from hardbank.v1.question_pb2 import Question
from tests.support.bank_files import save

COLOURS = ["red", "green", "blue", "grey"]
BANK = [
    Question(question_id=f"q{at}", question=f"Which colour is box {at}?", options=COLOURS, answer="ABCD"[at % 4])
    for at in range(120)
]
PICKS = {"gpt-3.5": {"q1": "B", "q2": "C"}, "Yi Chat": {"q1": "A", "q2": None}}
ROWS = [{"question_id": name, **{model: own[name] for model, own in PICKS.items()}} for name in ("q1", "q2")]
LONG = [{"id": name, "Model": model, "pred": pick} for model, own in PICKS.items() for name, pick in own.items()]


@pytest.fixture
def warnings():
    return []


@pytest.fixture
def read(tmp_path, warnings):
    def read(name, content=None, bank=BANK):
        if content is not None:
            save(tmp_path / name, content)
        return {
            model: {each.question_id: (kind := each.WhichOneof("value")) and getattr(each, kind) for each in own}
            for model, own in read_leaderboard(tmp_path / name, bank, warnings.append).items()
        }

    return read


@pytest.fixture
def folder(tmp_path, read):
    def folder(files):
        for name, content in files.items():
            save(tmp_path / "board" / name, content)
        return read("board")

    return folder


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", "question_id,gpt-3.5,Yi Chat\nq1,B,A\nq2,C,\n"),
        ("t.csv", "Picks\n\nQuestion ID;gpt-3.5;Yi Chat\nq1;B;A\n;;\nq2;C\nTotal;2;1\n"),
        ("t.tsv", "gpt-3.5\tid\tYi Chat\nB\tq1\tA\nC\tq2\t\nB\tq1\t\n"),
        ("t.xlsx", [list(ROWS[0]), *(list(row.values()) for row in ROWS)]),
        ("t.parquet", ROWS),
        ("t.jsonl", ROWS),
        ("t.json", ROWS),
        ("t.json", {"results": ROWS}),
        ("t.json", PICKS),
        ("t.json", {"q1": {"gpt-3.5": "B", "Yi Chat": "A"}, "q2": {"gpt-3.5": "C"}}),
        ("t.json", {column: [row[column] for row in ROWS] for column in ROWS[0]}),
        ("t.json", {column: {"0": ROWS[0][column], "1": ROWS[1][column]} for column in ROWS[0]}),
        ("t.json", {"columns": list(ROWS[0]), "index": [0, 1], "data": [list(row.values()) for row in ROWS]}),
        ("t.json", {model: [{"id": name, "pred": own[name]} for name in own] for model, own in PICKS.items()}),
        ("t.json", {model: {name: {"pred": own[name]} for name in own} for model, own in PICKS.items()}),
        ("t.jsonl", LONG),
        ("t.csv", "model,id,answer,prediction\ngpt-3.5,q1,B,B\nYi Chat,q1,B,A\ngpt-3.5,q2,C,C\nYi Chat,q2,C,\n"),
    ],
)
def test_every_table_gives_the_models_as_named_and_in_order(read, warnings, name, content):
    assert list(read(name, content).items()) == list(PICKS.items())
    assert not warnings


def test_columns_about_the_question_are_no_models_and_are_named(read, warnings):
    table = (
        ",Unnamed: 0,id,Category,question,A,B,C,D,Gold,gpt-3.5,Yi Chat\n"
        "0,0,q1,art,Which colour is box 1?,red,green,blue,grey,B,B,A\n"
        "1,1,q2,art,Which colour is box 2?,red,green,blue,grey,C,C,\n"
    )
    assert read("t.csv", table) == PICKS
    assert all(name in warnings[0] for name in ("no name", "Unnamed: 0", "Category", '"question"', '"D"', "Gold"))


def test_a_column_that_names_no_options_is_no_model_whatever_its_name(read, warnings):
    assert read("t.csv", "id,area,m\nq1,fine art,green\nq2,law,blue\n") == {"m": {"q1": "green", "q2": "blue"}}
    assert 'not taken for models: "area"' in warnings[0]


def test_models_may_be_named_as_options_are(read):
    assert read("t.csv", "id,a,b,c\nq1,A,B,C\n") == {"a": {"q1": "A"}, "b": {"q1": "B"}, "c": {"q1": "C"}}


def test_a_row_is_matched_by_the_question_that_it_quotes(read):
    table = (
        "question,A,B,C,D,m\nWhich colour is box 1?,red,green,blue,grey,B\n"
        "Which colour is box 2?,blue,green,red,grey,A\nWhich colour is box 3?,grey,green,blue,red,grey\n"
    )
    assert read("t.csv", table) == {"m": {"q1": "B", "q2": None, "q3": "grey"}}


def test_a_column_reads_as_a_file_of_its_own_would(tmp_path):
    cells = ["2", "3.0", "", "-1", "NA", "0"]
    rows = "".join(f"q{at},{cell}\n" for at, cell in enumerate(cells))
    column = read_leaderboard(save(tmp_path / "t.csv", f"id,m\n{rows}"), BANK)["m"]
    assert list(column) == list(read_predictions(save(tmp_path / "m.csv", f"id,prediction\n{rows}"), BANK))
    assert (column[1].numeral, len(column[2:])) == ("3", 4)


@pytest.mark.parametrize(
    "marks", [(0, 1), (0.0, 1.0), (False, True), ("FALSE", "TRUE"), (0.25, 0.5), ("wrong", "right")]
)
@pytest.mark.parametrize("name", ["t.csv", "t.json"])
def test_scores_are_not_picks(read, name, marks):
    rows = [{"id": f"q{at}", "m": marks[at % 3 > 0], "n": marks[at % 2]} for at in range(8)]
    table = "id,m,n\n" + "".join(",".join(map(str, row.values())) + "\n" for row in rows)
    with pytest.raises(InvalidInputError, match="holds scores"):
        read(name, rows if name == "t.json" else table)


@pytest.mark.parametrize("marks", [(0, 1), (False, True)])
def test_with_two_options_picks_follow_the_keys_and_scores_do_not(read, marks):
    bank = [Question(question_id=f"q{at}", options=["False", "True"], answer="AB"[at % 2]) for at in range(120)]
    picks = [{"id": f"q{at}", "m": marks[(at + (at % 5 == 0)) % 2]} for at in range(120)]
    assert len(read("t.json", picks, bank)["m"]) == 120
    with pytest.raises(InvalidInputError, match="holds scores"):
        read("t.json", [{"id": f"q{at}", "m": marks[at % 5 > 0]} for at in range(120)], bank)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.csv", "m,n\nA,B\n", "no question_id column"),
        ("t.csv", "m,n,o,p\nA,B,C,D\nA,B,C,D\n", "question_id column"),
        ("t.csv", "", "empty"),
        ("t.csv", "id,m\n", "holds no predictions"),
        ("t.csv", "id,m,m\nq1,A,B\n", '"m" appears twice'),
        ("t.csv", "id,m\nq1,A\nq1,B\n", 'row 3: the id "q1" already has another answer'),
        ("t.csv", "id,m\nq1,A\n,B\n", "row 3: it has no question_id"),
        ("t.csv", "id,m\nq1,A,B\n", "row 2: it has 3 cells"),
        ("t.csv", "id,question,answer\nq1,Why?,B\n", "no column holds a model's answers"),
        ("t.csv", "id,model,score\nq1,m,1\n", "no column holds the answer"),
        ("t.csv", "id,model,prediction\nq1,,A\n", "row 2: it names no model"),
        ("t.json", [{"id": "q1", "m": ["A"]}], 'row 1, column "m": the prediction must be text'),
        ("t.json", [1], "row 1 must be an object"),
        ("t.csv", "id," + ",".join(f"m{at}" for at in range(1001)) + "\nq1" + ",A" * 1001, "1,001 models"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_table_is_refused_with_its_cause(read, name, content, cause):
    with pytest.raises(InvalidInputError, match=cause):
        read(name, content)


def test_a_table_may_hold_as_many_models_as_the_limit(read):
    names = [f"m{at}" for at in range(limits.MAX_MODELS)]
    assert list(read("t.csv", f"id,answer,{','.join(names)}\nq1,B" + ",A" * len(names))) == names


def test_a_folder_names_each_model_by_its_file_and_reads_it_as_one_file_is_read(tmp_path, folder, read, warnings):
    board = tmp_path / "board"
    board.mkdir()
    (board / "llama-3.1.jsonl.gz").write_bytes(gzip.compress(b'{"id": "q1", "reply": "It is (B)."}\n'))
    shutil.make_archive(board / "qwen2.5", "zip", save(tmp_path / "one" / "p.json", {"q3": 3}).parent)
    models = folder(
        {
            "gpt-3.5-turbo.json": {"q1": "B", "q2": None},
            "Yi.CSV": "id,pred\nq1,2\n",
            "README.md": "# Picks",
            "notes.txt": "Run on Monday.",
            ".DS_Store": "x",
            "bank.csv": "id,question,A,B,answer\nq1,Which?,red,green,B\n",
            "bank.json": [{"id": "q1", "question": "Which?", "options": COLOURS, "answer": "B"}],
        }
    )
    files = {"Yi": "Yi.CSV", "gpt-3.5-turbo": "gpt-3.5-turbo.json", "llama-3.1": "llama-3.1.jsonl.gz"}
    files["qwen2.5"] = "qwen2.5.zip"
    assert list(models) == list(files)
    assert len(warnings) == 1
    assert all(name in warnings[0] for name in ("README.md", "notes.txt", "bank.csv", "bank.json"))
    for name, predictions in read_leaderboard(board, BANK).items():
        assert list(predictions) == list(read_predictions(board / files[name], BANK))
    (board / "qwen2.5.zip").unlink()
    del models["qwen2.5"]
    shutil.make_archive(tmp_path / "all", "zip", tmp_path, "board")
    assert read("all.zip") == models


@pytest.mark.parametrize(
    ("files", "models"),
    [
        ({"a/p.json": {"q1": "A"}, "b.1/p.json": {"q1": "B"}}, {"a": {"q1": "A"}, "b.1": {"q1": "B"}}),
        ({"a/1.json": {"q1": "A"}, "a/2.json": {"q2": "B"}}, {"a": {"q1": "A", "q2": "B"}}),
        ({"all/a.json": {"q1": "A"}}, {"a": {"q1": "A"}}),
        ({"a.json": {"q1": "A"}, "b.json": {"q2": "B"}}, {"a": {"q1": "A"}, "b": {"q2": "B"}}),
        (
            {
                "a/x/p.json": {"q1": "A"},
                "a/y/p.json": {"q2": "B"},
                "a/config.json": {"tasks": ["x", "y"]},
                "b.json": {"q1": "C"},
            },
            {"a": {"q1": "A", "q2": "B"}, "b": {"q1": "C"}},
        ),
        (
            {"meta/a/p.json": {"q1": "A"}, "meta/b.json": {"q1": "B"}, "yi/c/p.json": {"q1": "C"}},
            {"meta/a": {"q1": "A"}, "meta/b": {"q1": "B"}, "yi/c": {"q1": "C"}},
        ),
        ({"results_a.json": {"q1": "A"}, "b.json": {"q1": "B"}}, {"b": {"q1": "B"}, "results_a": {"q1": "A"}}),
        ({"all.json": ROWS, "README.md": "Picks"}, PICKS),
    ],
)
def test_a_subfolder_is_one_model_unless_its_files_answer_the_same_questions(folder, files, models):
    assert folder(files) == models


def test_lm_evals_folders_are_read_without_their_totals(folder, warnings):
    def sample(at, reply):
        return [{"doc_id": 0, "doc": {"question": BANK[at].question, "choices": COLOURS}, "filtered_resps": [reply]}]

    files = {
        f"{model}/{name}": content
        for model, pick in (("org__a", "A"), ("org__b", "B"))
        for name, content in (
            ("samples_x.jsonl", sample(1, pick)),
            ("samples_y.jsonl", sample(2, pick)),
            ("results_2025.json", {"results": {"x": {"acc": 1}}}),
        )
    }
    assert folder(files) == {"org__a": {"q1": "A", "q2": "A"}, "org__b": {"q1": "B", "q2": "B"}}
    assert not warnings


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"README.md": "Soon"}, "no file of predictions; only README.md"),
        ({"a.json": {"q1": "A"}, "a.csv": "id,pred\nq1,A\n"}, 'both the model "a"'),
        ({"a.json": {"q1": "A"}, "b.csv": "id,pick\nq1,A\n"}, "b.csv: no field holds the model's answer"),
        ({"a.json": {"q1": "A"}, "b.csv": "id,answer,my_pred\nq1,B,A\n"}, "b.csv: beside"),
        ({"a.json": {"q1": "A"}, "b.json": '{"q1": '}, "b.json, line 1"),
        ({"a.json": {"q1": "A"}, "b.eval": "PK"}, "b.eval"),
        ({f"{at}.json": "unread" for at in range(1001)}, "1,001 models"),
        ({"a/x.json": {"q1": "A"}, "a/y.json": '{"q2": ', "b/x.json": {"q1": "A"}}, "y.json, line 1"),
    ],
)
def test_a_bad_folder_is_refused_with_its_cause(folder, files, cause):
    with pytest.raises(InvalidInputError, match=cause):
        folder(files)


def test_one_models_file_gives_that_model(read, warnings):
    assert read("gpt-4.1.json", json.dumps({"q1": "B", "q2": "A"})) == {"gpt-4.1": {"q1": "B", "q2": "A"}}
    assert read("yi.csv", "id,prediction,seconds\nq1,B,3\n") == {"yi": {"q1": "B"}}
    assert len(warnings) == 2
