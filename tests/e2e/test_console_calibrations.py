"""Calibrations and the calibrated preset in the console, in report.html and at the review desk, over plain HTTP."""

import io
import json
import os
import re
import zipfile
from html import unescape

import pytest

from hardbank.v1.review_pb2 import ReorderReviewsRequest
from tests.support import panels
from tests.support.console import MARKUP, Visitor
from tests.support.processes import COMMAND

MISKEYED = panels.ids(panels.MISKEYED)


@pytest.fixture
def visitor(console, modelled):
    return Visitor(console)


@pytest.fixture
def records():
    found = panels.bank()
    for each in found[95:]:
        each["question"] += MARKUP
    return [*found, {"question_id": "broken", "question": "Which?", "options": ["one", "one"], "answer": "A"}]


@pytest.fixture
def bank(records):
    return "bank", "bank.json", json.dumps(records).encode()


@pytest.fixture
def board(tmp_path):
    """The best model's name is markup."""
    panels.leaderboard(path := tmp_path / "board.csv")
    path.write_text(path.read_text().replace("model-0", "<b>best</b>"))
    return path


@pytest.fixture
def calibrate(modelled, records, board):
    def run(**options):
        given = {"solver": f"leaderboard:{board}"} | options
        return modelled.client.calibrate(modelled.bank(records), **given).campaign.campaign_id

    return run


def predictions(field, model, name=None):
    picks = {f"q{number}": panels.pick(model, number) for number in range(100)}
    return field, f"{name or panels.MODELS[model]}.json", json.dumps(picks).encode()


def zipped(field, files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for _, name, content in files:
            archive.writestr(name, content)
    return field, "models.zip", packed.getvalue()


def finished(modelled, reply):
    assert reply.status == 200, reply.text
    return modelled.client.follow(reply.path.rpartition("/")[2])


def ids_in(reply):
    return re.findall(r'<td class="lead"><a href="[^"]*\?id=(\w+)', reply.html)


@pytest.mark.slow
def test_every_point_and_suspect_leads_to_its_question_in_the_console_and_the_report(visitor, calibrate, modelled):
    campaign_id = calibrate()
    page, items = f"/campaigns/{campaign_id}", list(modelled.client.calibrations.items(campaign_id, by_suspicion=True))
    overview, report = visitor.get(page), visitor.get(f"{page}/files/report.html")

    ranking = modelled.client.report(campaign_id).calibration.models
    for shown in (overview, report):
        assert list(map(unescape, re.findall(r'class="model"><bdi>(.*?)</bdi>', shown.html))) == [
            each.name for each in ranking
        ]
        assert shown.html.count('class="tie"') == sum(each.tied_with_next for each in ranking) > 0
        assert not re.search("<b>best|<img src=x|<script>", shown.html)
    suspects = [each["question_id"] for each in items if each["reason"] and each["suspicion"] is not None]
    assert (ids_in(visitor.get(f"{page}/suspects")), set(suspects[:5])) == (suspects[:50], MISKEYED)

    reached = []
    for address in map(unescape, re.findall(r'<a href="([^"]*)" tabindex="-1">', overview.html)):
        reached += [address.rpartition("=")[2]] if "/question?" in address else []
        while "/point?" in address:
            listed = visitor.get(address)
            reached += ids_in(listed)
            address = listed.link('rel="next"') if 'rel="next"' in listed.html else ""
    assert sorted(reached) == sorted(panels.ids(range(100)))

    anchors = set(re.findall(r' id="([^"]*)"', report.html))
    assert set(re.findall(r'href="([^"]*)"', report.html)) <= {f"#{each}" for each in anchors}
    sections = {re.search("<bdi>(.*?)<", each)[1]: each for each in report.html.split("<article")[1:]}
    assert sections.keys() == panels.ids(range(100))
    item = next(each for each in items if each["question_id"] == "q96")
    for shown in (visitor.get(f"{page}/question", id="q96").html, sections["q96"]):
        suggested = re.search(r'<li class="suggested">.*?</li>', shown, re.DOTALL)[0]
        assert [f">{name}<" in unescape(suggested) for name in item["picks"]] == [True] * 6
        assert "<b>B</b>" in suggested
        assert shown.count("Nobody picked it") == 2
        assert f"<dd>{item['difficulty']:.2f}</dd>" in shown
    downloaded = map(json.loads, visitor.get(f"{page}/files/items.jsonl").body.splitlines())
    assert list(downloaded) == list(modelled.client.calibrations.items(campaign_id))


@pytest.mark.slow
def test_no_page_breaks_on_a_calibration_that_is_running_paused_finished_or_deleted(
    visitor, modelled, records, board, agent
):
    def look(*, calibrated):
        for part in ("", "/questions", "/questions?verdict=invalid", "/suspects", "/calibration", "/analysis"):
            assert visitor.get(page + part).status == 200, part
        for part in ("question?id=q1", "question?id=broken", "files/report.html", "files/report.json"):
            assert visitor.get(f"{page}/{part}").status == 200, part
        assert visitor.get(f"{page}/files/items.jsonl").status == (200 if calibrated else 404)
        assert [visitor.get(f"{page}/point", number=each).status for each in (1, 999)] == [
            200 if calibrated else 404,
            404,
        ]
        assert re.search(rf"Calibration · {started.campaign_id} .*? 7 models", visitor.get("/campaigns").text)
        return visitor.get(page).text

    client, agent.script = modelled.client, panels.as_agent(1)
    agent.hold_after(3)
    started = client.calibrations.start(modelled.bank(records), solver=[f"leaderboard:{board}", agent.url], fresh=True)
    page = f"/campaigns/{started.campaign_id}"
    agent.wait_for(4)
    assert "Asking every model" in look(calibrated=False)
    visitor.post(f"{page}/pause")
    agent.release()
    client.follow(started.campaign_id)
    assert "No ranking yet" in look(calibrated=False)
    visitor.post(f"{page}/resume")
    client.follow(started.campaign_id)
    assert "7 models on 100 questions" in look(calibrated=True)
    assert visitor.get(f"{page}/suspects", page="x").status == 400

    of_the_bank = f"/banks/{started.input_bank.bank_id}/calibration"
    assert visitor.get(of_the_bank).link(started.campaign_id) == page
    assert "is deleted" in visitor.post(f"{page}/delete").text
    orphan = visitor.get(of_the_bank)
    assert ("model-5" in orphan.text, f'href="{page}' in orphan.html) == (True, False)


@pytest.mark.parametrize("given", ["table", "zip", "many files", "predictions files"])
def test_a_calibration_starts_from_uploads_whose_names_are_the_models(visitor, modelled, bank, tmp_path, given):
    panels.leaderboard(table := tmp_path / "table.csv", range(3))
    files = {
        "table": [("leaderboard", "board.csv", table.read_bytes())],
        "zip": [zipped("leaderboard", [predictions("", model) for model in range(3)])],
        "many files": [predictions("leaderboard", model) for model in range(3)],
        "predictions files": [predictions("recordings", model) for model in range(3)],
    }[given]

    report = finished(modelled, visitor.upload("/campaigns/calibrate", [bank, *files], review=2))

    assert sorted(each.name for each in report.calibration.models) == panels.MODELS[:3]
    assert len(list(modelled.client.reviews.list(campaign_id=report.campaign.campaign_id))) == 2


def test_an_estimate_counts_the_live_models_and_starts_nothing(visitor, modelled, bank):
    before = next(modelled.client.campaigns(), None)
    files = [bank, predictions("recordings", 0)]
    # The markup in some of the questions names an image that is not there.
    assert visitor.upload("/campaigns/calibrate", files, solvers="once", estimate=1).status == 400
    reply = visitor.upload("/campaigns/calibrate", files, solvers="once", estimate=1, ask_anyway=1)

    assert re.search(r"would ask 100 questions\. The campaign would make about 100 metered calls", reply.text)
    assert (next(modelled.client.campaigns(), None), modelled.model.requests) == (before, [])


def test_the_calibrated_preset_shows_its_cut_and_every_holdout(visitor, modelled, bank, records):
    truth = json.dumps({each["question_id"]: each["answer"] for each in records}).encode()
    files = [bank, ("checker_predictions", "careful.json", truth)]
    files += [predictions("leaderboard" if model < 4 else "held_out", model) for model in range(6)]
    fields = {"preset": "calibrated", "writer": "local", "checker": "upload:", "target_accuracy": 35, "review_share": 5}

    campaign = finished(modelled, visitor.upload("/campaigns/harden", files, **fields)).campaign

    settings, page = campaign.harden.settings, f"/campaigns/{campaign.campaign_id}"
    assert (settings.target_accuracy, settings.review_share, campaign.checker.name) == (0.35, 0.05, "careful")
    after = [each.after.value for each in (campaign.holdout_result, *campaign.more_holdout_results)]
    overview, report = visitor.get(page), visitor.get(f"{page}/files/report.html")
    for shown in (overview, report):
        assert re.search(rf"Predicted {campaign.cut.predicted.value:.1%} .* Target 35.0%", shown.text)
        assert re.search(rf"{sum(after) / 2:.1%} after.* model-4 .* model-5 ", shown.text)
        assert campaign.cut.description in shown.text
        assert "of the panel got it right" in shown.html
    assert "Calibrated hardening" in overview.text
    for shown in (visitor.get(f"{page}/calibration"), report):
        assert ('class="item-plot"' in shown.html, shown.html.count('<li class="rate">')) == (True, 4)


@pytest.mark.parametrize(
    ("kind", "files", "fields", "words"),
    [
        ("calibrate", [], {}, "Choose the models"),
        ("harden", [], {"preset": "calibrated", "solver": "local"}, "Choose the models"),
        ("calibrate", [], {"solvers": "leaderboard:{board}"}, "The solvers must be one of"),
        ("calibrate", [], {"addresses": "leaderboard:{board}"}, "address starts with"),
        ("calibrate", [], {"leaderboard": "{board}", "recordings": "{board}"}, "Choose the models"),
        ("harden", [], {"solver": "leaderboard:{board}"}, "The solver must be one of"),
        ("harden", [], {"holdout": "leaderboard:{board}"}, "The holdout must be one of"),
        ("harden", [], {"checker": "upload:", "checker_predictions": "{board}"}, "Choose a file of the checker's"),
        ("calibrate", [("leaderboard", "other.csv", b"question_id,a,b\nz1,A,B\nz2,B,B\n")], {}, "z1"),
        ("calibrate", [predictions("recordings", 0)], {"review": "-1"}, "Review must be a number"),
        (
            "harden",
            [predictions("leaderboard", 0)],
            {"preset": "calibrated", "target_accuracy": 120},
            "The target accuracy must be a percentage",
        ),
        (
            "harden",
            [predictions("predictions", 0)],
            {"preset": "strict", "solver": "upload:", "checker": "none"},
            "Use basic or calibrated under “Preset”, or name it under “Held-out solvers”",
        ),
    ],
)
def test_a_form_names_no_path_and_is_refused_in_its_own_words(visitor, bank, board, kind, files, fields, words):
    given = {name: str(value).format(board=board) for name, value in fields.items()}
    usual = {"solver": "once", "writer": "local", "preset": "basic"}

    reply = visitor.upload(f"/campaigns/{kind}", [bank, *files], **usual | given)

    assert (reply.status, words in reply.text) == (400, True), reply.text
    assert not re.search("hardbank-upload|--preset|--holdout", reply.text)


def test_a_reviewer_sees_the_picks_only_after_answering_and_next_is_the_current_first(visitor, calibrate, modelled):
    client, campaign_id = modelled.client, calibrate(review=5)

    def queue():
        return [each.review_id for each in client.reviews.list(campaign_id=campaign_id)]

    def opened(reply):
        return re.match(r"/reviews/([\w-]+)", reply.path)[1]

    ids, within = queue(), f"?campaign={campaign_id}"
    review = client.reviews.get(ids[0])
    blind = visitor.get("/reviews/next", campaign=campaign_id)
    assert opened(blind) == ids[0]
    for shown in (blind, visitor.get("/reviews", campaign=campaign_id)):
        assert [each for each in ("model-1", "Suggested", "Suspicion", review.reason[1:]) if each in shown.text] == []
    seen = visitor.post(f"/reviews/{ids[0]}/answer{within}", letter="A").text
    assert [each for each in ("model-1", "Suggested", "Suspicion", review.reason[1:]) if each not in seen] == []

    # With an order that their deadlines and ages do not have.
    client.stubs.review.ReorderReviews(ReorderReviewsRequest(priorities={ids[3]: 2_000_000, ids[4]: 3_000_000}))
    assert re.findall(r'href="/reviews/(r-\w+)', visitor.get(f"/reviews{within}").html) == queue() != ids
    assert opened(visitor.post(f"/reviews/{ids[0]}/skip{within}")) == ids[4]
    visitor.post(f"/reviews/{ids[4]}/answer{within}", letter="A")
    following = opened(visitor.post(f"/reviews/{ids[4]}/decide{within}", action="approve"))
    assert following == next(each for each in queue() if each != ids[0]) != ids[3]


def test_an_edited_question_keeps_the_picks_of_the_version_that_the_models_saw(visitor, calibrate, modelled):
    client, campaign_id = modelled.client, calibrate(review=1)
    [review] = client.reviews.list(campaign_id=campaign_id)
    question = review.entry.question
    old, question.options[:] = list(question.options), ["new one", "new two"]
    question.answer = "A"
    client.reviews.complete(review.review_id, "modify", question=question)

    page = visitor.get(f"/campaigns/{campaign_id}/question", id=question.question_id)

    picks = page.html.partition('id="picks"')[2].partition("</section>")[0]
    assert ([each in picks for each in old], "new one" in picks) == ([True] * 4, False)
    assert "Edited" in visitor.get(f"/campaigns/{campaign_id}/suspects").text


@pytest.mark.slow
def test_stepping_asks_first_and_follows_the_order_as_it_changes(calibrate, modelled, hardbank, _modelled_server):
    client, campaign_id, server = modelled.client, calibrate(review=5), _modelled_server[0]
    ids = [each.review_id for each in client.reviews.list(campaign_id=campaign_id)]
    assert "model-1" not in hardbank("review", "show", ids[0], "--server", server).stdout
    os.mkfifo(keys := hardbank.folder / "keys")
    command = f"'{COMMAND}' review step --campaign {campaign_id} --reviewer ada --server {server} < keys >&2"
    running = hardbank.start("-c", command, command="sh")

    with keys.open("w", buffering=1) as typing:
        blind = running.wait_for(r"(?s)(.*)Your answer")[1]
        client.stubs.review.ReorderReviews(ReorderReviewsRequest(priorities={ids[4]: 2_000_000}))
        typing.write("skip\nZ\nb c\nr\nTwo fit.\nquit\n")
    shown = running.finish(expect=0).stderr

    assert not re.search(r"\(key\)|model-1|models pick", blind)
    assert re.search(r"(?s)\(key\).*model-1.*The models point to", shown)
    [decided] = client.reviews.list(campaign_id=campaign_id, state="decided")
    assert (decided.review_id, list(decided.decision.answer.letters)) == (ids[4], ["B", "C"])
    assert "model-1" in hardbank("review", "show", ids[4], "--server", server).stdout
