"""Analyses, baselines and comparisons, through gRPC."""

import random

import pytest

from hardbank.clients.presentation.period_text import comparison_markdown
from hardbank.clients.sdk import HardbankError, NotFoundError
from hardbank.shared.documents.periods import comparison_document
from hardbank.v1 import comparison_pb2 as pb
from hardbank.v1.model_pb2 import ModelSpec
from hardbank.v1.verdict_store_pb2 import ListTrialsRequest
from tests.support import banks
from tests.support.agent import Raw
from tests.support.model_server import Reply, error
from tests.support.periods import ANALYSIS, Periods, analyst, status, typed


@pytest.fixture
def periods(modelled, agent):
    return Periods(modelled, agent)


@pytest.fixture
def generate(periods):
    def call(campaign_id, baseline="", **fields):
        request = pb.GenerateComparisonRequest(campaign_id=campaign_id, baseline_campaign_id=baseline, **fields)
        return periods.client.stubs.comparison.GenerateComparison(request).comparison

    return call


def refused(call, *arguments, **fields):
    with pytest.raises(HardbankError) as caught:
        call(*arguments, **fields)
    return caught.value.code, caught.value.reason, str(caught.value)


def unmet(reason, advice):
    class Advice:
        def __eq__(self, message):
            return advice in message

    return "FAILED_PRECONDITION", reason, Advice()


def skipped(periods, campaign_id):
    return next(each for each in periods.client.campaign_trail(campaign_id) if each.name == "compare")


def test_the_chain_compares_by_itself_and_follows_problems_and_advice(periods, agent):
    def wrong_on(remainder):
        return lambda request: "BCD"[n % 3] if (n := int(request["question_id"][1:])) % 2 == remainder else "A"

    agent.script = wrong_on(0)
    first = periods.report(typed(40))
    agent.script = wrong_on(1)
    second = comparison_document(periods.report(typed(40)).comparison)

    assert (status(first.analysis), status(first.comparison), first.campaign.warnings) == ("completed", "none", [])
    assert "NO_BASELINE" in skipped(periods, first.campaign.campaign_id).output_json
    assert (second["status"], second["triggered_by"], second["model"]) == ("completed", "auto", "local (rules)")
    assert second["baseline_campaign_id"] == first.campaign.campaign_id
    assert second["metric_diff"]["scenarios"]["odd"]["pass_rate_delta"] == -1
    told = second["narrative"]
    assert {each["title"]: each["status"] for each in told["problem_evolution"]} == {
        "Weak in odd": "new",
        "Weak in even": "resolved",
        "Favours option B": "persisting",
    }
    assert [each["status"] for each in told["suggestion_tracking"]] == ["addressed", "unaddressed", "new"]


def test_an_outage_neither_changes_the_agent_nor_resolves_its_problems(periods, agent):
    agent.script = lambda request: "B"
    periods.run()
    agent.script = lambda request: Raw(400)

    comparison = comparison_document(periods.report().comparison)

    paired = comparison["paired"]
    assert (paired["n"], paired["unanswered"], paired["delta"], paired["regression"]) == (0, 4, None, False)
    assert {each["title"]: each["status"] for each in comparison["narrative"]["problem_evolution"]} == {
        "Attempts end in errors": "new",
        "Most answers are wrong": "persisting",
    }


@pytest.mark.slow
def test_a_shuffled_and_edited_bank_gives_the_figures_of_its_unchanged_questions(periods, agent):
    chance = random.Random(3)
    records = [record | {"video_id": f"v{at // 5}"} for at, record in enumerate(typed(40))]
    replies = [{record["question_id"]: chance.choice("AB") for record in records} for _ in range(2)]
    edits = [{"answer": "B"}, {"question": "Other?"}, {"options": banks.COLOURS[::-1]}, {"video_id": "v9"}]
    changed = [record | edit for record, edit in zip(records, edits, strict=False)] + records[4:]

    def figures(before, after, name):
        for bank, answers in zip((before, after), replies, strict=True):
            agent.script = lambda request, answers=answers: answers[request["question_id"]]
            report = periods.report(bank, bank_name=name)
        return report.comparison.paired

    whole, alone = figures(records, chance.sample(changed, 40), "whole"), figures(records[4:], records[4:], "alone")

    assert (whole.edited, whole.overall.n) == (4, 36)
    assert whole.overall.gained and whole.overall.lost
    whole.edited = 0
    assert whole == alone


@pytest.mark.slow
def test_the_automatic_baseline_is_the_latest_official_analysed_campaign_with_the_same_fingerprint(periods):
    entries = [{"scenario": "odd"}, {"scenario": "even", "count": 1}]
    first = periods.run()
    others = [
        periods.run(bank_name="other"),
        periods.run(target=periods.target + "2"),
        periods.run(plan={"window": 60}),
        periods.run(plan={"entries": [{"scenario": "odd"}, {"scenario": "even", "count": 2}]}),
    ]
    accelerated, unanalysed = periods.run(line="accelerated"), periods.run(analyst="none")
    periods.client.comparisons.analyse(accelerated)
    last = periods.run(typed(6), plan={"entries": [*entries, entries[0]]}, solver_revision="new")

    assert [periods.baseline_of(each) for each in (first, *others)] == [""] * 5
    assert [periods.baseline_of(each) for each in (accelerated, unanalysed, last)] == [first] * 3
    assert "NO_ANALYST" in skipped(periods, unanalysed).output_json
    unwritten = periods.client.comparisons.get(unanalysed)
    assert (status(unwritten), unwritten.metric_diff.overall.baseline.attempts) == ("none", 4)
    assert periods.client.comparisons.get(last).paired.added == 2


def test_a_baseline_that_is_reset_or_deleted_counts_as_none(periods, generate):
    client = periods.client
    first, second, third = (periods.run() for _ in range(3))

    client.comparisons.reset_analysis(second)
    assert (status(client.comparisons.get(third)), periods.baseline_of(third)) == ("none", first)

    client.delete(first)
    alone = client.comparisons.get(third)
    assert (status(alone), alone.baseline_campaign_id, alone.HasField("metric_diff")) == ("none", "", False)
    assert refused(generate, third) == unmet("NO_BASELINE", "--baseline")
    assert refused(generate, third, first) == unmet("NO_BASELINE", "Name another")
    with pytest.raises(NotFoundError):
        client.report(first)
    left = [
        client.stubs.verdict_store.ListTrials(ListTrialsRequest(campaign_id=each)).trials for each in (first, second)
    ]
    assert list(map(len, left)) == [0, 4]


def test_a_pin_holds_for_later_periods_and_a_regenerated_comparison_replaces_the_old(periods, generate):
    comparisons = periods.client.comparisons
    first, second = periods.run(), periods.run()
    comparisons.pin(first)
    third = periods.run()

    history = list(comparisons.history(periods.target))
    assert [(each.campaign.campaign_id, each.comparison.baseline_campaign_id, each.pinned) for each in history] == [
        (third, first, False),
        (second, first, False),
        (first, "", True),
    ]
    assert comparisons.unpin(periods.target) == [first]
    assert periods.baseline_of(third) == first

    asked = generate(third, request_id=periods.target)
    again = comparison_document(comparisons.get(third, wait=True))
    assert (again["status"], again["triggered_by"], again["baseline_campaign_id"]) == ("completed", "manual", second)
    assert again["start_time"] and again["end_time"]
    assert generate(third, request_id=periods.target) == asked
    assert status(comparisons.get(third, baseline=first)) == "none"


def test_each_refusal_says_what_to_do_next(periods, generate, agent):
    comparisons = periods.client.comparisons
    analysed, bare, silent = periods.run(), periods.run(line="accelerated"), periods.run(analyst="none")
    agent.hold_after(len(agent.requests))
    running = periods.start()

    assert refused(generate, running) == unmet("CAMPAIGN_UNFINISHED", "Wait for it")
    assert refused(comparisons.analyse, running) == unmet("CAMPAIGN_UNFINISHED", "Wait for it")
    assert refused(generate, analysed, running) == unmet("BASELINE_UNFINISHED", "Wait for it")
    assert refused(generate, bare) == unmet("NO_ANALYSIS", f"hardbank analysis generate {bare}")
    assert refused(generate, analysed, bare) == unmet("NO_BASELINE_ANALYSIS", f"hardbank analysis generate {bare}")
    assert refused(generate, analysed) == unmet("NO_BASELINE", "--baseline")
    assert refused(generate, silent) == unmet("NO_ANALYST", "--analyst")
    assert refused(comparisons.analyse, silent) == unmet("NO_ANALYST", "--analyst")
    assert refused(comparisons.pin, bare) == unmet("NOT_OFFICIAL", "--baseline")
    assert refused(comparisons.gate, bare) == unmet("NOT_OFFICIAL", "--baseline")
    assert refused(comparisons.accept, running) == unmet("CAMPAIGN_UNFINISHED", "Wait for it")
    assert refused(generate, analysed, analysed)[:2] == ("INVALID_ARGUMENT", "OWN_BASELINE")
    assert refused(generate, "c-none")[:2] == ("NOT_FOUND", "NO_SUCH_CAMPAIGN")
    assert status(comparisons.get(analysed)) == "none"
    assert comparisons.compare(silent).paired.overall.n == 4
    agent.release()
    periods.finish(running)


def test_a_narrative_is_one_call_without_samples_and_is_normalised_and_checked(periods, agent):
    narrative = {
        "trend": "skyrocketing",
        "summary": "Fine | <img src=x> ![a](https://example.invalid)\n# Really",
        "problem_evolution": [
            {"status": "worse", "title": "Misreads", "detail": None, "scenario_ids": ["odd", "ghost", 7, "odd"]},
            {"status": " Resolved ", "title": "Slow", "scenario_ids": "even"},
            {"title": "Vague"},
        ],
        "suggestion_tracking": [{"status": 3, "text": "Read twice."}, {"status": "PARTIAL", "text": "Hurry."}],
    }
    periods.model.script = analyst(narrative, ANALYSIS | {"problems": [{"title": "T", "scenario_ids": ["ghost"]}]})
    periods.run(typed(12), analyst="agent")
    agent.script = lambda request: "B"

    report = periods.report(typed(12), analyst="agent")

    _, of_analysis, of_narrative = periods.model.requests
    assert "Which colour is box 3?" in of_analysis.text
    assert not any(sample in of_narrative.text for sample in ("Which colour", "green", '"q3"'))
    assert "pass_rate_delta" in of_narrative.text and of_narrative.text.count("It is weak.") == 2
    assert (report.analysis.problems[0].scenario_ids, report.spend_by_role["analyst"].calls) == ([], 2)
    comparison = comparison_document(report.comparison)
    told = comparison["narrative"]
    assert [(each["status"], each["scenario_ids"]) for each in told["problem_evolution"]] == [
        ("persisting", ["odd"]),
        ("resolved", ["even"]),
        ("persisting", []),
    ]
    assert [each["status"] for each in told["suggestion_tracking"]] == ["unaddressed", "partial"]
    assert (told["trend"], comparison["measured_trend"], comparison["model"]) == (
        "stable",
        "regressing",
        "openai:scripted",
    )
    assert comparison["trend_contradicted"]
    page = comparison_markdown(report.comparison)
    assert r"Fine \| \<img src=x\> !\[a\](https\://example.invalid) \# Really" in page
    assert "The figures contradict this trend." in page


def test_a_reply_that_cannot_be_parsed_fails_and_can_be_retried(periods, generate):
    comparisons, model = periods.client.comparisons, periods.model
    first = periods.run()
    model.script = analyst("I would rather write a poem.")
    report = periods.report(analyst="agent")
    second = report.campaign.campaign_id

    assert (status(report.comparison), report.comparison.paired.overall.n) == ("failed", 4)
    assert "could not be parsed" in report.comparison.generation.error
    assert f"hardbank compare {second}" in report.campaign.warnings[0]
    for reply in ({"trend": "stable"}, Reply('{"summary": "Cut', "length")):
        model.script = analyst(reply)
        assert status(comparisons.compare(second)) == "failed"

    model.script = analyst()
    model.hold_after(len(model.requests))
    asked = generate(second)
    assert (status(asked), status(comparisons.get(second))) == ("generating", "generating")
    assert generate(second) == asked
    assert refused(generate, second, first, analyst=ModelSpec(spec="local")) == unmet("ALREADY_GENERATING", "Wait")
    model.release()
    retried = comparisons.get(second, wait=True)
    assert (status(retried), retried.generation.error, len(model.requests)) == ("completed", "", 5)


def test_a_failed_analysis_ends_the_chain_and_compare_makes_up_for_it(periods):
    periods.run()
    periods.model.script = lambda request: error(400, "No.")
    report = periods.report(analyst="agent")

    assert (status(report.analysis), status(report.comparison)) == ("failed", "none")
    assert "hardbank analysis generate" in report.campaign.warnings[0]
    periods.model.script = analyst()
    assert status(periods.client.comparisons.compare(report.campaign.campaign_id)) == "completed"


@pytest.mark.slow
def test_a_failed_rewrite_keeps_the_analysis_the_narrative_and_the_pin(periods):
    comparisons, model = periods.client.comparisons, periods.model
    first, second = periods.run(analyst="agent"), periods.run(analyst="agent")
    comparisons.pin(first)
    model.script = lambda request: error(400, "Not today.")

    tries = comparisons.analyse(first), comparisons.compare(second, regenerate=True)

    assert [(status(each), "Not today." in each.generation.error) for each in tries] == [("failed", True)] * 2
    analysis, comparison = comparisons.analysis(first), comparisons.get(second)
    assert (status(analysis), analysis.conclusion) == ("completed", ANALYSIS["conclusion"])
    assert (status(comparison), comparison.narrative.summary) == ("completed", "Much the same.")
    assert "Not today." in analysis.failed_rewrite.error and "Not today." in comparison.failed_rewrite.error
    third = periods.report().comparison
    assert (status(third), third.baseline_campaign_id) == ("completed", first)
    model.script = analyst(analysis=ANALYSIS | {"conclusion": "It is new."})
    comparisons.analyse(first)
    analysis = comparisons.analysis(first)
    assert (analysis.conclusion, analysis.HasField("failed_rewrite")) == ("It is new.", False)


@pytest.mark.slow
def test_a_later_baseline_is_marked_and_the_automatic_one_is_named(periods):
    first, second, third = periods.run(), periods.run(), periods.run(typed(6))

    told = comparison_document(periods.client.comparisons.compare(second, baseline=third))

    assert (told["baseline_is_later"], told["automatic_baseline_campaign_id"]) == (True, first)
    assert told["bank"] != told["baseline_bank"] and told["baseline_bank"].startswith("bank@")
    assert told["gate"]["baseline_campaign_id"] == first


@pytest.mark.slow
def test_rotated_copies_of_a_question_count_once(periods, agent):
    def copy(record, turn):
        options = record["options"][turn:] + record["options"][:turn]
        key = "ABCD"[options.index(record["options"][0])]
        return record | {"question_id": f"{record['question_id']}-{turn}", "options": options, "answer": key}

    records = {each["question_id"]: each for record in typed(20) for each in (copy(record, turn) for turn in range(4))}
    for lost in ((), ("q0-", "q1-", "q2-")):
        agent.script = lambda request, lost=lost: "ABCD"[
            "ABCD".index(records[name := request["question_id"]]["answer"]) - name.startswith(lost)
        ]
        comparison = periods.report(list(records.values())).comparison

    change = comparison.paired.overall
    assert (change.n, change.lost, change.clusters, change.distinct.n, change.distinct.lost) == (80, 12, 20, 20, 3)
    assert (change.p_value, comparison.paired.regression, comparison.gate.passed) == (pytest.approx(0.25), False, True)
    assert "3 of 20 lost" in comparison_markdown(comparison)


def test_a_hardening_campaign_has_metrics_and_an_analysis_and_can_be_a_baseline(periods, modelled, agent):
    agent.script = lambda request: {"q0": "B", "q1": None}.get(request["question_id"], "A")
    hardened = modelled.harden(typed(4), solver=agent.url).id
    agent.script = lambda request: "A"
    comparisons = periods.client.comparisons

    comparison = comparisons.compare(periods.run(), baseline=hardened)

    overall = comparisons.metrics(hardened).overall
    assert (overall.pass_rate, overall.availability, overall.HasField("latency_ms")) == (2 / 3, 3 / 4, True)
    assert (status(comparisons.analysis(hardened)), status(comparison)) == ("completed", "completed")
    assert (comparison.paired.gained_ids, comparison.paired.unanswered) == (["q0"], 1)
