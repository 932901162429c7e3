"""The console's pages on periods: verdicts, baselines, History's chart and schedules."""

import re

import pytest

from tests.support import banks
from tests.support.agent import Raw
from tests.support.console import Visitor
from tests.support.model_server import error
from tests.support.periods import Periods, status, typed


@pytest.fixture
def periods(modelled, agent):
    return Periods(modelled, agent)


@pytest.fixture
def visitor(console):
    return Visitor(console)


@pytest.mark.slow
def test_the_chart_has_a_line_for_each_series_and_a_gap_at_an_outage(visitor, periods, agent):
    first = periods.run(typed(20))
    other = periods.run(typed(20), bank_name="other")
    periods.run(typed(20), bank_name="other")
    agent.script = lambda request: Raw(400)
    periods.run(typed(20))
    agent.script = lambda request: "B"
    worse = periods.run(typed(20))

    page = visitor.get("/history", target=periods.target)

    assert re.findall(r'<line class="path" x1="(.*?)%".*?x2="(.*?)%"', page.html) == [("30.0", "50.0")]
    assert re.findall(r'<line class="gap" x1="(.*?)%"', page.html) == ["70.0"]
    assert f"Regressing against {first}" in page.text and "Failed Answered too little No trend" in page.text
    assert re.search(f"{periods.target} on bank@\\d+ Completed Failed A drop", visitor.get("/history").text)

    for each in (first, other):
        visitor.post(f"/history/pin?target={periods.target}&campaign={each}")
    unpinned = visitor.post(f"/history/unpin?target={periods.target}&campaign={first}")
    assert unpinned.text.count("Pinned") == 1 and "Those here keep their baselines" in unpinned.text
    accepted = visitor.post(f"/campaigns/{worse}/accept")
    assert "Gate Accepted as the new level" in accepted.text and "Accept as the new level" not in accepted.text


def test_recorded_periods_say_why_no_latency_is_charted(visitor, periods, tmp_path):
    answers = banks.write(tmp_path / "answers.json", {f"q{at}": "A" for at in range(4)})
    periods.run(solver=f"recorded:{answers}")

    page = visitor.get("/history", target=periods.target, metric="latency_ms")

    assert "Recorded predictions have none" in page.text and "<figure" not in page.html


def test_a_period_with_no_analyst_is_offered_one_and_a_failed_rewrite_keeps_it(visitor, periods):
    period, comparisons = periods.run(analyst="none"), periods.client.comparisons
    offered = re.search(r'<select name="analyst".*?</select>', visitor.get(f"/campaigns/{period}/analysis").html)[0]
    assert '<option value="local" selected>' in offered and 'value="agent"' in offered and 'value=""' not in offered

    visitor.post(f"/campaigns/{period}/analyse", analyst="local")
    written = comparisons.analysis(period, wait=True)
    periods.model.script = lambda request: error(400, "Not today.")
    visitor.post(f"/campaigns/{period}/analyse", analyst="agent")
    comparisons.analysis(period, wait=True)

    page = visitor.get(f"/campaigns/{period}/analysis").text
    assert status(written) == "completed" and written.conclusion in page and "Not today." in page
    assert visitor.post(f"/campaigns/{period}/analyse", analyst="openai:other").status == 400


@pytest.mark.slow
def test_a_later_baseline_is_marked_and_the_automatic_one_can_be_restored(visitor, periods):
    first, second, third = (periods.run() for _ in range(3))
    periods.client.comparisons.compare(second, baseline=third)
    assert re.search(
        f"against {third} · bank@\\d+, a later period", visitor.get("/history", target=periods.target).text
    )
    assert "Use the automatic baseline" in visitor.get(f"/campaigns/{second}/analysis").text

    page = visitor.post(f"/campaigns/{second}/restore")

    restored = periods.client.comparisons.get(second, wait=True)
    assert (status(restored), restored.baseline_campaign_id) == ("completed", first)
    assert "Use the automatic baseline" not in page.text


def test_two_schedules_of_a_target_show_their_banks_and_solvers(visitor, periods, agent, tmp_path):
    evaluations, options = periods.client.evaluations, {"target": periods.target, "cron": "0 0 29 2 *"}
    added = [
        evaluations.schedule(banks.write(tmp_path / f"{name}.json", typed(2)), solver=solver, **options)
        for name, solver in (("nightly", agent.url), ("weekly", "once"))
    ]
    page = visitor.get("/admin/schedules").text
    for each in added:
        evaluations.unschedule(each.schedule_id)

    assert re.search(f"nightly@\\d+ {agent.url}", page) and re.search(r"weekly@\d+ openai:scripted", page)
