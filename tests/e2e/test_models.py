"""Campaigns with models, through the real command."""

import json
import queue
import re
import shutil
import threading
from functools import cache

import av
import numpy as np
import pysubs2
import pytest

from tests.support import banks, lamp, lamp_model
from tests.support.data import public
from tests.support.llama import MODEL, llama_server
from tests.support.model_server import ModelServer, error
from tests.support.scripts import act, roles
from tests.support.speech import Ears, write_talk


@pytest.fixture
def model(hardbank):
    with ModelServer() as server:
        hardbank.env |= {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "sk-scripted"}
        yield server


def about_v1(hardbank, records):
    banks.write(hardbank.folder / "materials/v1.json", banks.timeline())
    return ("run", banks.write(hardbank.folder / "bank.json", records), "--materials", "materials", "--out", "out")


@pytest.mark.slow
def test_a_kill_while_transcribing_repeats_one_part(hardbank, model):
    write_talk(hardbank.folder / "materials/v1.mkv", 11, {2: 5, 6: 6, 10: 7})
    bank = banks.write(hardbank.folder / "bank.json", banks.plain(1, video_id="v1"))
    command = ("run", bank, "--materials", "materials", "--solver", "openai:scripted", "--concurrency", 1, "--json")
    command += ("--transcriber", "openai:ears", "--rounds", 1)
    model.transcribe, reached, killed = Ears(), threading.Event(), threading.Event()

    def hold_the_second(recording):
        if recording.words[0][2] == 6:
            reached.set()
            killed.wait(90)

    model.transcribe.fault = hold_the_second
    running = hardbank.start(*command)
    assert reached.wait(90)
    running.kill()
    killed.set()
    report = hardbank(*command).json

    assert [each.words[0][2] for each in model.transcribe.heard] == [5, 6, 6, 7]
    assert (report["state"], report["provenance"]["transcriber"]["name"]) == ("completed", "openai:ears")


@pytest.mark.slow
def test_a_kill_while_the_writer_or_the_checker_explores_repeats_one_call(hardbank, model):
    lamp.render(hardbank.folder / "materials/v1.mp4", [(1, 5, "red"), (24, 28, "green"), (57, 60, "blue")], 60)
    asked = {"question": "Which colour is shown first?", "options": ["green", "red", "blue"], "answer": "B"}
    bank = banks.write(hardbank.folder / "bank.json", [asked | {"video_id": "v1"}])
    flags = [word for role in ("solver", "writer", "checker") for word in (f"--{role}", f"openai:{role}")]
    command = ("run", bank, "--materials", "materials", *flags, "--rounds", 1, "--json")
    held, killed = queue.Queue(), queue.Queue()

    def script(request):
        if request.model == "solver":
            return act(request, "answer", option="C" if "last?" in request.text else "A")
        if request.step == 2 and request.model in waiting:
            waiting.remove(request.model)
            held.put(request.body)
            killed.get(timeout=90)
        return lamp_model.careful(request)

    model.script, waiting, lost = script, {"writer", "checker"}, []
    for _ in range(2):
        running = hardbank.start(*command)
        lost.append(held.get(timeout=90))
        running.kill()
        killed.put(None)
    report = hardbank(*command).json

    bodies = [request.body for request in model.requests]
    assert [body["model"] for body in lost] == ["writer", "checker"]
    assert [body for at, body in enumerate(bodies) if body in bodies[:at]] == lost
    paid = sum(report["spend"]["by_role"][role]["calls"] for role in ("solver", "writer", "checker"))
    assert (report["verdicts"]["passed"], paid) == (1, len(bodies) - 2)


def test_a_kill_at_step_20_of_40_repeats_one_call(hardbank, model):
    model.script = lambda request: (
        act(request, "answer", option="B") if request.step == 39 else act(request, "overview")
    )
    command = (*about_v1(hardbank, banks.plain(1, video_id="v1")), "--solver", "openai:scripted", "--json")
    model.hold_after(19)
    running = hardbank.start(*command)
    model.wait_for(20)

    running.kill()
    model.release()
    report = hardbank(*command).json

    assert [request.step + 1 for request in model.requests] == [*range(1, 21), *range(20, 41)]
    assert model.requests[19].body == model.requests[20].body
    assert (report["kept"], report["spend"]["by_role"]["solver"]["calls"]) == (1, 40)
    assert not [path for path in hardbank.folder.rglob("*") if path.is_file() and b"sk-scripted" in path.read_bytes()]


@pytest.mark.slow
def test_a_dry_run_a_cap_and_refused_fields_at_the_terminal(hardbank, model):
    hardbank.cold = True

    def refuse(request):
        for name in request.body.keys() & {"max_tokens", "temperature"}:
            return error(400, f"Unsupported parameter: '{name}'", param=name, code="unsupported_parameter")
        return None

    model.refuse = refuse
    command = ("run", banks.write(hardbank.folder / "bank.json", banks.plain(20)), "--solver", "openai:scripted")

    assert re.search(r"first round +20 ", hardbank(*command, "--dry-run").stdout)
    assert not model.requests + model.preflights
    capped = hardbank(*command, "--max-calls", 8, "--concurrency", 1, expect=3)

    assert "--max-calls 8" in capped.stderr
    assert "temperature" in capped.stderr
    steps = hardbank("explain", "latest", "q0", "--json").json["decisions"]
    (sent,) = (step["output"]["sent"] for step in steps if step["name"] == "solver_step")
    assert sent.keys() & {"max_tokens", "max_completion_tokens", "temperature"} == {"max_completion_tokens"}

    model.script = lambda request: error(400, "This deployment is being moved")
    assert "This deployment is being moved" in hardbank(*command, "--max-calls", 99, "--out", "out", expect=3).stderr
    provenance = json.loads((hardbank.folder / "out" / "report.json").read_text())["provenance"]
    assert provenance["solver"]["sent"] == {"max_completion_tokens": 4096, "response_format": "json_schema"}
    page = (hardbank.folder / "out" / "report.html").read_text()
    assert "Sent: max_completion_tokens 4096" in page and "This deployment is being moved" in page


@pytest.mark.timeout(900)
@pytest.mark.slow
def test_a_campaign_runs_against_a_real_llama_server(hardbank):
    """The text outgrows the model's context, so the writer and the checker have to explore it too."""
    command = about_v1(hardbank, [banks.temporal("t1", 1)])
    more = [f"lifts crate {number}" for number in range(15)]
    banks.write(hardbank.folder / "materials/v1.json", banks.timeline([*banks.EVENTS, *more]))
    misses = banks.write(hardbank.folder / "misses.json", [{"question_id": "t1", "prediction": "A"}])
    with llama_server(context=4096) as url:
        profile = {"spec": f"openai:{MODEL}", "base_url": url, "max_output_tokens": 20, "critique_retries": 0}
        profile |= {"context_tokens": 1800} | {f"{role}_steps": 2 for role in ("writer", "mirror", "critic", "checker")}
        config = {"hardbank": {"profiles": {"small": profile}}}
        config["adversarial_filter"] = {"thresholds": {"key": {"right": 1, "wrong": 1}}}
        banks.write(hardbank.folder / "hardbank.yaml", config)
        flags = ("--solver", f"recorded:{misses}", "--checker", "small", "--json")
        checked = hardbank.start(*command[:-2], *flags).finish(seconds=600).json
        flags = ("--solver", "small", "--writer", "small", "--max-steps", 2, "--rounds", 2, "--target-size", 2)
        # No mirror is needed, and one call at a time keeps each prompt's start in the server's cache.
        banks.write(command[1], banks.plain(1, video_id="v1"))
        result = hardbank.start(*command, *flags, "--concurrency", 1, "--json").finish(seconds=600)
        if result.json["state"] == "paused":
            assert "replies were cut off" in result.stderr
            result = hardbank.start("campaign", "resume", "latest", "--give-up", "--json").finish(seconds=600)

    assert checked["verdicts"]["undecided"] == checked["calls"]["attempts_failed"] == 0
    decisions = hardbank("explain", checked["campaign_id"], "t1", "--json").json["decisions"]
    assert any(step["name"] == "solver_step" and step["summary"].startswith("Step 1:") for step in decisions)
    report, verdicts = result.json, hardbank.verdicts()
    assert result.code == (3 if report["verdicts"]["pending_review"] else 0)
    assert report["verdicts"]["undecided"] == report["calls"]["attempts_failed"] == 0
    assert sum(report["verdicts"].values()) == len(verdicts) == 1 + report["refills"][0]["written"]
    assert "drops tools" in " ".join(report["warnings"])
    trail = hardbank("explain", report["campaign_id"], "--json").stdout
    assert re.search(r'"name": "write_draft",\s+"summary": "Step 1:', trail)
    steps = {
        step["span_id"]: step
        for question_id in verdicts
        for step in hardbank("explain", report["campaign_id"], question_id, "--json").json["decisions"]
        if step["name"] == "solver_step" and step["status"] == "ok"
    }
    spent = report["spend"]["by_role"]
    assert spent["solver"]["calls"] == len(steps) >= 1
    for name in ("input_tokens", "output_tokens"):
        assert spent["solver"][name] == sum(step["output"][name] for step in steps.values()) > 0
        assert spent["writer"][name] > 0
        assert report["tokens"][name] == sum(role[name] for role in spent.values())


@cache
def frame_from(path, time):
    """The frame that comes on show at that very time."""
    with av.open(path) as container:
        start = (container.start_time or 0) / av.time_base
        container.seek(int(max(time + start - 0.1, 0) * av.time_base))
        frame = next(frame for frame in container.decode(video=0) if frame.time - start > time - 0.006)
    assert abs(frame.time - start - time) < 0.006
    return frame.to_image()


class Witness:
    """Checks what a model is shown against its own reading of the video and subtitle files."""

    def __init__(self, folder):
        self.folder = folder
        self.frames_checked = self.lines_checked = 0

    def check(self, request, video_id):
        (path,) = (each for each in self.folder.glob(f"{video_id}.*") if each.suffix in (".mkv", ".mp4", ".webm"))
        for label, image in request.captioned_images:
            time = float(re.search(r"Frame at ([\d.]+) s:$", label)[1])
            small = [np.asarray(each.resize((48, 32)), float) for each in (image, frame_from(path, time))]
            assert np.abs(small[0] - small[1]).mean() < 3
            self.frames_checked += 1
        sidecars = [each for each in self.folder.glob(f"{video_id}.*") if each.suffix in (".srt", ".vtt")]
        cues = [cue for each in sidecars for cue in pysubs2.load(each, encoding="utf-8-sig")]
        for start, text in re.findall(
            r"\[([\d.]+)-[\d.]+ s\] (?!\d+ parts|\(no text|A scene)(.+?)(?: \(used\))?$", request.text, re.M
        ):
            said = [re.findall(r"\w+", cue.plaintext) for cue in cues if abs(cue.start / 1000 - float(start)) < 0.006]
            assert re.findall(r"\w+", text) in said, (start, text)
            self.lines_checked += 1


@pytest.mark.slow
def test_a_campaign_over_real_videos_shows_the_right_frames_and_subtitles_and_never_the_key(hardbank, model):
    folder = hardbank.folder / "videos"
    folder.mkdir()
    for path in public("video").iterdir():
        shutil.copy(path, folder)
    videos = ["popeye1", "popeye2", "popeye3", "popeye4", "friday", "flower"]
    records = [
        {
            "question_id": f"{video}_1",
            "video_id": video,
            "task_type": "Action Recognition",
            "question": f"In the film {video}, which sign is seen before the end?",
            "options": banks.COLOURS,
            "answer": "A" if video == "popeye2" else "B",
            "evidence": [{"start": 0, "end": 1, "text": "the secret evidence"}],
        }
        for video in videos
    ]

    def solver(request):
        span = float(re.search(r"The video, 0-([\d.]+) s", request.text)[1])
        plan = [
            ("overview", {}),
            ("open_node", {"node_id": "".join(re.findall(r"segment-\w+", request.text)[:1])}),
            ("look", {"start": span / 2, "end": span / 2 + 1, "count": 1}),
            ("answer", {"option": "C" if "after the end" in request.text and "popeye" in request.text else "A"}),
        ]
        return act(request, plan[request.step][0], **plan[request.step][1])

    model.script = roles(solver=lambda request: "A scene." if "Caption this clip" in request.text else solver(request))
    profile = {"frames": 1, "frame_side": 192}
    banks.write(hardbank.folder / "hardbank.yaml", {"hardbank": {"profiles": {"openai:scripted": profile}}})
    flags = [word for role in ("solver", "writer", "captioner") for word in (f"--{role}", "openai:scripted")]
    bank = banks.write(hardbank.folder / "bank.json", records)

    report = hardbank("run", bank, "--materials", folder, *flags, "--rounds", 2, "--out", "out", "--json").json

    first = report["rounds"][0]["verdicts"]
    assert (first["filtered_too_easy"], first["filtered_no_flip"], first["passed"]) == (1, 2, 3)
    assert report["rounds"][1]["questions"] == 3
    witness = Witness(folder)
    for request in model.requests:
        if "answer" in request.tools:
            assert not re.search(r"secret evidence|Its answer|Key:|\(used\)", request.text)
        if request.schema != "QuestionReply" and (named := re.search(r"Question: In the film (\w+)", request.text)):
            witness.check(request, named[1])
        if "answer" in request.tools and request.jpegs:
            span, shown = (
                float(re.search(each, request.text)[1]) for each in (r"video, 0-([\d.]+)", r"Frame at ([\d.]+)")
            )
            assert -0.1 < shown - (span / 2 + 0.5) <= 0.01
    assert witness.frames_checked >= 20
    assert witness.lines_checked >= 50
    assert {request.schema for request in model.requests} >= {"MirrorReply", "QuestionReply", "CriticReply"}
