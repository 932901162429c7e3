"""A short video campaign from the installed wheel. `make test-wheel` installs it and runs this."""

import sysconfig
from pathlib import Path

import hardbank as package
from tests.support import banks
from tests.support.model_server import ModelServer, tool_call
from tests.support.videos import number_in, write_counter


def test_the_code_comes_from_the_wheel():
    assert [Path(each) for each in package.__path__] == [Path(sysconfig.get_path("purelib"), "hardbank")]


def test_a_model_is_shown_the_frames_that_it_asks_for_and_the_bank_is_refilled(hardbank):
    def script(request):
        if not request.step:
            return tool_call("search", query="the cat")
        return tool_call("look", start=4, end=8, count=2) if request.step == 1 else tool_call("answer", option="A")

    hardbank.cold = True
    write_counter(hardbank.folder / "materials/v1.mp4", 24, rate=1)
    banks.write(hardbank.folder / "materials/v1.json", banks.timeline())
    banks.write(hardbank.folder / "bank.json", [*banks.plain(2, video_id="v1"), banks.temporal("t1")])
    with ModelServer() as model:
        model.script = script
        hardbank.env |= {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "sk-scripted"}
        options = ["--materials", "materials", "--solver", "openai:scripted", "--rounds", 2, "--out", "out", "--json"]
        report = hardbank("run", "bank.json", *options).json

    verdicts = {name: each["verdict"] for name, each in hardbank.verdicts().items()}
    assert report["state"] == "completed"
    assert [verdicts[name] for name in ("q0", "q1", "t1")] == ["filtered_too_easy", "passed", "filtered_no_flip"]
    assert len(verdicts) > 3
    shown = {tuple(map(number_in, request.jpegs)) for request in model.requests if request.step == 2}
    assert shown == {(5, 7)}
    assert (hardbank.folder / "out/report.html").is_file()
