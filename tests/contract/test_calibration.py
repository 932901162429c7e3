"""Calibrations, through the SDK and a real server."""

import json
import uuid

import pytest

from hardbank.clients.sdk import InvalidInputError, NotFoundError, PreconditionError, pages
from hardbank.shared.names import PAUSE_CAUSES, STATES
from hardbank.v1.orchestrator_pb2 import ReadDocumentRequest
from hardbank.v1.verdict_store_pb2 import GetCalibrationRequest, ListBanksRequest, ListCalibrationItemsRequest
from tests.support import banks, panels
from tests.support.agent import Raw


@pytest.fixture
def bank(tmp_path):
    return banks.write(tmp_path / f"{uuid.uuid4().hex}.json", panels.bank())


@pytest.fixture
def board(tmp_path):
    return panels.leaderboard(tmp_path / "board.csv")


@pytest.fixture
def address(agent):
    return f"{agent.url}{uuid.uuid4().hex}"


def items(client, report, **options):
    return {each["question_id"]: each for each in client.calibrations.items(report.campaign.campaign_id, **options)}


def waiting(client, report):
    return list(client.reviews.list(campaign_id=report.campaign.campaign_id))


def question_ids(reviews):
    return [each.entry.question.question_id for each in reviews]


def test_it_ranks_the_models_and_finds_the_wrong_keys(client, stubs, tmp_path):
    records = panels.bank()
    records[0]["answer"] = "none"
    shuffled = panels.leaderboard(tmp_path / "board.csv", models=[3, 0, 5, 1, 4, 2])

    report = client.calibrate(banks.write(tmp_path / "bank.json", records), solver=shuffled, out=tmp_path / "out")

    expected = {
        name: sum(panels.pick(model, number) == records[number]["answer"] for number in range(1, 100)) / 99
        for model, name in enumerate(panels.MODELS)
    }
    scores = {each.name: each.accuracy.value for each in report.calibration.models}
    assert scores == pytest.approx(expected)
    assert list(scores.values()) == sorted(scores.values(), reverse=True)
    found = items(client, report, by_suspicion=True)
    assert set(list(found)[:5]) == panels.ids(panels.MISKEYED)
    assert (found["q96"]["suggested_answer"], found["q96"]["unpicked"]) == ("B", ["C", "D"])
    assert found["q70"]["picks"] == {name: panels.pick(model, 70) for model, name in enumerate(panels.MODELS)}
    assert found["q70"]["difficulty"] > found["q6"]["difficulty"]
    assert (list(found)[-1], found["q0"]["suspicion"], found["q0"]["difficulty"]) == ("q0", None, None)
    assert client.explain(report.campaign.campaign_id, "q70").calibration == found["q70"]

    written = (tmp_path / "out" / "items.jsonl").read_text()
    assert list(map(json.loads, written.splitlines())) == [found[each["question_id"]] for each in records]
    request = ReadDocumentRequest(items=ListCalibrationItemsRequest(campaign_id=report.campaign.campaign_id))
    assert "".join(piece.text for piece in stubs.orchestrator.ReadDocument(request)) == written


@pytest.mark.slow
def test_a_live_model_is_asked_once_and_its_answers_serve_later_campaigns(client, agent, address, bank, tmp_path):
    agent.script = panels.as_agent(0)
    options = {"solver": [address, panels.leaderboard(tmp_path / "others.csv", range(1, 6))], "solver_revision": "v1"}
    assert client.calibrations.estimate(bank, **options).total.likely.calls == 100

    first = client.calibrate(bank, **options)
    assert client.calibrations.estimate(bank, **options).total.likely.calls == 0
    second = client.calibrate(bank, **options)
    hardened = client.harden(bank, solver=address, solver_revision="v1")

    assert (first.calls.attempts_made, second.calls.attempts_reused, hardened.calls.attempts_reused) == (100, 100, 100)
    assert len(agent.requests) == 100
    assert items(client, first) == items(client, second)
    assert items(client, first)["q70"]["picks"][f"{address} (revision v1)"] == panels.pick(0, 70)


def test_a_failed_call_is_never_a_miss(client, agent, address, bank, board):
    answer = panels.as_agent(0)
    agent.script = lambda request: Raw(400, b"no such video") if request["question_id"] == "q3" else answer(request)

    paused = client.calibrate(bank, solver=[address, board])

    campaign = paused.campaign
    assert (PAUSE_CAUSES[campaign.pause_cause], paused.HasField("calibration")) == ("errors", False)
    assert "1 question" in campaign.state_reason
    assert "no such video" in campaign.state_reason
    with pytest.raises(NotFoundError, match="no calibration"):
        items(client, paused)

    client.resume(campaign.campaign_id, give_up=True)
    report = client.follow(campaign.campaign_id)

    live = next(each for each in report.calibration.models if each.name == address)
    assert (STATES[report.campaign.state], live.unanswered, live.accuracy.count) == ("completed", 1, 99)
    assert (items(client, report)["q3"]["picks"][address], len(agent.requests)) == (None, 101)


@pytest.mark.slow
def test_the_most_suspect_go_to_review_once_and_the_decisions_hold_in_later_campaigns(client, bank, board):
    first = client.calibrate(bank, solver=board, review=5)
    reviews = waiting(client, first)
    assert (STATES[first.campaign.state], set(question_ids(reviews))) == ("completed", panels.ids(panels.MISKEYED))

    again = client.calibrate(bank, solver=board, review=5)
    assert not waiting(client, again)
    assert "5 of the most suspect questions were waiting for review already." in again.campaign.warnings

    for review in reviews:
        client.reviews.complete(review.review_id, "reject", reviewer="tester")
    more = question_ids(waiting(client, client.calibrate(bank, solver=board, review=3)))
    assert len(set(more) - panels.ids(panels.MISKEYED)) == 3
    assert client.harden(bank, solver=board, preset="calibrated").overall.verdicts["rejected"] == 5


def test_decisions_reorder_the_rest_without_making_anyone_read_them_again(client, board, tmp_path):
    records = panels.bank()
    for number, record in enumerate(records):
        record["task_type"] = "odd" if number % 2 else "even"
    report = client.calibrate(banks.write(tmp_path / "bank.json", records), solver=board, review=40)
    before = waiting(client, report)

    decided, rest = before[:16], before[16:]

    def places_of_evens(reviews):
        return sum(place for place, each in enumerate(reviews) if each.entry.question.task_type == "even")

    for review in decided:
        action = "reject" if review.entry.question.task_type == "even" else "approve"
        client.reviews.complete(review.review_id, action, reviewer="tester", etag=review.etag)

    assert places_of_evens(waiting(client, report)) < places_of_evens(rest)


def test_it_stays_with_the_banks_content_and_a_smaller_one_does_not_displace_it(client, stubs, bank, board, tmp_path):
    full = client.calibrate(bank, solver=board).campaign
    small = client.calibrate(bank, solver=panels.leaderboard(tmp_path / "two.csv", range(2))).campaign
    renamed = client.harden(bank, solver=panels.leaderboard(tmp_path / "one.csv", [0]), bank_name="a copy").campaign
    assert "with a checker" in " ".join(small.warnings)

    def made_by(**named):
        return stubs.verdict_store.GetCalibration(GetCalibrationRequest(**named)).calibration.campaign_id

    for campaign in (full, small):
        client.delete(campaign.campaign_id)
    assert made_by(bank_id=renamed.input_bank.bank_id) == full.campaign_id
    assert made_by(campaign_id=small.campaign_id) == ""


@pytest.mark.slow
def test_a_calibration_made_in_an_outage_displaces_no_real_one(client, stubs, agent, bank, board):
    real = client.calibrate(bank, solver=board).campaign
    agent.script = lambda request: None

    client.calibrate(bank, solver=[f"{agent.url}{uuid.uuid4().hex}" for _ in range(3)])

    standing = stubs.verdict_store.GetCalibration(GetCalibrationRequest(bank_id=real.input_bank.bank_id))
    assert standing.calibration.campaign_id == real.campaign_id


def test_an_estimate_counts_the_calls_that_a_calibration_has_not_made(modelled):
    bank, options = modelled.bank(panels.bank()[:8]), modelled.options(solver=["once"], fresh=False)
    del options["rounds"]
    modelled.client.calibrate(bank, **options)

    def calls(**more):
        estimate = modelled.client.estimate(bank, preset="calibrated", **options | more)
        return {each.name: each.forecast.likely.calls for each in estimate.parts}

    stored = calls(holdout="once-other-model", checker="once-warm")
    assert (stored["first round"], stored["holdout"], stored["key check"] > 0) == (0, 8, True)
    assert calls(solver=["once", "once-warm"])["first round"] >= 8


def test_models_that_agree_throughout_or_share_a_name_are_all_ranked(client, bank, board, tmp_path):
    twin = banks.write(tmp_path / "model-0.json", {f"q{number}": panels.pick(1, number) for number in range(100)})

    report = client.calibrate(bank, solver=[board, f"recorded:{twin}"])

    assert {each.name for each in report.calibration.models} == {*panels.MODELS, "model-0 (2)"}


def test_replies_too_long_for_one_message_are_all_read(client, bank, tmp_path):
    said = {f"q{number}": panels.pick(0, number).ljust(60_000) for number in range(100)}

    report = client.calibrate(bank, solver=f"recorded:{banks.write(tmp_path / 'wordy.json', said)}")

    assert [(each.name, each.unanswered) for each in report.calibration.models] == [("wordy", 0)]


def test_what_cannot_work_is_refused_and_stores_no_bank(client, stubs, bank, board, address, tmp_path):
    foreign = banks.write(tmp_path / "foreign.json", {f"other{number}": "A" for number in range(100)})
    for options, cause in [
        ({"solver": [board, f"recorded:{foreign}"]}, "foreign: its predictions answer none"),
        ({"solver": panels.leaderboard(tmp_path / "few.csv", numbers=range(4))}, "less than a tenth"),
        ({"solver": "leaderboard:"}, "needs a path"),
        ({"solver": [address, address]}, "twice"),
        ({"solver": board, "review": -1}, "review"),
    ]:
        with pytest.raises(InvalidInputError, match=cause):
            client.calibrate(bank, **options)

    assert not [
        each for page in pages(stubs.verdict_store.ListBanks, ListBanksRequest(name=bank.stem)) for each in page.banks
    ]


def test_a_calibration_has_no_single_solver_to_analyse(client, bank, board):
    campaign_id = client.calibrate(bank, solver=board).campaign.campaign_id

    with pytest.raises(PreconditionError, match="is a calibration"):
        client.comparisons.metrics(campaign_id)
