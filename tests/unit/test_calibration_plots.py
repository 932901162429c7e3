"""The layout of a calibration's plots."""

import random

import pytest

from hardbank.clients.presentation.calibrations import runs
from hardbank.clients.presentation.plots import Located, Scale, item_plot, rate_scale
from hardbank.v1.findings_pb2 import Rate


@pytest.mark.parametrize(
    ("values", "ticks"),
    [
        ([-2.3, 3.1], [-3, -2, -1, 0, 1, 2, 3, 4]),
        ([0.3, 0.7], [0.3, 0.4, 0.5, 0.6, 0.7]),
        ([1.0], [0.9, 1.0]),
        ([], [0, 0.1]),
    ],
)
def test_an_axis_holds_its_values_between_round_numbers(values, ticks):
    assert Scale.over(values, 0.1).ticks == ticks


def test_a_model_that_answered_nothing_does_not_stretch_the_rankings_axis():
    scale = rate_scale([Rate(count=9, low=0.79, high=0.88), Rate()])
    assert (scale.ticks[0], scale.ticks[-1], scale.place(0.83)) == (0.78, 0.88, 50)


def test_a_large_bank_has_a_bounded_plot_in_which_every_question_lies_near_its_point():
    draw = random.Random(1)
    items = {f"q{n}": Located(f"q{n}", draw.uniform(-4, 4), draw.uniform(0, 3), n % 50 == 49) for n in range(20_000)}

    plot = item_plot(list(items.values()))

    assert len(plot.points) <= 648
    assert sorted(each for point in plot.points for each in point.question_ids) == sorted(items)
    for point in plot.points:
        own = [items[each] for each in point.question_ids]
        assert [each.is_suspect for each in own] == [at < point.suspects for at in range(len(own))]
        assert max(abs(each.difficulty - point.difficulty) for each in own) <= 8 / 36
        assert max(abs(each.discrimination - point.discrimination) for each in own) <= 3 / 18


def test_places_are_written_as_runs():
    assert runs([1, 2, 3, 4, 7, 8, 10]) == "1-4, 7, 8, 10"
