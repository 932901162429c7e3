"""The console in a real browser, against the real services."""

import json
import os
import re
import shutil
import time

import pytest
from playwright.sync_api import expect

from hardbank.clients.sdk import Client
from tests.support import banks, panels, videos
from tests.support.agent import Raw
from tests.support.console import MARKUP, chromium
from tests.support.periods import Periods, analyst, typed
from tests.support.reviews import Drafting, doubted, easy, unique

PROBLEMS = {"new": "red", "persisting": "orange", "resolved": "green"}
SUGGESTIONS = {"addressed": "green", "partial": "orange", "unaddressed": "grey", "new": "blue"}


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


@pytest.fixture
def page(browser):
    """Any fault of our script, and anything that the content security policy blocks, fails the test."""
    opened, faults = browser.new_page(reduced_motion="reduce", viewport={"width": 900, "height": 600}), []
    opened.set_default_timeout(90_000)
    opened.on("pageerror", lambda error: faults.append(error))
    opened.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    yield opened
    opened.context.close()
    assert not faults


def state(page):
    return page.locator("#head .badge")


def test_a_campaign_is_started_paused_and_watched_to_its_end(page, console, modelled, agent, tmp_path):
    agent.hold_after(3)
    page.goto(f"{console}/campaigns/new")
    page.locator("[name=bank]").set_input_files(banks.write(tmp_path / "boxes.json", unique(8)))
    page.get_by_role("button", name="Check the bank").click()
    expect(page.locator("form .slot")).to_contain_text("8 questions checked")
    page.get_by_label("Solver").first.select_option("inline:")
    page.get_by_label("Address").last.fill("ftp://nowhere")
    page.get_by_role("button", name="Start campaign").click()
    expect(page.get_by_role("alert")).to_contain_text("A solver's address starts with")

    page.get_by_label("Address").last.fill(agent.url)  # The file is still chosen.
    page.get_by_role("button", name="Start campaign").click()
    expect(state(page)).to_have_text("Running")
    expect(page.get_by_role("progressbar")).to_have_attribute("max", "8")
    page.get_by_role("button", name="Pause").click()
    expect(state(page)).to_have_text("Pausing")
    page.get_by_role("button", name="Resume").click()
    expect(state(page)).to_have_text("Running")

    page.evaluate("window.notReloaded = true")
    agent.release()
    expect(state(page)).to_have_text("Completed")
    assert page.evaluate("window.notReloaded")
    expect(page.locator(".bars li", has_text="Too easy")).to_have_text(re.compile(r"Too easy\s+2"))
    page.locator("summary", has_text="Download").click()
    with page.expect_download() as started:
        page.get_by_role("link", name="The kept questions").click()
    assert [each["question_id"] for each in json.loads(started.value.path().read_text())] == [
        f"q{number}" for number in (1, 2, 3, 5, 6, 7)
    ]


def test_a_refused_file_is_mended_in_place_and_the_campaign_is_started_again(page, console, modelled, tmp_path):
    records, bank = unique(6), tmp_path / "mended.json"
    bank.write_text(json.dumps(records)[:-9])
    start, field = page.get_by_role("button", name="Start campaign"), page.locator("[name=bank]")
    page.goto(f"{console}/campaigns/new")
    with (huge := tmp_path / "huge.json").open("wb") as sparse:
        sparse.truncate(65 << 30)
    field.set_input_files(huge)
    start.click()
    expect(page.get_by_role("alert")).to_contain_text("64 GiB")
    huge.unlink()

    field.set_input_files(bank)
    page.get_by_label("Solver").first.select_option("upload:")
    page.locator("[name=predictions]").set_input_files(banks.write(tmp_path / "said.json", {"q0": "D", "q1": "D"}))
    start.click()
    expect(page.get_by_role("alert")).to_contain_text("mended.json")
    expect(field).to_have_attribute("aria-invalid", "true")

    banks.write(bank, records)
    os.utime(bank, (time.time() + 5,) * 2)  # Chromium compares whole seconds, and a person is slower than a test.
    start.click()
    expect(page.get_by_role("alert")).to_contain_text("mended.json has changed since you chose it")
    expect(field).to_have_value("")
    field.set_input_files(bank)
    page.get_by_role("button", name="Estimate its calls").click()
    expect(page.locator("form .slot")).to_contain_text(re.compile("ask 6 questions.*assumes.*answers 2", re.S))

    rounds = page.locator("[name=rounds]")
    page.get_by_text("More settings").click()
    rounds.fill("0")
    expect(page.locator("form .slot")).to_be_empty()
    page.get_by_text("More settings").click()
    start.click()
    expect(rounds).to_be_focused()
    rounds.fill("1")
    start.click()
    expect(page.locator("form .slot")).to_contain_text(re.compile("Nothing has started.*6 questions.*answers 2"))
    assert not list(modelled.client.banks(name="mended"))
    page.get_by_role("button", name="Start anyway").click()
    expect(state(page)).to_have_text("Completed")

    page.go_back()
    expect(page.locator("[name=predictions]")).to_be_disabled()
    expect(page.locator("[name=predictions]")).to_have_value("")
    page.go_forward()
    page.get_by_role("link", name="Questions", exact=True).click()
    page.get_by_label("Verdict").select_option("unanswered")
    expect(page.locator("#total")).to_have_text("4 questions")
    page.go_back()
    expect(page.locator("#total")).to_have_text("6 questions")
    expect(page.get_by_label("Verdict")).to_have_value("")


def test_three_reviews_are_decided_by_keyboard_and_the_campaign_goes_on(page, console, modelled):
    drafting = Drafting("doubt", "doubt", "doubt")
    modelled.model.script = drafting.script
    modelled.timeline(drafting.cues)
    videos.write_counter(modelled.materials / "v1.webm", 60, rate=1)
    run = modelled.harden(easy(3), solver="once", writer="agent", rounds=2)
    queue = list(modelled.client.reviews.list(campaign_id=run.id))
    assert len(queue) == 3

    def answer(review, keys):
        expect(page.locator("h1")).to_have_text(review.entry.question.question_id)
        page.wait_for_load_state()
        expect(page.locator("#desk")).not_to_contain_text(re.compile("Key|blurred"))
        for key in [*keys, "Enter"]:
            page.keyboard.press(key)
        expect(page.locator("#revealed .is-key")).to_contain_text("Key")

    page.goto(f"{console}/campaigns/{run.id}")
    expect(state(page)).to_have_text("Waiting for review")
    page.get_by_role("link", name="Start reviewing").press("Enter")
    answer(queue[0], [str("ABCD".index(queue[0].entry.question.answer) + 1)])
    expect(page.locator("#revealed")).to_contain_text("You agree with the key")
    page.keyboard.press("a")

    answer(queue[1], "10")
    cited = queue[1].entry.question.evidence
    expect(page.locator(".lines .cited").first).to_contain_text(cited[0].text)
    expect(page.locator("video")).to_have_js_property("readyState", 4)
    assert 0 < cited[0].start <= page.locator("video").evaluate("video => video.currentTime") < cited[-1].end + 5
    page.keyboard.type("nAnswers are rare.")
    page.keyboard.press("Escape")
    page.keyboard.press("r")

    answer(queue[2], "23")
    page.keyboard.press("e")
    page.keyboard.press("Control+a")
    page.keyboard.type("Which crate matters?")
    page.keyboard.press("Control+Enter")
    page.get_by_role("link", name="Back to the campaign").press("Enter")
    expect(state(page)).to_have_text("Completed")

    approved, rejected, edited = (modelled.client.reviews.get(each.review_id).decision for each in queue)
    assert [each.action for each in (approved, rejected, edited)] == [1, 2, 3]
    assert (rejected.HasField("answer"), rejected.answer.letters, rejected.notes) == (True, [], "Answers are rare.")
    assert (edited.answer.letters, edited.question.question) == (["B", "C"], "Which crate matters?")


def test_a_finished_bank_is_corrected_from_a_review_whose_video_is_converted(page, console, modelled, agent):
    evidence = [{"start": 2, "end": 3}, {"start": 7, "end": 8}, {"start": 70, "end": 75}]
    videos.write_counter(modelled.materials / "v1.avi", 12, sound=12)  # No browser plays AVI.
    run = modelled.harden(unique(3, video_id="v1", answer="B", evidence=evidence), solver=agent.url)
    assert any("cite a time past the end of their video" in each for each in run.report.campaign.warnings)
    modelled.client.reviews.request("q1", "Two are right.", campaign_id=run.id)
    page.goto(f"{console}/reviews/next?campaign={run.id}")
    expect(page.locator(".player")).to_contain_text("cites up to 1:15, but the video ends at 0:12")
    expect(page.locator(".player [data-seek]")).to_have_text(["Cited 0:02–0:03", "Cited 0:07–0:08"])
    frames = page.locator(".frames figure img").evaluate_all("all => all.map(each => +each.src.split('at=')[1])")
    assert [int(time) for time in frames] == [2, 2, 2, 7, 7, 7]

    page.get_by_role("button", name="Cited 0:02").click()
    expect(page.locator(".frames p")).to_contain_text("Converted for this browser: 7.0 s to 8.0 s")  # It played on.
    expect(page.locator("video")).to_have_js_property("ended", True)
    page.keyboard.press("j")
    expect(page.locator(".frames p")).to_contain_text(re.compile(r"Converted for this browser: [23]\.. s"))
    page.keyboard.press("2")
    page.keyboard.press("Enter")
    expect(page.locator("#revealed")).to_contain_text("You agree with the key")

    page.keyboard.press("e")
    page.keyboard.type("Well? ")
    page.get_by_text("Edit the question").click()
    prompts = []
    page.once("dialog", lambda dialog: (prompts.append(dialog.message), dialog.dismiss()))
    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_label("Wording")).to_be_visible()
    assert prompts == ["Your edit is not saved. Drop it and go on?"]
    page.get_by_text("Edit the question").click()
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Reject").click()
    expect(page.locator("#corrections")).to_contain_text("does not have the reviewers' changes to 1 question")

    page.get_by_role("button", name="Publish a corrected version").click()
    expect(page.locator("#notices")).to_contain_text("with 1 correction")
    latest = f"{run.report.campaign.output_bank.name}@latest"
    assert [each.question_id for each in modelled.client.questions(latest)] == ["q0", "q2"]
    page.goto(f"{console}/campaigns/{run.id}")
    expect(page.locator("main")).to_contain_text("The reviewers' changes are in a corrected version")


def test_a_comparison_is_generated_against_a_picked_baseline(page, console, modelled, agent):
    periods = Periods(modelled, agent)
    agent.script = lambda request: "B"
    earlier = periods.run(typed(20), line="accelerated", analyst="agent")
    periods.run(typed(2), line="accelerated", analyst="agent")
    agent.script = lambda request: "A"
    latest = periods.run(typed(20), line="accelerated", analyst="agent")
    page.clock.install()
    page.goto(f"{console}/campaigns/{latest}/analysis")
    expect(page.locator("#comparison")).to_contain_text("There is no automatic baseline")
    page.get_by_label("Baseline").select_option(earlier)
    page.get_by_role("button", name="Compare").click()
    expect(page.locator("#deltas .total .better").first).to_contain_text("+100.0 pt, better")

    def refreshed_until(text):
        for _ in range(300):
            if text in page.locator("#narrative").inner_text():
                return
            page.clock.fast_forward(5000)
            page.wait_for_timeout(200)
        pytest.fail(page.locator("#comparison").inner_text())

    def press(button):
        with page.expect_event("load"):
            page.get_by_role("button", name=button).click()

    refusal = Raw(400, b'{"error": {"message": "Not today."}}')
    modelled.model.script = analyst(narrative=refusal)
    modelled.model.hold_after(0)
    press("Generate the comparison")
    expect(page.locator("#narrative")).to_contain_text("refreshes every 5 seconds")
    modelled.model.release()
    refreshed_until("Not today.")

    problems = [{"title": MARKUP, "status": status} for status in PROBLEMS]
    advice = [{"text": MARKUP, "status": status} for status in SUGGESTIONS]
    modelled.model.script = analyst(
        {"trend": "regressing", "summary": "Far worse.", "problem_evolution": problems, "suggestion_tracking": advice}
    )
    press("Retry")
    refreshed_until("Far worse.")
    expect(page.locator("#narrative")).to_contain_text(re.compile("opinion.*scripted.*Regressing.*contradict", re.S))
    expect(page.locator("#deltas")).to_contain_text(re.compile("Computed.*Improving", re.S))
    for card, colours in (("problems", PROBLEMS), ("suggestions", SUGGESTIONS)):
        tags = page.locator(f"#{card} li .badge")
        expect(tags).to_have_text([status.capitalize() for status in colours])
        expect(tags).to_have_class([f"badge {colour}" for colour in colours.values()])
        expect(page.locator(f"#{card}")).to_contain_text(MARKUP)
    assert modelled.client.comparisons.get(latest).baseline_campaign_id == earlier


def test_an_operator_goes_from_history_to_a_lost_question_and_sees_both_answers(page, console, modelled, agent):
    periods, records = Periods(modelled, agent), typed(12)
    records[7] |= {"question": f"{MARKUP} Which way?", "options": ["north", "south " + "w" * 120]}
    periods.run(records)
    agent.script = lambda request: {"q3": Raw(400), "q7": "B"}.get(request["question_id"], "A")
    periods.run(records)
    page.set_viewport_size({"width": 360, "height": 700})

    page.goto(f"{console}/history?target={periods.target}")
    page.get_by_role("link", name="1 lost").click()
    expect(page.get_by_label("Result")).to_have_value("lost")
    page.get_by_label("Result").select_option("unanswered")
    expect(page.locator("tbody tr")).to_contain_text(re.compile("q3.*Right.*Error.*Not paired", re.S))
    page.get_by_label("Result").select_option("lost")

    expect(page.locator("tbody tr")).to_have_count(1)
    expect(page.locator("tbody td")).to_contain_text([MARKUP, "Right A. north", "Wrong B. south", "Lost"])
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.locator("td.lead a").click()
    expect(page.locator("#original .wording")).to_have_text(records[7]["question"])
    expect(page.locator("#answers th")).to_contain_text(["Baseline", "This period"])
    expect(page.locator("#answers td")).to_contain_text(["Right A. north", "Wrong B. south"])
    expect(page.locator("main img, main b")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_viewer_is_offered_no_action_and_is_refused_one(page, guarded_console):
    with Client(home=guarded_console.shell.folder / ".hardbank") as owner:
        review = doubted(owner)
        page.goto(f"{guarded_console.url}/reviews/{review.review_id}")
        page.get_by_label("Token").fill(guarded_console.tokens["viewer"])
        page.get_by_role("button", name="Sign in").click()
        expect(page.locator("#desk")).to_contain_text("Deciding needs the reviewer role")
        expect(page.get_by_role("button")).to_have_text(["Sign out"])
        expect(page.get_by_role("link", name="Admin")).to_have_count(0)
        assert page.evaluate("document.cookie") == ""

        # The one form that a viewer has, aimed at what only a reviewer may do.
        aim = (
            "(form, path) => { form.action = path; form.insertAdjacentHTML('beforeend', '<input name=none value=1>') }"
        )
        page.locator(".who form").evaluate(aim, f"/reviews/{review.review_id}/answer")
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_role("alert")).to_contain_text("ClaimReview needs the reviewer role")
        assert page.goto(f"{guarded_console.url}/campaigns/new").status == 403
        assert not owner.reviews.get(review.review_id).claimed_by


def test_markup_stays_text_and_no_page_is_wider_than_a_phone(page, console, modelled, agent):
    long = "w" * 120
    fields = {"question": f"{MARKUP} {long}?", "options": [MARKUP, long], "answer": "B", "task_type": MARKUP}
    record = fields | {"question_id": f"../{MARKUP}#?", "video_id": "v1"}
    modelled.timeline([{"start": 0, "end": 1, "text": f"{long} {MARKUP}"}])
    run = modelled.harden([record], solver=agent.url)
    review = modelled.client.reviews.request(record["question_id"], MARKUP, campaign_id=run.id)
    page.set_viewport_size({"width": 360, "height": 700})

    def check():
        expect(page.locator("main")).to_contain_text(MARKUP)
        expect(page.locator("main img, main b")).to_have_count(0)
        assert page.title() != "owned"
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, page.url

    page.goto(f"{console}/campaigns/{run.id}/questions")
    check()
    page.locator("td.lead a").click()
    expect(page.locator("#original .wording")).to_have_text(fields["question"])
    check()
    page.goto(f"{console}/reviews/{review.review_id}")
    page.get_by_label("None of them").check()
    page.get_by_role("button", name="Show the key").click()
    expect(page.locator("#revealed")).to_contain_text(f"Why it is here. {MARKUP}")
    check()
    for path in (f"/reviews?campaign={run.id}", f"/banks/{run.report.campaign.input_bank.bank_id}"):
        page.goto(console + path)
        check()
    page.goto(f"{console}/campaigns/{modelled.harden(unique(40), solver=agent.url).id}")
    expect(page.locator("main")).to_contain_text("Shortcuts that understand nothing")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_calibration_is_started_and_a_suspect_is_read_and_reviewed(page, console, modelled, tmp_path):
    panels.leaderboard(tmp_path / "board.csv")
    page.goto(f"{console}/campaigns/new")
    expect(page.get_by_label("Leaderboard")).to_be_hidden()
    page.get_by_role("radio", name="Calibrated").check()
    expect(page.get_by_label("Target accuracy")).to_be_visible()
    expect(page.locator("[name=solver]")).to_be_hidden()

    page.get_by_role("link", name="Calibrate").click()
    page.wait_for_url("**kind=calibrate")
    page.locator("[name=bank]").set_input_files(banks.write(tmp_path / "boxes.json", panels.bank()))
    page.get_by_role("button", name="Start campaign").click()
    expect(page.get_by_role("alert")).to_contain_text("Choose the models")
    page.get_by_label("Leaderboard").set_input_files(tmp_path / "board.csv")
    page.get_by_label("Suspects to send to review").fill("1")
    page.get_by_role("button", name="Start campaign").click()
    expect(state(page)).to_have_text("Completed")
    expect(page.locator("#ranking li")).to_have_count(6)
    overview = page.url

    [review] = modelled.client.reviews.list(campaign_id=overview.rpartition("/")[2])
    question = review.entry.question
    suggested = panels.pick(0, int(question.question_id[1:]))
    page.locator("#plot a path").last.click()
    expect(page.locator("#picks, .items-table").first).to_be_visible()
    page.goto(overview)
    page.locator("#suspects").get_by_role("link", name=question.question).click()
    expect(page.locator("#picks .suggested")).to_contain_text("model-5")
    page.get_by_role("link", name="Flagged").click()
    expect(page.locator("#answer")).to_be_visible()
    page.wait_for_load_state()
    expect(page.locator("main")).not_to_contain_text(re.compile("model-|Suggested|pick [A-D]"))
    page.keyboard.press(str("ABCD".index(suggested) + 1))
    page.keyboard.press("Enter")
    expect(page.locator("#picks .suggested > b")).to_have_text(suggested)
    page.keyboard.press("r")
    expect(page.locator("#notices")).to_contain_text(f"You rejected {question.question_id}")

    page.goto(overview)
    expect(page.locator("#suspects tr", has_text=question.question)).to_contain_text("Rejected")
    page.locator("summary", has_text="Download").click()
    with page.expect_download() as started:
        page.get_by_role("link", name="The report, for people").click()
    started.value.save_as(tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator(".question:visible")).to_have_count(0)
    page.get_by_role("link", name=question.question).click()
    expect(page.locator(".question:visible .suggested > b")).to_have_text(suggested)
    page.locator(".item-plot a path").last.click()
    expect(page.locator(".point:target .question").first).to_be_visible()


def test_a_folder_of_frames_is_uploaded_with_its_settings_and_can_be_stepped_through(page, console, modelled, tmp_path):
    (folder := tmp_path / "frames" / "v1_left").mkdir(parents=True)
    for number in range(40):
        videos.numbered(number).save(folder / f"{number}.jpg")
    page.goto(f"{console}/campaigns/new")
    page.locator("[name=bank]").set_input_files(banks.write(tmp_path / "b.json", unique(video_id="v1")))
    page.locator("[name=materials]").set_input_files(shutil.make_archive(tmp_path / "m", "zip", folder.parent))
    page.get_by_label("Solver").first.select_option("once")
    page.get_by_role("button", name="Start campaign").click()
    expect(page.get_by_role("alert")).to_contain_text("add {id}_left under “Video patterns”")
    page.get_by_role("button", name="Go to “Video patterns”").click()
    page.keyboard.type("{id}_left")
    page.get_by_label("Frames a second").fill("4")
    page.locator("[name=rounds]").evaluate("field => field.value = 1")
    page.get_by_role("button", name="Start campaign").click()
    expect(state(page)).to_have_text("Completed")

    campaign_id = page.url.rpartition("/")[2]
    review = modelled.client.reviews.request("q0", "Look at it.", campaign_id=campaign_id)
    page.route("**/clip?*", lambda route: route.abort())
    page.goto(f"{console}/reviews/{review.review_id}")
    expect(page.locator(".frames")).to_contain_text("could not be converted")
    expect(page.locator(".scrub output")).to_have_text("0.0 s")
    page.keyboard.press("l")
    expect(page.locator(".scrub img")).to_have_attribute("src", re.compile(r"at=5\.00"))
    assert videos.number_in(page.request.get(console + page.locator(".scrub img").get_attribute("src")).body()) == 20
