"""What the console's pages hold, over plain HTTP and so with no script."""

import io
import json
import re
import socket
import time
import uuid
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import pytest

from hardbank.shared import wording
from tests.support import banks, videos
from tests.support.agent import Raw
from tests.support.console import MARKUP, Visitor, start_console
from tests.support.counting import counting_relay
from tests.support.periods import Periods, typed
from tests.support.receiver import Receiver
from tests.support.reviews import Drafting, easy, unique
from tests.support.scripts import act
from tests.support.shortcut_banks import flawed, misses
from tests.support.speech import Ears, write_talk

CHOICES = {"solver": "agent", "writer": "local", "preset": "basic"}


@pytest.fixture
def visitor(console, modelled):
    return Visitor(console)


def as_bank(records, name="bank.json"):
    return "bank", name, json.dumps(records).encode()


def ids_in(reply):
    return re.findall(r"/question\?id=(\w+)", reply.html)


def eventually(look):
    deadline = time.monotonic() + 90
    while not (found := look()):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    return found


@pytest.mark.slow
def test_a_page_fetches_only_the_rows_that_it_shows(hardbank, server, client, tmp_path):
    bank = banks.write(tmp_path / "large.json", banks.plain(200))
    solver = f"recorded:{banks.write(tmp_path / 'answers.json', {f'q{number}': 'A' for number in range(200)})}"
    hardened = client.harden(bank, solver=solver).campaign
    evaluated = client.evaluate(bank, target=uuid.uuid4().hex, solver=solver).campaign
    with counting_relay(server) as (address, counts):
        visitor = Visitor(start_console(hardbank, "--server", address).url)

        def fetched(path, **query):
            counts.clear()
            reply = visitor.get(path, **query)
            assert reply.status == 200
            return reply, [counts[kind] for kind in ("Question", "Trial", "Attempt")]

        table = f"/campaigns/{hardened.campaign_id}/questions"
        first, rows = fetched(table)
        assert (ids_in(first), rows) == ([f"q{number}" for number in range(50)], [50, 0, 0])
        second, rows = fetched(first.link('rel="next"'))
        assert (ids_in(second)[0], rows) == ("q50", [50, 0, 0])
        assert ids_in(visitor.get(visitor.get(second.link('rel="next"')).link('rel="prev"'))) == ids_in(second)
        found, rows = fetched(table, search="BOX q19", verdict="filtered_too_easy")
        assert (ids_in(found), rows) == (["q192", "q196"], [2, 0, 0])
        assert "111 questions" in visitor.get(table, search="q1").text
        assert "111 questions" in visitor.get(f"/campaigns/{evaluated.campaign_id}/questions", search="q1").text
        assert fetched(f"/campaigns/{hardened.campaign_id}/question", id="q199")[1] == [1, 0, 1]
        assert fetched(f"/campaigns/{evaluated.campaign_id}/questions")[1] == [50, 50, 0]
        assert fetched(f"/banks/{hardened.input_bank.bank_id}")[1] == [50, 0, 0]
        diff, rows = fetched(f"/banks/{hardened.output_bank.bank_id}/diff")
        assert (len(ids_in(diff)), rows) == (50, [100, 0, 0])  # Each from its bank, and again with its verdict.
        assert fetched(diff.path.partition("?")[0], kind="edited")[1] == [0, 0, 0]
        for campaign in (hardened, evaluated):
            for part in ("", "/analysis"):
                assert fetched(f"/campaigns/{campaign.campaign_id}{part}")[1] == [0, 0, 0]


def test_uploads_start_one_campaign_whose_question_shows_its_mirror_and_steps(visitor, modelled):
    def search_then_answer(request):
        return act(request, "search", query="fridge") if len(request.messages) == 2 else {"answer": "A"}

    modelled.model.script = search_then_answer
    record = banks.with_mirror(banks.temporal(f"q{uuid.uuid4().hex}"))
    files = [as_bank([record], "kitchen.json"), ("materials", "v1.json", json.dumps(banks.timeline()).encode())]
    files.append(("materials", "notes.txt", b"Not a video."))
    form = CHOICES | {"rounds": 1, "fresh": "on", "request_id": uuid.uuid4().hex}
    assert "would ask 1 question" in visitor.upload("/campaigns/harden", files, **form, estimate=1).text
    assert not modelled.model.requests

    started = visitor.upload("/campaigns/harden", files, **form)
    assert "notes.txt" in started.text and "hardbank-upload" not in started.text
    assert visitor.upload("/campaigns/harden", files, **form).path == started.path
    modelled.client.follow(started.path.rpartition("/")[2])
    story = visitor.get(f"{started.path}/question", id=record["question_id"]).text
    assert "before she washes a cup? A rides a horse Solver B opens the fridge Key" in story
    assert "after she washes a cup? A rides a horse Solver B opens the fridge C feeds the cat Key" in story
    assert len(re.findall(r'The solver answered A, "rides a horse"[^:]*Step 1: search', story)) == 2
    assert 'answered A, "rides a horse" to the mirror' in story


@pytest.mark.parametrize(
    ("files", "fields", "cause"),
    [
        ([("bank", "bank.json", b"[{")], {}, "bank.json"),
        ([("bank", "bank.json", b"[]")], {}, "bank.json"),
        ([("bank", "bank.csv", b"caf\xe9")], {"encoding": "ascii"}, "bank.csv, line 1: it is not valid ascii"),
        ([as_bank(banks.plain(1))], {"rounds": "many"}, "Rounds must be a number"),
        ([as_bank(banks.plain(1))], {"rounds": 10**12}, "too large"),
        ([as_bank(banks.plain(1))], {"solver": "upload:"}, "Choose a file of predictions"),
        ([as_bank(banks.plain(1)), *[("materials", "v1.srt", b"")] * 2], {}, '"v1.srt" could not be taken'),
    ],
)
def test_a_bad_upload_is_refused_with_its_cause(visitor, files, fields, cause):
    reply = visitor.upload("/campaigns/harden", files, **CHOICES | fields)
    assert (reply.status, cause in reply.text, "hardbank-upload" in reply.text) == (400, True, False), reply.text


@pytest.mark.parametrize(
    ("files", "fields", "advice", "pointed"),
    [
        ([as_bank([{"zz": "Which?", "yy": 1}])], {}, "question=NAME under “Fields”", "fields bank"),
        ([as_bank(banks.plain(1, video_id="v"))], {}, "Give them under “Materials”", "materials ask_anyway"),
        ([as_bank(banks.plain(1))], {"rounds": 10**7}, "“Rounds” must be from 1", "rounds"),
        ([as_bank(banks.plain(1))], {"max_calls": 1.5}, "Max calls must be a whole", "max_calls"),
        ([as_bank(banks.plain(1))], {"fields": "a--materials"}, 'not "a--materials"', "fields"),
    ],
)
def test_a_refusal_names_the_forms_fields_and_points_at_them(visitor, files, fields, advice, pointed):
    reply = visitor.upload("/campaigns/harden", files, **CHOICES | fields)
    assert advice in reply.text and " --" not in reply.text, reply.text
    assert f'data-fields="{pointed}"' in reply.html


def test_each_field_that_a_message_can_name_has_that_label_on_a_form(visitor):
    forms = [visitor.get("/campaigns/new", kind=kind) for kind in ("harden", "evaluate")]
    for name, label in set(wording.FIELDS.values()) - {wording.FIELDS["--baseline"]}:
        assert any(f'name="{name}"' in form.html and f">{label}" in form.html for form in forms), name
    assert not any(" --" in form.text for form in forms)


def test_a_commands_paused_campaign_is_shown_in_the_forms_words(visitor, modelled, agent):
    agent.script = lambda request: Raw(400)
    run = modelled.harden(unique(1, video_id="v1"), solver=agent.url)
    assert any("--materials" in each for each in run.campaign.warnings)
    page = visitor.get(f"/campaigns/{run.id}").text
    assert "there are no “Materials”." in page and " --" not in page
    assert "give up on what still fails" in page and "in batches" not in page  # An agent has no batch API.
    stored = "Name it with --field time='t 0', or with --field clip=t.0. Give them with --materials, not a--checker."
    assert wording.reworded(stored) == stored
    with wording.for_a_form():
        assert wording.reworded(stored) == (
            "Name it with time=t 0 under “Fields”, or with clip=t.0 under “Fields”. "
            "Give them under “Materials”, not a--checker."
        )


@pytest.mark.parametrize(("has_key", "length", "status"), [(False, 1 << 20, 403), (True, 65 << 30, 400)])
def test_an_upload_with_no_key_or_too_large_is_refused_before_it_is_sent(visitor, has_key, length, status):
    part = '--b\r\nContent-Disposition: form-data; name="{}\r\n\r\n{}\r\n'.format
    start = part('form_key"', visitor.form_key if has_key else "guessed") + part('bank"; filename="b.json"', "[")
    headers = {"Content-Type": "multipart/form-data; boundary=b", "Content-Length": length}
    reply = visitor.send("POST", "/campaigns/harden", start, headers)
    assert (reply.status, "64 GiB" in reply.text) == (status, has_key)


def test_kept_is_the_final_bank_everywhere_and_a_check_that_covered_nothing_is_not_ticked(visitor, modelled):
    records = [*flawed(0, "length", size=60, share=0.6), banks.temporal("t")]
    files = [as_bank(records), ("predictions", "said.json", json.dumps(misses(records)).encode())]

    started = visitor.upload("/campaigns/harden", files, **CHOICES | {"solver": "upload:", "prune_shortcuts": "on"})

    funnel = modelled.client.follow(started.path.rpartition("/")[2]).overall
    page = visitor.get(started.path)
    assert "Solver recorded:said.json" in page.text and "Dropped, so that no trick" in page.text
    assert funnel.verdicts["flip_skipped"] == 1 and funnel.verdicts["filtered_shortcut"] == 61 - funnel.kept > 0
    assert set(re.findall(r"Kept (\d+)", page.text)) == {str(funnel.kept)}
    ticked = dict(re.findall(r'<li class="(green|grey)">.*?<span>(Too easy|Answered by habit)', page.html))
    assert ticked == {"green": "Too easy", "grey": "Answered by habit"}
    kept = visitor.get(f"{started.path}/questions", verdict="kept")
    assert len(ids_in(kept)) == funnel.kept and f"{funnel.kept} questions" in kept.text and "t" in ids_in(kept)
    assert visitor.get(kept.link(r"id=t&")).link('class="crumb"') == kept.path


@pytest.mark.slow
def test_a_form_names_a_transcriber(visitor, modelled, tmp_path):
    modelled.model.transcribe = Ears()
    files = [
        as_bank(banks.plain(1, video_id="v1")),
        ("materials", "v1.mkv", write_talk(tmp_path / "v1.mkv", 2, {1: 8}).read_bytes()),
    ]
    assert 'name="transcriber"' in visitor.get("/campaigns/new").html

    started = visitor.upload("/campaigns/harden", files, **CHOICES | {"solver": "once"}, transcriber="ears", rounds=1)

    modelled.client.follow(started.path.rpartition("/")[2])
    assert "Transcriber openai:scripted" in visitor.get(started.path).text
    assert "s] w8" in modelled.model.requests[0].text


@pytest.mark.slow
def test_a_capped_campaign_goes_on_under_a_higher_cap_and_can_be_cancelled_and_deleted(visitor, modelled):
    run = modelled.harden(unique(6), max_calls=2, concurrency=1)
    page = f"/campaigns/{run.id}"
    paused = visitor.get(page)
    assert 'name="max_calls" value="2"' in paused.html and "Resume" not in paused.text
    assert "Kept (partial)" in paused.text and " --" not in paused.text
    assert "Type a higher cap" in visitor.post(f"{page}/resume", max_calls=2).text
    visitor.post(f"{page}/resume", max_calls=4)
    report = modelled.client.follow(run.id)
    assert report.spend.calls == 4
    seen = re.search(r'data-seen="(\w+)"', visitor.get(page).html)[1]
    assert visitor.get(page, {"hardbank-seen": seen}).status == 204
    assert "Cancelled on request." in visitor.post(f"{page}/cancel").text
    download = visitor.get(f"{page}/files/accepted_questions_final.json")
    assert "accepted_questions_partial.json" in download.headers["content-disposition"]
    latest = modelled.client.questions(f"{report.campaign.input_bank.name}@latest")
    assert len(json.loads(download.body)) < len(list(latest)) == 6
    assert visitor.get(page, {"hardbank-seen": seen}).status == 200
    assert visitor.post(f"{page}/pause").status == 409
    assert "is deleted" in visitor.post(f"{page}/delete").text
    assert visitor.get(page).status == 404
    assert visitor.get(f"/banks/{report.campaign.output_bank.bank_id}/files/json").status == 200


@pytest.mark.slow
def test_the_key_and_what_betrays_it_reach_the_browser_only_after_the_first_answer(visitor, modelled):
    drafting = Drafting("unsafe")
    modelled.model.script = drafting.script
    modelled.timeline(drafting.cues)
    run = modelled.harden(easy(1), solver="once", writer="agent", rounds=2)
    [review] = modelled.client.reviews.list(campaign_id=run.id)
    desk = f"/reviews/{review.review_id}"
    remark = next(problem for module in review.entry.critique.modules for problem in module.problems)[1:]
    for reply in (visitor.get(desk), visitor.get("/reviews", campaign=run.id)):
        assert review.entry.question.question in reply.text
        assert remark not in reply.text and review.reason not in reply.text
    assert "Safety 0.00" in visitor.get(desk).text
    assert "Answer the question before" in visitor.post(f"{desk}/decide", action="approve").text
    assert [visitor.post(f"{desk}/answer", **bad).status for bad in ({}, {"letter": "Z"}, {"letter": "AB"})] == [
        400
    ] * 3

    revealed = visitor.post(f"{desk}/answer", letter="B").text
    assert remark in revealed and review.reason in revealed
    visitor.post(f"{desk}/answer", letter="C")
    edit = {"action": "modify", "question": "Which is it?", "option": ["", "one", "two", "", "three"]}
    assert "Mark the right option" in visitor.post(f"{desk}/decide", **edit, key="A").text
    visitor.post(f"{desk}/decide", **edit, key="C")
    decision = modelled.client.reviews.get(review.review_id).decision
    assert (decision.answer.letters, decision.question.options) == (["B"], ["one", "two", "three"])
    assert decision.question.answer == "B"
    eventually(lambda: "Completed" in visitor.get(f"/campaigns/{run.id}").text)


def test_an_unanswered_desk_is_the_same_whatever_the_key_and_the_solvers_pick(visitor, modelled, agent):
    def desk(record, pick):
        agent.script = lambda request: pick
        run = modelled.harden([record], solver=agent.url)
        flag = f"/campaigns/{run.id}/flag?id=q0"
        assert "in the review queue" in visitor.post(flag, reason=f"Not {pick}.", urgency="normal").text
        page = visitor.get("/reviews/next", campaign=run.id).html
        return re.sub(r"\b[cr]-[0-9a-f]{12}|<time.*?</time>", "", page)

    [record] = unique()
    assert desk(record | {"answer": "A"}, "B") == desk(record | {"answer": "C"}, "D")


def test_a_video_is_served_in_ranges(visitor, modelled, agent):
    file = videos.write_counter(modelled.materials / "v1.mp4", 2)
    file.write_bytes(content := file.read_bytes() + b"\0\x28\0\0free" + uuid.uuid4().bytes * 163_840)
    run = modelled.harden(unique(video_id="v1"), solver=agent.url)
    path = f"/media/{next(modelled.client.entries(run.id)).material_id}"
    size = len(content)
    for asked, start, end in [("10-19", 10, 20), ("7-", 7, size), ("-5", size - 5, size), ("0-99999999", 0, size)]:
        reply = visitor.get(path, {"Range": f"bytes={asked}"})
        assert (reply.status, reply.headers["content-range"]) == (206, f"bytes {start}-{end - 1}/{size}")
        assert reply.body == content[start:end]
    whole = visitor.get(path, {"Range": "bytes=9-1"})
    assert (whole.status, whole.headers["content-type"], whole.body == content) == (200, "video/mp4", True)
    assert visitor.get(path, {"Range": f"bytes={size}-"}).status == 416
    assert videos.number_in(visitor.get(f"{path}/frame", at=1.25).body) == 12


@pytest.mark.slow
def test_downloads_are_the_commands_files_and_a_diff_says_why(visitor, modelled, agent, tmp_path):
    bank = banks.write(tmp_path / f"{uuid.uuid4().hex}.json", records := unique(60, answer="A"))
    agent.script = lambda request: "B" if request["question_id"] == "q7" else "A"
    campaign = modelled.client.harden(bank, solver=agent.url, out=tmp_path / "out").campaign
    for file in (tmp_path / "out").iterdir():
        reply = visitor.get(f"/campaigns/{campaign.campaign_id}/files/{file.name}")
        assert reply.body == file.read_bytes() and reply.headers["content-disposition"].startswith("attachment")
    assert visitor.get(f"/campaigns/{campaign.campaign_id}/files/hardbank.yaml").status == 404

    published = f"/banks/{campaign.output_bank.bank_id}"
    assert records[7]["question"] in visitor.get(f"{published}/files/csv").html
    assert "test.jsonl" in zipfile.ZipFile(io.BytesIO(visitor.get(f"{published}/files/dataset").body)).namelist()
    diff = visitor.get(f"{published}/diff")
    assert "Removed 59 Added 0 Edited 0 1 unchanged" in diff.text and diff.text.count("Too easy") == 50
    assert len(ids_in(visitor.get(diff.link('rel="next"')))) == 9
    assert "first version" in visitor.get(f"/banks/{campaign.input_bank.bank_id}/diff").text
    edited = modelled.client.harden(banks.write(bank, [records[7] | {"answer": "C"}]), solver=agent.url).campaign
    assert "answer: A. red → C. blue" in visitor.get(f"/banks/{edited.input_bank.bank_id}/diff").text


def test_a_bank_is_checked_before_and_after_it_is_stored(visitor, modelled, agent, tmp_path):
    records = [*unique(2), {"question": "Which?", "options": [MARKUP, MARKUP, "red"], "answer": "A"}]
    stored = list(modelled.client.banks())
    before = visitor.upload("/campaigns/harden", [as_bank(records)], check="1")
    assert list(modelled.client.banks()) == stored and "hardbank-upload-" not in before.html
    campaign = modelled.client.harden(banks.write(tmp_path / "flawed.json", records), solver=agent.url).campaign
    after = visitor.get(visitor.get(f"/banks/{campaign.input_bank.bank_id}").link("/check"))
    for page in (before, after):
        assert "3 questions checked: 0 errors, 1 invalid" in page.text
        assert "row 3: the text of its key" in page.text and "<b>" not in page.html


def test_an_upload_is_read_in_the_encoding_that_the_form_names(visitor):
    rows = "question,a,b,answer\n" + "Kadın ne yapıyor?,çay içiyor,çay içiyor,A\n"
    bank = ("bank", "bank.csv", rows.encode("cp1254"))
    guessed = visitor.upload("/campaigns/harden", [bank], check="1")
    named = visitor.upload("/campaigns/harden", [bank], check="1", encoding="cp1254")
    assert "it was read as cp1254" in guessed.text
    assert "it was read as" not in named.text and "1 question checked" in named.text


@pytest.mark.slow
def test_history_charts_a_target_and_pins_a_baseline(visitor, modelled, agent):
    periods = Periods(modelled, agent)
    periods.target = f"{periods.target}/{MARKUP}"
    first = periods.run(typed(20))
    agent.script = lambda request: "B"
    second = periods.run(typed(20))
    history = visitor.get(visitor.get("/history").link(periods.target[:32]))
    assert re.findall(r'<circle class="(\w*)" cx="(.*?)%" cy="(.*?)%"', history.html) == [
        ("", "25.0", "0.0"),
        ("regressed", "75.0", "100.0"),
    ]
    assert f"Failed A drop Regressing against {first} · bank@" in history.text
    assert "-100.0 pt , worse" in history.text and "<b>" not in history.html
    assert visitor.get(f"{history.path}&metric=latency_ms").status == 200
    assert "Pinned" in visitor.post(f"/history/pin?{history.path.partition('?')[2]}&campaign={first}").text
    assert "A significant drop" in visitor.get(f"/campaigns/{second}/files/comparison.md").html
    assert visitor.get(f"/campaigns/{second}/questions").text.count("Wrong B. green") == 20


def test_an_evaluation_is_started_and_scheduled_from_a_form(visitor, modelled):
    target, plan = uuid.uuid4().hex, ("plan", "plan.yaml", b"entries: [{scenario: all, count: 2}]")
    form = {"solver": "once", "target": target, "line": "official", "analyst": "none", "name": "weekly"}
    odd = as_bank([{"zz": f"Is it {number}?", "options": ["yes", "no"], "answer": 1} for number in range(2)])
    started = visitor.upload("/campaigns/evaluate", [odd, plan], **form, fields="question=zz", key_format="index1")
    report = modelled.client.follow(started.path.rpartition("/")[2])
    assert (report.metrics.overall.attempts, report.campaign.input_bank.name) == (4, "weekly")
    assert "4 of 4 answers right" in visitor.get(started.path).text

    assert visitor.upload("/campaigns/schedule", [as_bank(typed(2))], **form, cron="often").status == 400
    listed = visitor.upload("/campaigns/schedule", [as_bank(typed(2))], **form, cron="@yearly", time_zone="Asia/Tokyo")
    schedule_id = re.search(rf"{target} (s-\w+) \S+@\d+ \S+ @yearly Asia/Tokyo", listed.text)[1]
    assert target not in visitor.post(f"/admin/schedules/{schedule_id}/remove").text


@pytest.mark.slow
def test_a_new_home_offers_the_demo_and_serves_commands_and_webhooks(hardbank):
    with closing(Receiver()) as receiver:
        hardbank.env["HARDBANK_WEBHOOK_ALLOW"] = receiver.url
        running = start_console(hardbank)
        visitor = Visitor(running.url)
        for path in ("/reviews", "/history", "/banks", "/admin/tokens", "/admin/deliveries", "/admin/schedules"):
            assert 'class="empty"' in visitor.get(path).html, path
        assert visitor.get("/admin/health").text.count(" Up ") == 7
        hook = {"url": receiver.url, "format": "standard", "event": "campaign.started", "description": "Team chat"}
        added = visitor.post("/admin/webhooks", **hook)
        assert "whsec_" in added.text and "whsec_" not in visitor.get("/admin/webhooks").text

        assert "Run the demo" in visitor.get("/").text
        demo = visitor.post("/campaigns/demo")
        assert "Strict hardening" in demo.text
        visitor.post(f"{demo.path}/cancel")
        delivered = "campaign.started Delivered Team chat ("
        eventually(lambda: delivered in visitor.get("/admin/deliveries", state="delivered").text)
    assert [each["bank"] for each in hardbank("campaign", "list", "--json").json] == ["sample"]
    assert "is it in use?" in hardbank("console", "--port", running.url.rpartition(":")[2], expect=2).stderr
    running.process.terminate()
    running.finish(expect=0)


@pytest.mark.slow
def test_it_watches_a_commands_campaign_and_then_takes_over_the_home(hardbank, agent):
    replies = iter([Raw(503, b"<b>busy</b>")])
    agent.script = lambda request: next(replies, "A")
    agent.hold_after(1)
    run = hardbank.start("run", banks.write(hardbank.folder / "bank.json", banks.plain(2)), "--solver", agent.url)
    agent.wait_for(1)
    visitor = Visitor(start_console(hardbank).url)
    listing = visitor.get("/campaigns")
    assert "Running" in listing.text
    page = re.search(r"/campaigns/c-\w+", listing.html)[0]
    eventually(lambda: "1 call failed. The latest failure: HTTP 503 &lt;b&gt;busy" in visitor.get(page).html)
    agent.release()
    run.finish(expect=0)
    eventually(lambda: "Completed" in visitor.get("/campaigns").text)
    assert "already served" in hardbank("serve", "--port", 0, expect=2).stderr


@pytest.fixture
def dead_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.mark.slow
def test_health_names_the_services_that_are_down(hardbank, dead_port):
    nowhere = [f"--peer={name}=127.0.0.1:{dead_port}" for name in ("agent-gate", "materials")]
    server = hardbank.serve("orchestrator", "mirror-gen", "verdict-store", "comparison", "review", *nowhere)
    visitor = Visitor(start_console(hardbank, "--server", server.address).url)
    rows = re.findall(r'<td class="lead">(.*?)</tr>', visitor.get("/admin/health").html, re.S)
    assert [row.partition("<")[0] for row in rows if "Down" in row] == ["agent-gate", "materials"]
    server.kill()
    with ThreadPoolExecutor() as threads:  # Each waits some seconds for the server.
        down, remote = threads.map(partial(visitor.get, "/campaigns"), [{}, {"X-Forwarded-For": "192.0.2.1"}])
    assert (server.address in down.text, remote.status, server.address in remote.text) == (True, 503, False)
    assert (down.status, "Try again" in down.text, visitor.get("/healthz").status) == (503, True, 200)


def test_a_deleted_campaign_closes_its_audits_and_its_flags_can_still_correct_its_bank(visitor, modelled, agent):
    run, reviews = modelled.harden(unique(2, answer="B"), solver=agent.url), modelled.client.reviews
    flag = reviews.request("q0", "Unclear.", campaign_id=run.id).review_id
    audit = reviews.request("q1", "A look.", campaign_id=run.id, purpose="audit").review_id
    modelled.client.delete(run.id)

    assert "needs no decision, since its campaign was deleted" in visitor.get(f"/reviews/{audit}").text
    desk = visitor.post(f"/reviews/{flag}/answer?campaign={run.id}", none=1)
    assert "Its campaign was deleted" in desk.text and "goes through the gates" not in desk.text
    queue = visitor.post(f"/reviews/{flag}/decide?campaign={run.id}", action="reject")
    assert "No stored bank has changed" in queue.text
    assert "Publish a corrected version" in visitor.get(f"/banks/{run.report.campaign.output_bank.bank_id}").text
    assert f"/campaigns/{run.id}" not in desk.html + queue.html
