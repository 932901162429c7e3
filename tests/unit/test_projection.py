"""Which questions a pilot asks, and what it makes of them. The costs here are simulated."""

import random
from collections import Counter

import pytest

from hardbank.services.orchestrator.campaign import projection
from hardbank.v1.campaign_pb2 import Amounts
from hardbank.v1.verdict_pb2 import Entry


def bank(size, per_video):
    return [Entry(position=at, material_id=f"m{at // per_video}" if per_video > 1 else "") for at in range(size)]


@pytest.mark.parametrize(("size", "per_video"), [(1000, 1), (1000, 5), (1000, 1000), (31, 3), (30, 7), (3, 1)])
def test_it_asks_as_many_as_wanted_in_small_groups_from_all_over_the_bank(size, per_video):
    groups = projection.choose(bank(size, per_video), 30, "seed")

    places = [entry.position for group in groups for entry in group]
    assert len(set(places)) == len(places) == min(30, size)
    assert all(len(group) <= 5 and len({entry.material_id for entry in group}) == 1 for group in groups)
    assert set(Counter(place * 3 // size for place in places)) == {0, 1, 2}


def test_a_larger_pilot_holds_the_smaller_one():
    smaller, larger = ({e.position for g in projection.choose(bank(900, 4), size, "") for e in g} for size in (30, 60))
    assert smaller < larger


@pytest.mark.parametrize("per_video", [1, 5])
def test_two_campaigns_ask_few_of_the_same_questions(per_video):
    entries = bank(1000, per_video)
    first, *others = ({e.position for g in projection.choose(entries, 30, str(seed)) for e in g} for seed in range(100))
    assert max(len(first & other) for other in others) <= 10


@pytest.mark.parametrize("per_video", [1, 5])
def test_the_range_holds_the_whole_cost_about_as_often_as_it_says(per_video):
    chance, groups, held = random.Random(1), projection.choose(bank(1000, per_video), 30, "seed"), 0
    for _ in range(200):
        of_video = [chance.uniform(0, 3) for _ in range(1000)]
        costs = [of_video[at // per_video] + 10 ** chance.random() for at in range(1000)]
        found = projection.project("", [[Amounts(cost=costs[e.position]) for e in group] for group in groups], 1000)
        held += found.low.cost <= sum(costs) <= found.high.cost
    assert 180 <= held <= 198


def test_a_pilot_of_the_whole_bank_has_no_range_and_repeats_multiply():
    found = projection.project("", [[Amounts(calls=1), Amounts(calls=4)]], 2, repeats=3)
    assert (found.low.calls, found.likely.calls, found.high.calls) == (15, 15, 15)


def test_groups_that_happen_to_agree_do_not_hide_how_much_their_questions_differ():
    found = projection.project("", [[Amounts(cost=1), Amounts(cost=9)]] * 6, 1000)
    assert found.low.cost < 4000 and found.high.cost > 6000


def test_the_questions_of_a_single_video_still_give_a_range():
    found = projection.project("", [[Amounts(calls=1), Amounts(calls=2), Amounts(calls=3)]], 4)
    assert 0 < found.low.calls < found.likely.calls == 8 < found.high.calls < 100


@pytest.mark.parametrize(("kept", "written"), [(0, 200), (5, 75), (10, 0)])
def test_refills_write_what_is_lacking_round_after_round(kept, written):
    first = projection.project("", [[Amounts(calls=2)], [Amounts(calls=2)]], 100)

    found = projection.refills(first, Amounts(calls=3), [True] * kept + [False] * (10 - kept), 100, 100, 2)

    assert (found.low.calls, found.likely.calls) == (0, pytest.approx(written * 5))
    assert found.high.calls >= found.likely.calls
