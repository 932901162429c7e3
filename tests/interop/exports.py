"""An export in the real harnesses, and their logs as recorded solvers. Run by `make interop`.

Its name keeps it out of the default run. HARDBANK_PEERS is the bin folder of an environment with datasets, Inspect and
lm-eval, and HARDBANK_VIDEO_PEERS that of one with lmms-eval and VLMEvalKit.
"""

import base64
import json
import os
import re
from pathlib import Path

import pytest

from tests.support.bank_files import save
from tests.support.videos import number_in, numbered, write_counter

pytestmark = pytest.mark.timeout(1200)

PEERS = Path(os.environ.get("HARDBANK_PEERS", ".tools/peers/bin")).absolute()
VIDEO_PEERS = Path(os.environ.get("HARDBANK_VIDEO_PEERS", ".tools/video-peers/bin")).absolute()
COUNT = 24
RIGHT = {f"q{at}" for at in range(COUNT) if at % 3 == 0}
TEXTS = [
    ["cup", "pan", "jar"],
    ["2020-01-01", "1999-12-31"],
    ["杯子", "{{ x }}", "=1+1", "None", "007"],
    ["2", "0", "1"],
]
# Frame n of the video shows the number n, at ten a second. The images show numbers from 1,000.
CLIP = {"video_id": "v", "clip": {"start": 2, "end": 4}, "setup": "exit 1", "votes": 3}
MATERIAL = {
    19: {"images": ["1000.png", "1001.png"]},
    20: {"passage": "The boxes came on Monday."},
    21: CLIP,
    22: CLIP | {"images": ["1001.png"]},
    23: {"video_id": "v"},
}
BANK = [
    {
        "question_id": f"q{at}",
        "question": f"What is in box {at}? {{not a template}}",
        "options": TEXTS[at % 4],
        "answer": "AB"[at // 4 % 2],
        **MATERIAL.get(at, {}),
    }
    for at in range(COUNT)
]


@pytest.fixture
def shown():
    """By the box's number: the text that the model got, and the numbers in its pictures."""
    return {}


@pytest.fixture
def exported(hardbank, tmp_path, agent, shown):
    """Runs one of the tools beside the export, against a server that gets every third question right."""
    write_counter(tmp_path / "videos" / "v.mp4", 6, sound=6)
    save(tmp_path / "videos" / "v.json", {"0": "too early", "3": "a lid lifts", "5": "too late"})
    for number in (1000, 1001):
        numbered(number).save(tmp_path / f"{number}.png")
    hardbank("bank", "export", save(tmp_path / "boxes.json", BANK), "--materials", "videos", "--out", "export")
    agent.script = lambda request: complete(request, shown)
    hardbank.env |= {"HF_HOME": str(tmp_path / "hf"), "HF_HUB_OFFLINE": "1", "XDG_DATA_HOME": str(tmp_path / "data")}
    hardbank.env |= {"LOCAL_BASE_URL": agent.url, "LOCAL_API_KEY": "none", "OPENAI_API_KEY": "none"}
    hardbank.env |= {"LMUData": str(tmp_path), "WANDB_MODE": "disabled"}
    return lambda tool, *arguments: hardbank.start(*arguments, command=str(PEERS / tool)).finish(0, seconds=1000)


def complete(request, shown):
    contents = [message["content"] for message in request["messages"]]
    parts = [part for each in contents for part in ([{"text": each}] if isinstance(each, str) else each)]
    prompt = "\n".join(part["text"] for part in parts if "text" in part)
    pictures = [base64.b64decode(part["image_url"]["url"].partition(",")[2]) for part in parts if "image_url" in part]
    shown[box := int(re.search(r"box ([0-9]+)", prompt)[1])] = prompt, list(map(number_in, pictures))
    record = BANK[box]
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


def check_what_was_shown(shown):
    assert len(shown) == COUNT
    assert shown[0][1] == []
    assert shown[19][1] == [1000, 1001]
    assert "The boxes came on Monday." in shown[20][0]
    for frames in (shown[21][1], shown[22][1][:-1]):
        assert 20 <= frames[0] < 23 and 37 <= frames[-1] < 40 and frames == sorted(frames)
    assert shown[22][1][-1] == 1001
    assert shown[23][1][0] < 5 and shown[23][1][-1] > 55 and shown[23][1] == sorted(set(shown[23][1]))
    assert "a lid lifts" in shown[21][0] and "too late" not in shown[21][0] and "too late" in shown[23][0]


def dropped_as_easy(hardbank, log):
    done = hardbank("run", "boxes.json", "--solver", f"recorded:{log}", "--out", "out")
    assert "differ" not in done.stderr
    verdicts = {name: line["verdict"] for name, line in hardbank.verdicts().items()}
    assert set(verdicts.values()) == {"filtered_too_easy", "passed"}
    return {name for name, verdict in verdicts.items() if verdict == "filtered_too_easy"}


def test_datasets_loads_it(exported):
    code = "import datasets, json; print(json.dumps(datasets.load_dataset('export', split='test').to_list()))"
    rows = exported("python", "-c", code).json
    assert [(row["id"], row["input"].split("\n")[-1], row["choices"], row["target"], row["votes"]) for row in rows] == [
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
def test_inspect_scores_it_and_its_log_is_a_recording(exported, hardbank, tmp_path, shown, change):
    task = tmp_path / "export" / "inspect_task.py"
    assert change[0] in task.read_text()
    task.write_text(task.read_text().replace(*change))
    exported("inspect", "eval", "export/inspect_task.py", "--model", "openai-api/local/m")
    check_what_was_shown(shown)
    [log] = (tmp_path / "logs").glob("*.eval")
    as_json = save(tmp_path / "log.json", exported("inspect", "log", "dump", log).stdout)
    results = json.loads(as_json.read_text())["results"]
    assert results["completed_samples"] == COUNT
    assert results["scores"][0]["metrics"]["accuracy"]["value"] == pytest.approx(len(RIGHT) / COUNT)
    assert dropped_as_easy(hardbank, log) == dropped_as_easy(hardbank, as_json) == RIGHT


def lm_eval(exported, tmp_path, task, *arguments):
    exported(
        "lm_eval", "--include_path", "export", "--tasks", task, "--log_samples", "--output_path", "logs", *arguments
    )
    [results], [samples] = ((tmp_path / "logs").rglob(pattern) for pattern in ("results_*.json", "samples_*.jsonl"))
    return json.loads(results.read_text())["results"][task], samples


def test_lm_eval_scores_it_and_its_log_is_a_recording(exported, hardbank, tmp_path, agent, shown):
    model = ["--model", "local-chat-completions", "--model_args", f"model=m,base_url={agent.url}chat/completions"]
    scores, samples = lm_eval(exported, tmp_path, "hardbank_boxes", *model, "--apply_chat_template")
    assert "a lid lifts" in shown[21][0] and "too late" not in shown[21][0] and "on Monday" in shown[20][0]
    assert scores["exact_match,letter"] == pytest.approx(len(RIGHT) / COUNT)
    assert dropped_as_easy(hardbank, samples.parent) == RIGHT


@pytest.mark.parametrize("metric", ["acc", "acc_norm"])
def test_lm_eval_likelihoods_give_the_answers_that_it_scored(exported, hardbank, tmp_path, metric):
    task = tmp_path / "export" / "lm_eval_loglikelihood.yaml"
    texts = task.read_text().replace("!function lm_eval_task.letters", "choices")  # Their lengths differ.
    task.write_text(task.read_text() if metric == "acc" else texts.replace("metric: acc", "metric: acc_norm"))
    _, samples = lm_eval(exported, tmp_path, "hardbank_boxes_loglikelihood", "--model", "dummy")
    right = {line["doc"]["id"] for line in map(json.loads, samples.read_text().splitlines()) if line[metric]}
    assert dropped_as_easy(hardbank, samples) == right


@pytest.mark.parametrize("adapter", [[], ["--force_simple"]], ids=["chat", "simple"])
def test_lmms_eval_shows_the_material_and_its_log_is_a_recording(exported, hardbank, tmp_path, agent, shown, adapter):
    task = ["--include_path", "export", "--tasks", "hardbank_boxes_lmms", "--log_samples", "--output_path", "logs"]
    model = ["--model", "openai", "--model_args", f"model_version=m,base_url={agent.url},api_key=none", *adapter]
    exported(VIDEO_PEERS / "python", "-m", "lmms_eval", *task, *model)
    check_what_was_shown(shown)
    [results] = (tmp_path / "logs").rglob("*_results.json")
    scores = json.loads(results.read_text())["results"]["hardbank_boxes_lmms"]
    assert scores["accuracy,none"] == pytest.approx(len(RIGHT) / COUNT)
    assert dropped_as_easy(hardbank, tmp_path / "logs") == RIGHT


@pytest.mark.parametrize("format", ["tsv", "xlsx"])
def test_vlmevalkit_shows_the_material_and_its_results_are_a_recording(
    exported, hardbank, tmp_path, agent, shown, format
):
    hardbank.env |= {"PRED_FORMAT": format}
    model = ["--model", "m", "--base-url", agent.url, "--key", "none", "--work-dir", "results"]
    exported(VIDEO_PEERS / "python", "export/vlmevalkit_task.py", *model)
    check_what_was_shown(shown)
    [scores] = (tmp_path / "results").rglob("*_score.json")
    assert json.loads(scores.read_text())["accuracy"] == pytest.approx(len(RIGHT) / COUNT)
    assert dropped_as_easy(hardbank, tmp_path / "results" / "m") == RIGHT
