"""An export in the real datasets, Inspect and lm-eval, and their logs as recorded solvers. Run by `make interop`.

Its name keeps it out of the default run. HARDBANK_PEERS is the bin folder of an environment with those tools.
"""

import json
import os
import re
from pathlib import Path

import pytest

from tests.support.bank_files import save

PEERS = Path(os.environ.get("HARDBANK_PEERS", ".tools/peers/bin")).absolute()
COUNT = 24
RIGHT = {f"q{at}" for at in range(COUNT) if at % 3 == 0}
TEXTS = [
    ["cup", "pan", "jar"],
    ["2020-01-01", "1999-12-31"],
    ["杯子", "{{ x }}", "=1+1", "None", "007"],
    ["2", "0", "1"],
]
BANK = [
    {
        "question_id": f"q{at}",
        "question": f"What is in box {at}? {{not a template}}",
        "options": TEXTS[at % 4],
        "answer": "AB"[at // 4 % 2],
        **({"video_id": "v", "clip": {"start": 1, "end": 2}, "setup": "exit 1", "votes": 3} if at > 20 else {}),
    }
    for at in range(COUNT)
]


@pytest.fixture
def exported(hardbank, tmp_path, agent):
    """Runs one of the tools beside the export, against a server that gets every third question right."""
    hardbank("bank", "export", save(tmp_path / "boxes.json", BANK), "--out", "export")
    agent.script = complete
    hardbank.env |= {"HF_HOME": str(tmp_path / "hf"), "HF_HUB_OFFLINE": "1", "XDG_DATA_HOME": str(tmp_path / "data")}
    hardbank.env |= {"LOCAL_BASE_URL": agent.url, "LOCAL_API_KEY": "none", "OPENAI_API_KEY": "none"}
    return lambda tool, *arguments: hardbank.start(*arguments, command=str(PEERS / tool)).finish(0)


def complete(request):
    prompt = request["messages"][-1]["content"]
    record = BANK[int(re.search(r"box ([0-9]+)", prompt)[1])]
    key = "AB".index(record["answer"])
    pick = record["options"][key if record["question_id"] in RIGHT else 1 - key]
    letter = re.search(rf"^([A-E])[.)] {re.escape(pick)}$", prompt, re.MULTILINE)[1]
    message = {"role": "assistant", "content": f"I looked inside.\nANSWER: {letter}"}
    return {
        "id": "1",
        "object": "chat.completion",
        "created": 0,
        "model": "m",
        "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2},
    }


def dropped_as_easy(hardbank, log):
    hardbank("run", "boxes.json", "--solver", f"recorded:{log}", "--out", "out")
    verdicts = {name: line["verdict"] for name, line in hardbank.verdicts().items()}
    assert set(verdicts.values()) == {"filtered_too_easy", "passed"}
    return {name for name, verdict in verdicts.items() if verdict == "filtered_too_easy"}


def test_datasets_loads_it(exported):
    code = "import datasets, json; print(json.dumps(datasets.load_dataset('export', split='test').to_list()))"
    rows = exported("python", "-c", code).json
    assert [(row["id"], row["input"], row["choices"], row["target"], row["votes"]) for row in rows] == [
        (each["question_id"], each["question"], each["options"], each["answer"], each.get("votes")) for each in BANK
    ]


@pytest.mark.parametrize(
    "change",
    [
        ("", ""),
        ("multiple_choice()", "multiple_choice(shuffle=True)"),
        ('"task_type"]))', '"task_type"], id="none"), shuffle=True, shuffle_choices=True, auto_id=True)'),
    ],
    ids=["as exported", "solver shuffles", "dataset shuffles and renumbers"],
)
def test_inspect_scores_it_and_its_log_is_a_recording(exported, hardbank, tmp_path, change):
    task = tmp_path / "export" / "inspect_task.py"
    assert change[0] in task.read_text()
    task.write_text(task.read_text().replace(*change))
    exported("inspect", "eval", "export/inspect_task.py", "--model", "openai-api/local/m", "--log-format", "json")
    [log] = (tmp_path / "logs").glob("*.json")
    results = json.loads(log.read_text())["results"]
    assert results["completed_samples"] == COUNT
    assert results["scores"][0]["metrics"]["accuracy"]["value"] == pytest.approx(len(RIGHT) / COUNT)
    assert dropped_as_easy(hardbank, log) == RIGHT


def lm_eval(exported, tmp_path, task, *arguments):
    exported(
        "lm_eval", "--include_path", "export", "--tasks", task, "--log_samples", "--output_path", "logs", *arguments
    )
    [results], [samples] = ((tmp_path / "logs").rglob(pattern) for pattern in ("results_*.json", "samples_*.jsonl"))
    return json.loads(results.read_text())["results"][task], samples


def test_lm_eval_scores_it_and_its_log_is_a_recording(exported, hardbank, tmp_path, agent):
    model = ["--model", "local-chat-completions", "--model_args", f"model=m,base_url={agent.url}chat/completions"]
    scores, samples = lm_eval(exported, tmp_path, "hardbank_boxes", *model, "--apply_chat_template")
    assert scores["exact_match,letter"] == pytest.approx(len(RIGHT) / COUNT)
    assert dropped_as_easy(hardbank, samples.parent) == RIGHT


def test_lm_eval_likelihoods_give_the_answers_that_it_scored(exported, hardbank, tmp_path):
    _, samples = lm_eval(exported, tmp_path, "hardbank_boxes_loglikelihood", "--model", "dummy")
    right = {line["doc"]["id"] for line in map(json.loads, samples.read_text().splitlines()) if line["acc"]}
    assert dropped_as_easy(hardbank, samples) == right
