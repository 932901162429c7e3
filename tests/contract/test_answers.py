"""A period's answers by question, through gRPC, the SDK, the files and the console."""

import json

import pytest

from hardbank.clients.sdk import InvalidInputError, PreconditionError
from hardbank.v1.answers_pb2 import ANSWER_FILTER_WRONG
from hardbank.v1.comparison_pb2 import ListAnswersRequest
from hardbank.v1.orchestrator_pb2 import ReadDocumentRequest
from tests.support import banks
from tests.support.agent import Raw
from tests.support.console import Visitor
from tests.support.periods import Periods, typed


@pytest.fixture
def periods(modelled, agent):
    return Periods(modelled, agent)


def ids(records):
    return [record["question_id"] for record in records]


@pytest.mark.slow
def test_each_answer_stands_beside_the_baselines_and_a_failure_is_neither_wrong_nor_lost(periods, agent, tmp_path):
    client, records = periods.client, typed(12)
    agent.script = lambda request: "B" if request["question_id"] in ("q1", "q2") else "A"
    first = periods.run(records[:11])
    with pytest.raises(PreconditionError, match="no baseline"):
        list(client.evaluations.answers(first, only="lost"))

    replies = {"q0": "B", "q2": "B", "q3": Raw(400), "q4": None, "q5": "B", "q10": "B", "q11": "B"}
    agent.script = lambda request: replies.get(request["question_id"], "A")
    records[5]["options"] = ["north", "south"]
    bank = banks.write(tmp_path / "bank.json", [*records, {"question": "?", "options": ["x", "y"], "answer": "Z"}])
    report = client.evaluate(bank, target=periods.target, solver=agent.url, out=tmp_path / "out")

    second, text = report.campaign.campaign_id, (tmp_path / "out/answers.jsonl").read_text()
    lines = list(map(json.loads, text.splitlines()))
    shown = ("outcome", "pick", "right", "baseline_pick", "baseline_right", "change")
    assert [tuple(line[name] for name in shown) for line in (*lines[:7], lines[11])] == [
        ("answered", "B", False, "A", True, "lost"),
        ("answered", "A", True, "B", False, "gained"),
        ("answered", "B", False, "B", False, "same"),
        ("error", None, None, "A", True, "unanswered"),
        ("no_answer", None, None, "A", True, "unanswered"),
        ("answered", "B", False, "A", True, "edited"),
        ("answered", "A", True, "A", True, "same"),
        ("answered", "B", False, None, None, "added"),
    ]
    assert len(lines) == report.metrics.overall.attempts
    assert (lines[5]["pick_text"], lines[5]["baseline_pick_text"]) == ("south", lines[6]["baseline_pick_text"])
    assert lines[0]["latency_ms"] > 0 and lines[3]["latency_ms"] is None and "400" in lines[3]["detail"]
    assert list(client.evaluations.answers(second)) == lines
    document = ReadDocumentRequest(answers=ListAnswersRequest(campaign_id=second))
    assert "".join(each.text for each in client.stubs.orchestrator.ReadDocument(document)) == text
    assert f"against {first}" in (tmp_path / "out/report.html").read_text()

    def only(name, campaign=second, **more):
        return ids(client.evaluations.answers(campaign, only=name, **more))

    assert only("lost") == list(report.comparison.paired.lost_ids) == ["q0", "q10"]
    assert only("gained") == only("lost", first, baseline=second) == ["q1"]
    assert (only("wrong"), only("unanswered")) == (["q0", "q2", "q5", "q10", "q11"], ["q3", "q4"])
    with pytest.raises(InvalidInputError, match='there is no filter "lots"'):
        client.evaluations.answers(second, only="lots")


@pytest.mark.parametrize(
    ("filters", "numbers"),
    [
        ({}, range(30)),
        ({"task_type": "odd"}, range(1, 30, 2)),
        ({"only": ANSWER_FILTER_WRONG}, range(0, 30, 3)),
        ({"only": ANSWER_FILTER_WRONG, "task_type": "odd", "search": "q2"}, [21, 27]),
        ({"only": ANSWER_FILTER_WRONG, "question_id": "q27"}, [27]),
    ],
)
def test_pages_hold_each_question_once_with_all_its_repeats(periods, agent, filters, numbers):
    agent.script = lambda request: "A" if int(request["question_id"][1:]) % 3 else "B"
    campaign_id = periods.run(typed(30), plan={"entries": [{"scenario": "all", "count": 2}]})
    request, found = ListAnswersRequest(campaign_id=campaign_id, page_size=4, **filters), []

    while True:
        page = periods.client.stubs.comparison.ListAnswers(request)
        assert 0 < len(page.questions) <= 4
        found += page.questions
        if not (token := page.next_page_token):
            break
        request.page_token = token

    assert [each.question.question_id for each in found] == [f"q{number}" for number in numbers]
    assert {tuple(trial.repeat for trial in each.trials) for each in found} == {(1, 2)}


@pytest.mark.slow
def test_the_console_filters_a_period_and_a_hardening_and_says_when_there_is_no_baseline(
    periods, agent, console, modelled
):
    visitor, first = Visitor(console), periods.run(typed(60))
    agent.script = lambda request: "A" if request["question_id"] == "q7" else "B"
    second, hardened = periods.run(typed(60)), modelled.harden(typed(60), solver=agent.url).id

    assert "There is no baseline" in visitor.get(f"/campaigns/{first}/questions", only="lost").text
    assert visitor.get(f"/campaigns/{first}/questions", only="nothing").status == 400
    for campaign_id, query in ((second, {}), (hardened, {"baseline": first})):
        page = visitor.get(visitor.get(f"/campaigns/{campaign_id}/analysis", **query).link("only=lost"))
        assert "59 questions" in page.text and f"The baseline is {first}" in page.text and "q7 " not in page.text
        last = visitor.get(page.link('rel="next"'))
        assert (page.html.count('class="lead"'), last.html.count('class="lead"')) == (50, 9)
        assert f"Baseline {first} Right A." in visitor.get(last.link("id=q59")).text
    assert len(visitor.get(f"/campaigns/{second}/files/answers.jsonl").body.splitlines()) == 60


def test_an_export_of_a_paused_period_holds_what_was_asked_and_later_the_rest(periods, agent):
    client = periods.client
    agent.hold_after(5)
    campaign_id = periods.start(typed(110), concurrency=1)
    agent.wait_for(6)
    client.pause(campaign_id)
    agent.release()
    so_far = client.follow(campaign_id).metrics.overall.attempts

    assert len(list(client.evaluations.answers(campaign_id))) == so_far < 110
    client.resume(campaign_id, concurrency=16)
    periods.finish(campaign_id)
    assert ids(client.evaluations.answers(campaign_id)) == [f"q{number}" for number in range(110)]
