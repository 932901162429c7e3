"""An image bank goes through strict, a review in a real browser and every export, and keeps its bytes."""

import base64

import pytest
from playwright.sync_api import expect

from hardbank.clients.formats.banks.reader import validate_bank
from hardbank.shared.domain.questions import LETTERS
from tests.support.console import Visitor, chromium, start_console
from tests.support.pictures import b64, picture, save_bank, struct

EASY, HARD, DOUBTED, OPTION = (
    picture(seed, kind, (160, 120)) for seed, kind in enumerate(("png", "jpeg", "png", "webp"))
)
KEPT = {"2": [HARD], "3": [DOUBTED, OPTION]}


def records(cell):
    base = {"question": "What does <image 1> show?", "A": "a cup", "B": "a pan", "C": "a lid", "answer": "B"}
    files = [[EASY], [HARD], [DOUBTED, OPTION]]
    rows = [{"index": at, **base, "image": list(map(cell, each))} for at, each in enumerate(files, 1)]
    return [*rows[:2], rows[2] | {"C": "<image 2>"}]


def answer(request):
    if request["view"] == "blind":
        return None
    first = base64.b64decode(request["images"][0]["data"])
    is_right = first == EASY or (request["view"] == "evidence" and first == HARD)
    return LETTERS[request["options"].index("a pan" if is_right else "a cup")]


def files_in(path):
    reading = validate_bank(path)
    return {each.question_id: list(map(reading.images.read, each.images)) for each in reading.accept()[0]}


@pytest.mark.slow
@pytest.mark.parametrize(("name", "cell"), [("bank.tsv", b64), ("bank.parquet", struct)])
def test_the_same_bytes_come_out(hardbank, agent, tmp_path, name, cell):
    agent.script = answer
    bank = save_bank(tmp_path / name, records(cell))
    run = (
        "run",
        name,
        "--preset",
        "strict",
        "--solver",
        agent.url,
        "--checker",
        agent.url,
        "--rounds",
        1,
        "--out",
        "out",
    )
    hardbank(*run, expect=3)
    (review,) = hardbank("review", "list", "--purpose", "hold", "--json").json
    hardbank("review", "show", review["review_id"], "--images", "seen")
    assert {file.read_bytes() for file in (tmp_path / "seen").iterdir()} == {DOUBTED, OPTION}

    console = start_console(hardbank)
    with chromium() as browser:
        page = browser.new_page()
        page.goto(f"{console.url}/reviews/{review['review_id']}")
        for place, file in (("#answer .pictures img", DOUBTED), ("#answer .choices img", OPTION)):
            expect(page.locator(place)).to_have_js_property("naturalWidth", 160)
            assert page.request.get(console.url + page.locator(place).get_attribute("src")).body() == file
        for key in ("2", "Enter"):
            page.keyboard.press(key)
        expect(page.locator("#revealed img")).to_have_count(2)
        with page.expect_navigation():
            page.keyboard.press("a")
    campaign = hardbank(*run, "--json").json["campaign_id"]
    download = Visitor(console.url).get(f"/campaigns/{campaign}/files/accepted_questions_final.json")
    (tmp_path / "download.json").write_bytes(download.body)
    bank.unlink()

    written = ["out/accepted_questions_final.json", "download.json", f"original/{name}", "dataset"]
    hardbank("bank", "export", campaign, "--out", written[2], "--format", "original")
    for out in (written[3], *(f"{ending}/kept.{ending}" for ending in ("json", "csv", "parquet"))):
        hardbank("bank", "export", campaign, "--out", out)
        written.append(out)
    assert {out: files_in(tmp_path / out) for out in written} == dict.fromkeys(written, KEPT)


def test_the_console_takes_a_bank_with_its_images_as_materials(console, modelled):
    table = b"index\tquestion\tA\tB\tanswer\timage\n1\tWhat is it?\ta cup\ta pan\tB\tpictures/1.png\n"
    files = [("bank", "pictures.tsv", table), ("materials", "1.png", EASY)]
    visitor = Visitor(console)

    started = visitor.upload("/campaigns/harden", files, solver="once", writer="local", preset="basic", rounds=1)

    modelled.client.follow(started.path.rpartition("/")[2])
    assert [request.jpegs for request in modelled.model.requests] == [[EASY]]
    page = visitor.get(f"{started.path}/question", id="1")
    assert visitor.get(page.link("full size")).body == EASY
