"""`hardbank run --repair`, killed in the middle, and how the command and the console show its result."""

import pytest

from tests.support import banks, repairing
from tests.support.console import Visitor, start_console
from tests.support.model_server import ModelServer


@pytest.mark.slow
def test_a_kill_among_the_repairs_repeats_one_call_and_before_and_after_are_shown(hardbank):
    records, _ = repairing.bank(1)
    command = ["run", banks.write(hardbank.folder / "bank.json", records), "--repair", "--concurrency", 1]
    command += ["--solver", "solver", "--writer", "openai:writer", "--rounds", 2, "--out", "out"]
    with ModelServer() as model:
        model.script = repairing.cast()
        hardbank.env |= {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "sk-scripted"}
        profiles = {"solver": {"spec": "openai:solver", "mode": "one_call"}}
        banks.write(hardbank.folder / "hardbank.yaml", {"hardbank": {"profiles": profiles}})
        model.hold_after(len(records) + 3)  # One repair is finished, and the next is drafted.
        running = hardbank.start(*command)
        model.wait_for(len(records) + 4)
        running.kill()
        assert model.requests[-1].schema == "CriticReply"
        model.release()

        summary = hardbank(*command).stdout

    paid = [request.text for request in model.requests if request.schema != "Check"]  # It is asked each thing twice.
    assert len(paid) - len(set(paid)) == 1
    repairs = [each for each in hardbank.final_bank() if each.get("repaired_from")]
    first, verdict = repairs[0], hardbank.verdicts()[repairs[0]["question_id"]]
    assert (first["key_unconfirmed"], verdict["origin"]) == (True, "repaired")
    assert f"{len(repairs)} survived (0 confirmed, {len(repairs)} not)" in summary
    assert "Passed the critique" in (hardbank.folder / "out/report.html").read_text()
    difference = hardbank("bank", "diff", "bank.json", "out/accepted_questions_final.json").stdout
    assert f"a repair of {first['repaired_from']}, by openai:writer. The solver picked" in difference

    visitor = Visitor(start_console(hardbank).url)
    page = visitor.get(visitor.get("/campaigns").link(r'href="/campaigns/c-'))
    assert f"{len(repairs)} survived" in page.text and "repaired or newly written" in page.text
    changes = visitor.get(page.link("/diff"))
    assert f"a repair of {first['repaired_from']}" in changes.text
    question = visitor.get(changes.link(f"id={first['question_id']}"))
    assert all(text in question.text for text in ("Before its repair", *verdict["repair"]["before"]["options"]))
