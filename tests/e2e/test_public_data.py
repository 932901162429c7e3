"""The published figures of NExT-QA's validation set."""

import pytest

from tests.support.data import public

QUESTIONS = {"CW": 1924, "CH": 683, "TN": 895, "TC": 663, "TP": 54, "DO": 305, "DL": 295, "DC": 177}
HGA_RIGHT = {"CW": 904, "CH": 302, "TN": 439, "TC": 348, "TP": 31, "DO": 169, "DL": 214, "DC": 78}


@pytest.mark.slow
def test_hardening_against_hga_reproduces_its_accuracy_for_every_type_and_stvqas_fall(hardbank):
    solver = f"recorded:{public('nextqa/hga-val.json')}"

    models = ("--solver", solver, "--holdout", f"recorded:{public('nextqa/stvqa-val.json')}")

    report = hardbank("run", public("nextqa/val.csv"), *models, "--out", "out", "--json").json

    by_type = report["task_types"]
    assert {name: each["questions"] for name, each in by_type.items()} == QUESTIONS
    assert {name: each["verdicts"]["filtered_too_easy"] for name, each in by_type.items()} == HGA_RIGHT
    assert (report["verdicts"]["filtered_too_easy"], len(hardbank.final_bank())) == (2485, 2511)
    before, after = report["holdout"]["before"], report["holdout"]["after"]
    assert (before["n"], round(before["accuracy"], 4)) == (4996, 0.4790)
    assert (after["n"], round(after["accuracy"], 4)) == (2511, 0.1752)


@pytest.mark.slow
def test_the_local_solver_runs_on_captions_and_a_rerun_makes_no_attempt(hardbank):
    (hardbank.folder / "val.csv").write_bytes(b"".join(public("nextqa/val.csv").read_bytes().splitlines(True)[:20]))
    command = ("run", "val.csv", "--materials", public("nextqa/captions.zip"), "--limit", 4, "--json")

    first, again = hardbank(*command).json, hardbank(*command).json

    assert first["rounds"][0]["answered"] == 4
    assert (again["calls"]["attempts_made"], again["calls"]["attempts_reused"]) == (0, first["calls"]["attempts_made"])
    assert again["verdicts"] == first["verdicts"]
