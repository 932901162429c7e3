"""Other harnesses' predictions and tasks, through the command and the console."""

import io
import json
import uuid
import zipfile

import pytest

from tests.support.bank_files import save
from tests.support.console import Visitor, start_console
from tests.support.videos import write_counter


@pytest.fixture
def visitor(hardbank, server):
    return Visitor(start_console(hardbank, "--server", server).url)


@pytest.fixture
def files(tmp_path):
    """A bank, and right answers that count from 1."""
    name, options = uuid.uuid4().hex, ["a saw", "a drill", "a rake"]
    bank = [
        {
            "question_id": f"q{at}",
            "question": f"{name} {at}?",
            "options": options,
            "answer": "ABC"[at % 3],
            "video_id": "v",
        }
        for at in range(6)
    ]
    picks = {f"q{at}": at % 3 + 1 for at in range(6)}
    return save(tmp_path / f"{name}.json", bank), save(tmp_path / "picks.json", picks)


def test_answers_that_count_from_one_are_refused_until_that_is_said(hardbank, server, client, visitor, files):
    bank, picks = files
    command = ("run", bank, "--solver", f"recorded:{picks}", "--server", server)
    assert "add --prediction-format index1" in hardbank(*command, expect=2).stderr
    done = hardbank(*command, "--prediction-format", "picks.json=index1", "--json")
    assert done.json["verdicts"]["filtered_too_easy"] == 6

    uploads = [("bank", bank.name, bank.read_bytes()), ("predictions", picks.name, picks.read_bytes())]
    form = {"solver": "upload:", "writer": "local", "preset": "basic"}
    assert "add index1 under “Prediction formats”" in visitor.upload("/campaigns/harden", uploads, **form).text
    started = visitor.upload("/campaigns/harden", uploads, prediction_format="index1", **form)
    campaign = client.follow(started.path.rpartition("/")[2]).campaign
    assert campaign.output_bank.bank_id and campaign.output_bank.question_count == 0


@pytest.mark.slow
def test_a_stored_bank_is_exported_with_its_campaigns_videos(hardbank, server, client, visitor, files, agent, tmp_path):
    video = write_counter(tmp_path / "videos" / "v.mp4", 2).read_bytes()
    save(tmp_path / "videos" / "v.json", {"1": "a lid lifts"})
    made = client.harden(files[0], solver=agent.url, materials=tmp_path / "videos", rounds=1).campaign.output_bank

    page = visitor.get(f"/banks/{made.bank_id}/dataset")
    assert "lacks the 1 video" in page.text and "lm-eval show only text" in page.text
    download = zipfile.ZipFile(io.BytesIO(visitor.get(page.link("videos=true")).body))
    hardbank("bank", "export", made.bank_id, "--with-videos", "--out", "dataset", "--server", server)
    for read in (download.read, lambda name: (tmp_path / "dataset" / name).read_bytes()):
        listed = json.loads(read("videos.manifest"))["videos"]["v"]
        assert listed["file"].endswith(".mp4") and read(listed["file"]) == video
        assert [line[2] for line in listed["text"]] == ["a lid lifts"]
