"""What a report says that each check covered, and what it says of keys that nothing checked."""

import json
import uuid

import pytest

from tests.support import banks, panels
from tests.support.agent import Raw
from tests.support.shortcut_banks import flawed, misses


def covered(run):
    return {each.name: each.questions for each in run.report.coverage}


def of_keys(run):
    return next(each for each in run.report.caveats if "keys were not checked" in each)


@pytest.fixture
def said(tmp_path):
    def record(*letters):
        picks = {f"q{at}": letter for at, letter in enumerate(letters)}
        return f"recorded:{banks.write(tmp_path / f'{uuid.uuid4().hex}.json', picks)}"

    return record


def test_the_habit_check_counts_only_the_mirrors_that_were_answered(harden, agent, said):
    records = [banks.with_mirror(banks.temporal("q0")), banks.temporal("q1", 2), banks.plain(3)[2]]

    live, recorded = harden(records), harden(records, solver=said("A", "A", "A"))

    assert covered(live) == {"cheat_gate": 3, "flip_gate": 1, "shortcuts": 0}
    assert covered(recorded) == {"cheat_gate": 3, "flip_gate": 0, "shortcuts": 0}
    assert [each.partition(" Covered: ")[2] for each in live.report.checks] == ["3 questions.", "1 question."]
    assert not any("habit" in each for each in recorded.report.checks)
    assert any("No mirror was answered" in each for each in recorded.report.caveats)


def test_a_check_whose_calls_all_failed_covered_nothing(harden, agent):
    agent.script = lambda request: Raw(400)

    run = harden(banks.plain(2), preset="strict", checker=agent.url + "checker")

    assert covered(run) == dict.fromkeys(["blind_gate", "cheat_gate", "flip_gate", "key_check"], 0)
    assert not run.report.checks


def test_the_blind_gate_covers_nothing_where_the_solver_is_always_blind(modelled):
    modelled.model.script = lambda request: "Answer: A"

    run = modelled.harden(banks.plain(1), solver="once", preset="strict", checker="none")

    assert (covered(run)["blind_gate"], covered(run)["cheat_gate"]) == (0, 1)
    assert any("No question was asked without its material" in each for each in run.report.caveats)


def test_a_holdout_that_answered_no_kept_question_shows_nothing(harden, said):
    run = harden(banks.plain(2), holdout=said("A", None))

    assert covered(run)["holdout"] == 0
    assert not any("Hardness" in each for each in run.report.checks)
    assert any("Only a solver that took no part" in each for each in run.report.caveats)


def test_one_solver_and_no_sign_is_no_clean_bill(harden):
    caveat = of_keys(harden(banks.plain(4)))

    assert "0 of the 3 kept questions look suspect, judged only by signs in the text" in caveat
    assert "the true number is unknown" in caveat
    assert "--checker" in caveat and "hardbank calibrate" in caveat


def test_a_panel_that_agrees_on_another_option_or_a_missing_passage_makes_a_suspect(harden, said):
    records = banks.plain(3, answer="D")
    records[2]["question"] = "According to the passage, which colour is the box?"

    run = harden(records, solver=[said("A", "A", "A"), said("A", "B", "B"), said("A", "C", "C")])

    assert list(run.campaign.findings.suspects.question_ids) == ["q0", "q2"]
    assert "2 of the 3 kept questions look suspect, judged by whether the panel agreed" in of_keys(run)
    assert "unknown" not in of_keys(run)


def test_a_stored_calibration_finds_the_suspects_that_one_solver_cannot(harden, client, said, tmp_path):
    records = panels.bank()
    board = panels.leaderboard(tmp_path / "board.csv", range(6))
    client.calibrate(banks.write(tmp_path / "bank.json", records), solver=board)

    run = harden(records, solver=said(*(panels.pick(0, number) for number in range(100))))

    assert set(run.campaign.findings.suspects.question_ids) == panels.ids(panels.MISKEYED)
    assert "look suspect, judged by the bank's calibration." in of_keys(run)


@pytest.mark.slow
def test_the_command_prunes_and_closes_with_its_checks_and_the_unchecked_keys(hardbank, tmp_path):
    records = flawed(0, "length", size=60, share=0.6)
    bank, said = banks.write(tmp_path / "bank.json", records), banks.write(tmp_path / "said.json", misses(records))

    printed = hardbank("run", bank, "--solver", f"recorded:{said}", "--prune-shortcuts", "--out", "out").stdout

    report, page = json.loads((tmp_path / "out/report.json").read_text()), (tmp_path / "out/report.html").read_text()
    cost = f"{report['verdicts']['filtered_shortcut']} of 60 questions dropped"
    assert report["pruning"]["dropped"] == 60 - len(hardbank.final_bank()) > 0
    assert {each["name"]: each["questions"] for each in report["coverage"]}["flip_gate"] == 0
    assert "[x] Too easy" in printed and "[ ] Answered by habit" in printed
    for shown in (printed, page):
        assert cost in shown and "0 questions, so not checked" in shown and "wrong keys pile up" in shown


def test_a_checker_leaves_nothing_to_say_of_unchecked_keys(harden, agent):
    agent.script = lambda request: "green" if request["view"] == "evidence" else "A"

    run = harden(banks.plain(3, video_id=uuid.uuid4().hex), checker=agent.url + "checker")

    assert (run.counts["pending_review"], covered(run)["key_check"]) == (1, 2)
    assert not run.campaign.findings.HasField("suspects")
    assert not any("keys" in each for each in run.report.caveats)
