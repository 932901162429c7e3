"""The shared statistics, against published and worked values."""

import math
import statistics

import pytest

from hardbank.shared.domain.statistics import percentile, standard_error, wilson


@pytest.mark.parametrize(
    ("right", "count", "interval"),
    [(81, 263, (0.2553, 0.3662)), (15, 148, (0.0624, 0.1605)), (0, 20, (0, 0.1611)), (20, 20, (0.8389, 1))],
)
def test_wilsons_interval(right, count, interval):
    low, high = wilson(right / count, count)

    assert (low, high) == pytest.approx(interval, abs=5e-5)
    assert 0 <= low < high <= 1


def test_with_a_cluster_each_the_standard_error_is_the_ordinary_one():
    scores = [1, 0, 0, 1, 1, 0.5]

    assert standard_error(scores, "abcdef") == pytest.approx(statistics.stdev(scores) / math.sqrt(6))


def test_the_standard_error_sums_the_residuals_of_each_cluster():
    # The mean is 2/3, so those of a, b and c add up to 1, -1/3 and -2/3.
    assert standard_error([1, 1, 1, 1, 0, 0], "aaabbc") == pytest.approx(math.sqrt((1 + 1 / 9 + 4 / 9) * 3 / 2) / 6)


def test_the_jackknife_leaves_out_one_cluster_at_a_time():
    # The mean is 2/3. Without a, b or c it is 1/3, 3/4 or 4/5.
    squares = (1 / 3) ** 2 + (1 / 12) ** 2 + (2 / 15) ** 2

    assert standard_error([1, 1, 1, 1, 0, 0], "aaabbc", jackknife=True) == pytest.approx(math.sqrt(squares * 2 / 3))
    assert standard_error([1, 0], "aa") == 0


@pytest.mark.parametrize(("values", "median", "p95"), [([7], 7, 7), ([30, 10], 20, 29), ([1, 2, 3, 4, 100], 3, 80.8)])
def test_a_percentile_interpolates_and_stays_within_the_values(values, median, p95):
    assert (percentile(values, 50), percentile(values, 95)) == pytest.approx((median, p95))
