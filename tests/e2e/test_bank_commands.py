"""`hardbank bank`, through the real command. The samples are model-written."""

import csv
import subprocess
import sys
import uuid

import pytest

from tests.support import banks
from tests.support.bank_files import save
from tests.support.languages import sample

FAULTY = """id,video,question,A,B,C,answer
q1,v1,What does the woman do before she sits down on the sofa?,cooks,reads,sings,A
q1,v1,Who is it?,Ann,Bob,Cy,B
q3,v1,Where is it?,here,there,here,B
q4,v1,"When is it?,now,then,never,A
q5,v1,Why is it?,so,thus,,C
q6,v1,How is it?,well,ill,fair,NA
q7,v1,What does the woman do before she sits down on a sofa,reads,cooks,sings,B
q8,v1,What does the woman do after she sits down on the sofa?,cooks,reads,sings,A
q9,v2,What is in <image 1>?,cat,dog,cow,A
q10,v1,,cat,dog,cow,A
q11,v1,One, two?,cat,dog,cow,A
"""


def test_check_lists_every_problem_by_row(hardbank, tmp_path):
    save(tmp_path / "bank.csv", FAULTY)
    banks.write(tmp_path / "materials" / "v1.json", banks.timeline())
    report = hardbank("bank", "check", "bank.csv", "--materials", "materials", "--json", expect=2).json
    assert [(problem["row"], problem["kind"]) for problem in report["problems"]] == [
        (3, "repeated_id"),
        (4, "repeated_option"),
        (5, "bad_row"),
        (6, "key_out_of_range"),
        (7, "unlabelled"),
        (8, "near_duplicate"),
        (10, "image"),
        (10, "missing_video"),
        (11, "bad_row"),
        (12, "bad_row"),
    ]
    assert (report["questions"], report["errors"], report["invalid"], report["ok"]) == (11, 1, 6, False)
    assert not (tmp_path / ".hardbank").exists()


def test_an_unclear_key_hides_no_other_problem_and_the_config_settles_it(hardbank, tmp_path):
    save(tmp_path / "bank.jsonl", [{"question": "Which?", "options": ["x", "y", "x"], "answer": 1}])
    listed = hardbank("bank", "check", "bank.jsonl", expect=2).stdout
    assert "--key-format" in listed
    assert 'row 1: the option "x" is repeated' in listed
    save(tmp_path / "hardbank.yaml", "hardbank:\n  bank_format:\n    key_format: index0\n")
    shown = hardbank("bank", "show", "bank.jsonl", "--json")
    assert shown.json[0]["answer"] == "B"
    assert "an index from 0" in shown.stderr
    assert hardbank("bank", "show", "bank.jsonl", "--key-format", "index1", "--json").json[0]["answer"] == "A"


def test_diff_shows_an_edited_option_even_where_ids_are_derived(hardbank, tmp_path):
    save(
        tmp_path / "a.csv", "Which is red?,rose,sky,sea,A\nWhich is wet?,sand,sea,ash,B\nWhich is hot?,ice,fire,fog,B\n"
    )
    save(
        tmp_path / "b.csv",
        "Which is red?,rose,sky,coal,A\nWhich is wet?,sand,sea,ash,C\nWhich is hot?,ice,fire,fog,B\n",
    )
    changes = hardbank("bank", "diff", "a.csv", "b.csv", "--json").json
    assert (changes["unchanged"], changes["added"], changes["removed"]) == (1, [], [])
    assert [(list(edit["changes"]), edit["comparable"]) for edit in changes["edited"]] == [
        (["answer"], True),
        (["question_id", "options"], False),
    ]


def test_export_replaces_no_file_unasked(hardbank, tmp_path):
    before = banks.write(tmp_path / "bank.json", banks.plain(2)).read_text()
    assert "--force" in hardbank("bank", "export", "bank.json", "--out", "bank.json", expect=2).stderr
    assert (tmp_path / "bank.json").read_text() == before


@pytest.mark.slow
def test_a_hardened_bank_goes_back_into_its_layout_and_says_why_it_changed(hardbank, tmp_path, server, agent):
    name = f"bank{uuid.uuid4().hex}"
    header = ["video", "width", "question", "answer", "qid", "type", "a0", "a1", "a2", "a3"]
    rows = [
        ["17", "640", f"Which colour is box {at}?", str(int(at > 1)), str(at), "DO", *banks.COLOURS] for at in range(12)
    ]
    save(tmp_path / f"{name}.csv", "\n".join(map(",".join, [header, *rows])))
    banks.write(tmp_path / "materials" / "17.json", banks.timeline())
    # It always says A to the input, and gives the new questions and their mirrors different wrong answers.
    agent.script = lambda request: "A" if "box" in request["question"] else wrong_event(request)
    hardbank.env["HARDBANK_SERVER"] = server
    solver = f"{agent.url}{name}"
    report = hardbank(
        "run", f"{name}.csv", "--solver", solver, "--materials", "materials", "--out", "out", "--json"
    ).json
    final = {record["question_id"]: record for record in hardbank.final_bank()}
    new = sorted(question_id for question_id, record in final.items() if "written_by" in record)
    assert new

    changes = hardbank("bank", "diff", f"{name}@1", report["campaign_id"], "--json").json
    assert [(each["question_id"], each["verdict"]) for each in changes["removed"]] == [
        ("17_0", "filtered_too_easy"),
        ("17_1", "filtered_too_easy"),
    ]
    assert sorted(each["question_id"] for each in changes["added"]) == new
    assert "2 filtered_too_easy" in hardbank("bank", "diff", f"{name}.csv", "out").stdout

    hardbank("bank", "export", report["campaign_id"], "--format", "original", "--out", "hard.csv")
    written = list(csv.reader((tmp_path / "hard.csv").read_text().splitlines()))
    assert written[0] == header
    assert {f"17_{row[4]}": (row[1], "ABCD"[int(row[3])]) for row in written[1:]} == {
        question_id: ("640", record["answer"]) for question_id, record in final.items()
    }
    hardbank("bank", "export", "out/accepted_questions_final.json", "--like", f"{name}.csv", "--out", "like.csv")
    assert sorted(csv.reader((tmp_path / "like.csv").read_text().splitlines())) == sorted(written)

    hardbank("bank", "export", name, "--out", "dataset")
    card = (tmp_path / "dataset" / "README.md").read_text()
    assert f"Version {report['provenance']['output_bank']['version']} of {name}" in card
    assert "| filtered_too_easy |" in card
    assert all(question_id in card for question_id in new)


def wrong_event(request):
    """The option on the other side of the event that the question names, or at the other end of the timeline."""
    times = {option: at for option in request["options"] for at, event in enumerate(banks.EVENTS) if event in option}
    is_early = any(word in request["question"] for word in ("before", "first"))
    return (max if is_early else min)(request["options"], key=lambda option: times.get(option, 6))


def test_help_loads_no_heavy_library():
    probe = "import sys, hardbank.clients.cli.main; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True, check=True).stdout.split()
    assert not {"pydantic", "pyarrow", "openpyxl", "grpc", "jinja2"} & set(loaded)


def test_a_guessed_encoding_is_named_and_the_flag_overrides_it(hardbank, tmp_path):
    (tmp_path / "bank.csv").write_text(sample("csv", "pl", 30), "cp1250")
    (tmp_path / "koi.csv").write_text(sample("csv", "ru", 30), "koi8-r")
    assert hardbank("bank", "check", "bank.csv", "--json", expect=2).json["kinds"]["encoding"] == 1
    for question in hardbank("bank", "show", "koi.csv", "--encoding", "koi8-r", "--json").json:
        assert question["question"] in sample("csv", "ru", 30)
