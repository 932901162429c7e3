"""The gate's verdicts, accepting and pinning, through gRPC."""

import uuid

import pytest

from hardbank.clients.sdk import InvalidInputError, PreconditionError
from hardbank.shared import names
from hardbank.shared.documents.periods import history_document
from hardbank.v1.comparison_pb2 import GenerateComparisonRequest
from tests.support import banks
from tests.support.agent import Raw
from tests.support.periods import Periods, typed


@pytest.fixture
def periods(modelled, agent):
    return Periods(modelled, agent)


@pytest.fixture
def week(periods, agent):
    """Evaluates 20 questions, of which the first are wrong and the last get no answer, and gives the comparison."""

    def run(wrong=0, down=0, records=None, **given):
        def reply(request):
            number = int(request["question_id"][1:])
            return Raw(400) if 20 - down <= number < 20 else "AB"[number < wrong]

        agent.script = reply
        return periods.report(records or typed(20), **given).comparison

    return run


def causes(comparison):
    assert comparison.HasField("gate") and comparison.gate.passed != bool(comparison.gate.failures)
    return [names.GATE_CAUSES[each.cause] for each in comparison.gate.failures]


@pytest.mark.slow
@pytest.mark.parametrize("analyst", ["local", "none"])
def test_an_outage_is_no_baseline_and_has_no_trend(week, periods, analyst):
    _, healthy, *later = (week(*each, analyst=analyst) for each in [(0, 20), (), (0, 15), (12,), (12,)])

    shown = history_document("", list(periods.client.comparisons.history(periods.target))[::-1])["periods"]
    assert [(each["baseline_campaign_id"], each["measured_trend"], each["gate"]["passed"]) for each in shown] == [
        (None, None, False),
        (None, None, True),
        (healthy.campaign_id, None, False),
        (healthy.campaign_id, "regressing", False),
        (healthy.campaign_id, "regressing", False),
    ]
    assert not later[0].narrative.trend
    assert shown[3]["baseline_bank"] == shown[3]["gate"]["baseline_bank"] == f"bank@{shown[1]['bank_version']}"
    assert shown[3]["paired"]["lost"] == len(later[1].paired.lost_ids) == 12


@pytest.mark.slow
def test_an_outage_that_an_older_version_chose_as_the_baseline_is_passed_over(week, periods):
    comparisons = periods.client.comparisons
    healthy, down, worse = (each.campaign_id for each in (week(), week(down=20), week(12, analyst="none")))
    comparisons.analyse(worse, analyst="local")
    periods.client.stubs.comparison.GenerateComparison(
        GenerateComparisonRequest(
            campaign_id=worse, baseline_campaign_id=down, analyst={"spec": "local"}, triggered_by="TRIGGER_AUTO"
        )
    )

    shown = comparisons.get(worse, wait=True)

    assert (shown.baseline_campaign_id, shown.paired.regression, down in shown.notes[0]) == (healthy, True, True)


@pytest.mark.slow
def test_accepting_moves_the_level_and_the_pin_but_takes_no_outage(week, periods):
    comparisons = periods.client.comparisons
    comparisons.pin(week(analyst="none").campaign_id)
    down, worse = week(down=10), week(12)

    for choose in (comparisons.accept, comparisons.pin):
        with pytest.raises(PreconditionError, match="answered 50"):
            choose(down.campaign_id)
    accepted = comparisons.accept(worse.campaign_id)

    assert accepted.pinned and not accepted.gate.passed
    assert comparisons.accept(worse.campaign_id).gate == accepted.gate == comparisons.gate(worse.campaign_id)
    after = week(12)
    assert (causes(after), after.gate.baseline_pinned, after.baseline_campaign_id) == ([], True, worse.campaign_id)


def test_the_least_availability_can_be_set(week):
    assert causes(week(down=5, min_availability=0.7)) == []
    assert causes(week(down=5)) == ["low_availability"]
    for bad in (90, -0.1, float("nan")):
        with pytest.raises(InvalidInputError, match="from 0 to 1"):
            week(min_availability=bad)


@pytest.mark.slow
def test_a_new_series_is_held_to_the_one_before_where_their_questions_pair(week):
    first = week()
    new_type = [*typed(20), typed(21)[20] | {"task_type": "new"}]

    for changed in ({"bank_name": "renamed"}, {"records": new_type}, {"records": new_type}):
        worse = week(12, **changed)
        assert (causes(worse), worse.gate.baseline_campaign_id) == (["drop"], first.campaign_id)
    others = [each | {"question": f"Other {at}?", "task_type": "other"} for at, each in enumerate(typed(20))]
    assert causes(week(records=others)) == ["nothing_paired"]
    apart = week(12, records=others, bank_name="second")
    assert (causes(apart), apart.gate.baseline_campaign_id) == ([], "")
    assert "starts a new series" in apart.gate.notes[0]


@pytest.mark.slow
def test_a_series_is_held_to_a_smaller_one_that_it_includes(week):
    first = week()

    worse, mended = (week(wrong, records=typed(210), bank_name="whole", analyst="none") for wrong in (12, 0))

    assert (causes(worse), causes(mended), mended.gate.baseline_campaign_id) == (["drop"], [], first.campaign_id)


@pytest.mark.slow
def test_another_plan_fails_while_a_drop_on_its_bank_is_open(week):
    even, odd = ({"entries": [{"scenario": name}]} for name in ("even", "odd"))
    periods = [(0, even), (20, even), (20, odd), (0, even), (0, odd)]

    found = [causes(week(wrong, plan=plan, analyst="none")) for wrong, plan in periods]

    assert found == [[], ["drop"], ["nothing_paired"], [], []]


@pytest.mark.slow
def test_a_pin_that_a_new_series_is_judged_against_is_not_said_to_be_gone(week, periods):
    periods.client.comparisons.pin(week().campaign_id)

    _, again = (week(12, bank_name="renamed").gate for _ in range(2))

    assert again.baseline_pinned and not any("no longer counts" in each for each in again.notes)


def test_a_pair_among_edited_questions_is_no_stable_trend(week):
    week()

    edited = week(records=[typed(20)[0], *(each | {"question": f"{each['question']} Why?"} for each in typed(20)[1:])])

    assert (edited.paired.overall.n, edited.measured_trend, edited.narrative.trend) == (1, 0, 0)


@pytest.mark.slow
def test_a_result_that_nobody_collected_is_not_given_after_a_later_one(client, agent, tmp_path):
    bank, given = banks.write(tmp_path / "bank.json", typed(12)), {"target": uuid.uuid4().hex, "solver": agent.url}
    client.follow(client.evaluations.start(bank, **given).campaign_id)
    agent.script = lambda request: "B"
    client.evaluate(bank, min_availability=0.8, **given)

    assert causes(client.evaluate(bank, **given).comparison) == ["drop"]


@pytest.mark.slow
def test_a_slide_shows_across_a_change_of_series(week):
    found = [causes(week(2 * at, bank_name=f"bank {at // 3}", analyst="none")) for at in range(6)]

    assert found == [[]] * 5 + [["slide"]]


@pytest.mark.slow
def test_deleting_baselines_does_not_turn_a_drop_green(week, periods):
    client = periods.client
    pinned, second = week(), week()
    client.comparisons.pin(pinned.campaign_id)
    assert week(12).gate.baseline_campaign_id == pinned.campaign_id

    client.delete(pinned.campaign_id)
    after = week(12)
    client.delete(second.campaign_id)

    assert (causes(after), after.gate.baseline_campaign_id) == (["drop"], second.campaign_id)
    assert pinned.campaign_id in after.gate.notes[0]
    assert causes(week(12)) == ["nothing_paired"]


def test_unpinning_one_series_leaves_the_other(week, periods):
    comparisons = periods.client.comparisons
    one, other = week().campaign_id, week(bank_name="other").campaign_id
    comparisons.pin(one)
    comparisons.pin(other)

    assert comparisons.unpin(periods.target, campaign_id=one) == [one]
    assert [each.campaign.campaign_id for each in comparisons.history(periods.target) if each.pinned] == [other]


@pytest.mark.slow
def test_history_gives_the_stored_figures_that_a_comparison_computes(client, agent, tmp_path):
    bank, target = banks.write(tmp_path / "bank.json", typed(12)), uuid.uuid4().hex
    reports = []
    for pick in "ABB":
        agent.script = lambda request, pick=pick: pick
        reports.append(client.evaluate(bank, target=target, solver=agent.url))
    first, second, _ = (each.campaign.campaign_id for each in reports)

    for report, period in zip(reports[::-1], client.comparisons.history(target), strict=True):
        if report.comparison.HasField("paired"):
            del report.comparison.paired.lost_ids[:]
        assert (period.metrics, period.comparison) == (report.metrics, report.comparison)
    client.comparisons.accept(second)
    client.delete(first)
    assert [each.comparison.baseline_campaign_id for each in client.comparisons.history(target)] == [second, ""]
