"""`hardbank run` and the commands around it, as users' scripts drive them."""

import json
import re

import pytest

from tests.support import banks
from tests.support.agent import Raw
from tests.support.processes import ROOT


@pytest.fixture
def bank(hardbank):
    return banks.write(hardbank.folder / "bank.json", banks.plain(12))


@pytest.mark.slow
def test_an_agent_that_is_down_for_a_third_is_asked_only_those_again(hardbank, agent, bank):
    down = {f"q{number}" for number in range(1, 12, 3)}
    agent.script = lambda request: Raw(503) if request["question_id"] in down else "A"
    command = ("run", bank, "--solver", agent.url, "--out", "out", "--json")

    first = hardbank(*command, expect=3)

    assert {name for name, line in hardbank.verdicts().items() if line["verdict"] == "undecided"} == down
    assert not down & {question["question_id"] for question in hardbank.final_bank()}
    assert (first.json["state"], first.json["verdicts"]["undecided"]) == ("paused", 4)
    assert f"hardbank campaign resume {first.json['campaign_id']} --give-up" in first.stderr

    agent.script = lambda request: "A"
    agent.requests.clear()
    second = hardbank(*command, "--concurrency", 2)

    assert agent.asked == dict.fromkeys(down, 1)
    assert second.json["campaign_id"] == first.json["campaign_id"]
    assert second.json == json.loads((hardbank.folder / "out/report.json").read_text())
    assert len(hardbank.final_bank()) == second.json["kept"] == 9
    assert sum(second.json["verdicts"].values()) == 12


@pytest.mark.slow
def test_giving_up_writes_where_the_run_did_and_an_earlier_result_is_kept(hardbank, agent, bank):
    command = ("run", bank, "--solver", agent.url, "--out", "out", "--json")
    finished = hardbank(*command).json["campaign_id"]
    earlier = hardbank.final_bank()
    agent.script = lambda request: "A" if request["question_id"] == "q1" else Raw(400)

    hardbank(*command, expect=3)
    assert hardbank.final_bank(f"out/earlier-{finished}") == earlier
    hardbank("campaign", "resume", "latest", "--give-up")

    assert [line["verdict"] for line in hardbank.verdicts().values()].count("unanswered") == 11
    assert [each["state"] for each in hardbank("campaign", "list", "--json").json] == ["completed"] * 2


@pytest.mark.slow
def test_the_strict_demo_tells_in_one_screen_what_hardbank_is_for(hardbank):
    result = hardbank("demo", "--out", "out", "--json")

    assert result.json["state"] == "waiting_for_review"
    assert all(
        result.json["verdicts"][name] for name in ("passed", "filtered_blind", "filtered_too_easy", "filtered_no_flip")
    )
    assert len(hardbank.final_bank()) == result.json["kept"]
    queue = hardbank("review", "list", "--json").json
    assert queue[0]["question_id"] == "campsite_02"
    assert result.json["kept"] + result.json["verdicts"]["pending_review"] == result.json["target_size"]
    assert re.search(
        r"which is right.*to both.*but solver and checker say.*and the solver says", result.stderr, re.DOTALL
    )
    assert len(result.stderr.splitlines()) <= 24
    assert (
        re.search(r"```text\n(Answered by habit.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
        in result.stderr
    )
    assert "What was checked" in (hardbank.folder / "out/report.html").read_text()


@pytest.mark.slow
def test_the_basic_demo_shows_every_basic_verdict_and_a_refill(hardbank):
    hardbank.cold = True
    result = hardbank("demo", "--preset", "basic", "--out", "out", "--json")
    report = result.json
    assert "No key was checked" in result.stderr

    basic = {"passed", "flip_skipped", "filtered_too_easy", "filtered_no_flip", "invalid", "unanswered", "not_gated"}
    assert {name for name, count in report["verdicts"].items() if count} == basic
    assert report["refills"][0]["written"] == report["rounds"][1]["questions"] > 0
    assert all(question["written_by"] for question in hardbank.final_bank())
    caught = next(name for name, line in hardbank.verdicts().items() if line["verdict"] == "filtered_no_flip")

    story = hardbank("explain", report["campaign_id"], caught).stdout
    assert re.search(r"Its mirror:.*wrote the mirror.*Verdict: filtered_no_flip", story, re.DOTALL)
    told = hardbank("explain", report["campaign_id"], caught, "--json").json
    assert told["trace_id"] == report["provenance"]["trace_id"]
    assert {step["service"] for step in told["decisions"]} >= {"materials", "mirror-gen", "agent-gate"}
    assert "store_bank" not in {step["name"] for step in told["decisions"]}
    assert "store_bank" in {step["name"] for step in hardbank("explain", "latest", "--json").json}


def test_the_example_config_gates_only_action_recognition(hardbank, server, agent):
    records = [each | {"task_type": "Counting" if n else "Action Recognition"} for n, each in enumerate(banks.plain(3))]
    bank = banks.write(hardbank.folder / "bank.json", records)
    config = ROOT / "examples/action-recognition.yaml"

    report = hardbank("--server", server, "run", bank, "--solver", agent.url, "--config", config, "--json").json

    assert (report["verdicts"]["not_gated"], list(agent.asked)) == (2, ["q0"])


@pytest.mark.slow
def test_a_profile_sends_its_key_and_never_stores_it(hardbank, agent, bank):
    profile = {"spec": agent.url, "api_key_env": "MY_AGENT_KEY"}
    banks.write(hardbank.folder / "hardbank.yaml", {"hardbank": {"solver": "mine", "profiles": {"mine": profile}}})
    assert "MY_AGENT_KEY" in hardbank("run", bank, expect=2).stderr
    hardbank.env["MY_AGENT_KEY"] = "sk-very-secret"
    agent.script = lambda request: Raw(401, b"sk-very-secret is wrong")

    hardbank("run", bank, expect=3)

    assert agent.headers[0]["authorization"] == "Bearer sk-very-secret"
    assert not [path for path in hardbank.folder.rglob("*") if path.is_file() and b"very-secret" in path.read_bytes()]


def test_users_text_stays_text_in_the_report_and_the_terminal(hardbank, server, agent):
    records = banks.plain(2, task_type="<script>alert(1)</script>", question="Which \x1b]0;title\x07 [bold]one?")
    bank = banks.write(hardbank.folder / "bank.json", records)
    hardbank.env["HARDBANK_SERVER"] = server

    campaign_id = hardbank("run", bank, "--solver", agent.url, "--out", "out", "--json").json["campaign_id"]

    page = (hardbank.folder / "out/report.html").read_text()
    assert "&lt;script&gt;alert(1)" in page
    assert "<script" not in page
    assert r"Which \x1b]0;title\x07 [bold]one?" in hardbank("explain", campaign_id, "q1").stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.json"], "missing.json"),
        (["twice.json"], "twice.json, row 2"),
        (["bank.json", "--config", "typo.yaml"], 'Did you mean "adversarial_max_rounds"'),
        (["bank.json", "--task-type", "Counting"], "The types in the bank are"),
        (["bank.json", "--rounds", "0"], "max_rounds must be"),
        (["bank.json", "--concurrency", "0"], "concurrency must be"),
        (["bank.json", "--out", "bank.json/out"], "cannot write to"),
        (["out/accepted_questions_final.json"], "would replace the input bank"),
    ],
)
def test_bad_input_exits_2_before_any_call_and_leaves_earlier_output(hardbank, server, agent, bank, arguments, cause):
    earlier = banks.write(hardbank.folder / "out/accepted_questions_final.json", banks.plain(1))
    banks.write(hardbank.folder / "twice.json", banks.plain(1) * 2)
    banks.write(hardbank.folder / "typo.yaml", {"adversarial_filter": {"adversarial_max_round": 2}})

    result = hardbank("run", "--server", server, "--solver", agent.url, "--out", "out", "--json", *arguments, expect=2)

    assert cause in result.stderr
    assert result.json["error"]["code"] == "INVALID_ARGUMENT"
    assert not agent.requests
    assert json.loads(earlier.read_text()) == banks.plain(1)


def test_help_loads_no_service_database_or_model_library(hardbank):
    hardbank.env["PYTHONPROFILEIMPORTTIME"] = "1"

    loaded = set(re.findall(r"\| +([\w.]+)$", hardbank("run", "--help").stderr, re.MULTILINE))

    assert "typer" in loaded
    assert not loaded & {"grpc", "sqlalchemy", "dbos", "numpy", "aiohttp", "onnxruntime", "hardbank.services"}
