"""The rules by which a gate knows that it has asked enough."""

from itertools import product

import pytest

from hardbank.shared.gates import races
from hardbank.v1.gates_pb2 import PANEL_RULE_ALL, PANEL_RULE_ANY, PANEL_RULE_MAJORITY, HabitRule, Race

# A pick is written as one letter. K is the key, and "-" is no answer.
KEY = "K"
BASIC, STRICT = HabitRule(sure=2, clear=0), HabitRule(sure=5, clear=1)


def picks(letters):
    return [letter.strip("-") for letter in letters]


@pytest.mark.parametrize(("turn", "order"), [(0, "abc"), (1, "bca"), (2, "cab"), (3, "abc"), (7, "bca")])
def test_options_rotate_by_one_place_a_try(turn, order):
    assert races.rotated(["a", "b", "c"], turn) == list(order)


@pytest.mark.parametrize("last", ["Both A and B", "All of the above", "None of the above"])
def test_options_that_refer_to_one_another_keep_their_order(last):
    options = ["cup", "fork", last]

    assert [races.rotated(options, turn) for turn in range(3)] == [options] * 3


@pytest.mark.parametrize(
    ("pick", "key", "same"),
    [
        *((text, text.lower(), True) for text in ("Cup", "Cups", "No", "Да", "Up, then down", "I'm in", "T-shirt")),
        *((text, text[0].lower() + text[1:], False) for text in ("M", "Mg", "MeV", "MHz", "Bb", "AaBb", "Δx")),
        *((text, text[0].lower() + text[1:], True) for text in ("A T-shirt", "A 5-year-old", "A $5 bill")),
        *((text, text[0].lower() + text[1:], False) for text in ("A × B", "A + sin x", "A B")),
        *((text, text[0].lower() + text[1:], False) for text in ("X + y", "Max(x)", "List.of", "P1 wins")),
        ("A red cup.", "a  red cup", True),
        ("a red cup", "a blue cup", False),
        ("CO", "Co", False),
        ("", "cup", False),
    ],
)
def test_picks_are_compared_by_what_they_say(pick, key, same):
    assert races.hits([pick, "other", pick], key) == 2 * same


@pytest.mark.parametrize(
    ("right", "wrong", "picked", "expected"),
    [
        (1, 1, "", None),
        (1, 1, "K", True),
        (1, 1, "x", False),
        (1, 1, "-", False),
        (3, 2, "KK", None),
        (3, 2, "KKK", True),
        (3, 2, "xKK", None),
        (3, 2, "xKKK", True),
        (3, 2, "x", None),
        (3, 2, "xy", False),
        (3, 2, "KKxy", False),
        (4, 2, "KxKK", None),
        (4, 2, "KxKKK", True),
    ],
)
def test_a_race_ends_when_either_count_is_reached(right, wrong, picked, expected):
    assert races.race(Race(right=right, wrong=wrong), KEY, picks(picked)) is expected


@pytest.mark.parametrize(("right", "wrong"), [(1, 1), (2, 2), (3, 2), (4, 2)])
def test_a_race_always_ends_within_its_most_tries(right, wrong):
    for picked in product("Kx", repeat=right + wrong - 1):
        assert races.race(Race(right=right, wrong=wrong), KEY, picked) is (picked.count(KEY) >= right)


@pytest.mark.parametrize(
    ("picked", "blind", "expected"),
    [
        ("", "xx", ("", 0)),
        ("KK", "xx", ("", 0)),
        ("--", "xx", ("", 0)),
        ("x", "", ("x", 1)),
        ("xx", "", ("x", 2)),
        ("KxKx", "", ("x", 2)),
        ("x-", "", ("x", 1)),
        ("xy", "", ("x", 0)),
        ("xyy", "", ("y", 1)),
        ("xy", "yK", ("y", 1)),
        ("xx", "xx", ("x", 4)),
        ("xx", "yyyy", ("x", 2)),
    ],
)
def test_the_favourite_is_the_wrong_option_with_the_best_score(picked, blind, expected):
    assert races.favourite(KEY, picks(picked), picks(blind)) == expected


@pytest.mark.parametrize(
    ("rule", "score", "on_mirror", "expected"),
    [
        (BASIC, 1, "", None),
        (BASIC, 1, "x", True),
        (BASIC, 1, "y", False),
        (STRICT, 0, "", False),
        (STRICT, 1, "", False),
        (STRICT, 2, "", None),
        (STRICT, 2, "y", False),
        (STRICT, 2, "xx", None),
        (STRICT, 2, "xxx", True),
        (STRICT, 2, "xy", False),
        (STRICT, 4, "x", True),
        (STRICT, 4, "y", None),
        (STRICT, 4, "yy", False),
        (STRICT, 4, "yxxx", True),
        # However strong the habit looks, the mirror is asked and can still clear it.
        (STRICT, 9, "", None),
        (STRICT, 9, "x", True),
        (STRICT, 9, "yy", False),
    ],
)
def test_the_same_pick_on_the_mirror_adds_one_and_another_takes_two(rule, score, on_mirror, expected):
    assert races.habit(rule, "x", score, picks(on_mirror)) is expected


@pytest.mark.parametrize(
    ("size", "votes", "by_any", "by_majority", "by_all"),
    [
        (1, "y", True, True, True),
        (1, "n", False, False, False),
        (1, "?", None, None, None),
        (2, "yn", True, False, False),
        (2, "y?", True, None, None),
        (2, "n?", None, False, False),
        (3, "", None, None, None),
        (3, "y", True, None, None),
        (3, "n", None, None, False),
        (3, "yy", True, True, None),
        (3, "nn", None, False, False),
        (3, "yn?", True, None, False),
        (3, "yyn", True, True, False),
        (3, "yyy", True, True, True),
        (3, "nnn", False, False, False),
        (4, "yynn", True, False, False),
        (4, "yyny", True, True, False),
    ],
)
def test_a_panel_decides_once_the_missing_votes_cannot_tip_it(size, votes, by_any, by_majority, by_all):
    cast = [{"y": True, "n": False, "?": None}[vote] for vote in votes]

    decided = [races.panel(rule, size, cast) for rule in (PANEL_RULE_ANY, PANEL_RULE_MAJORITY, PANEL_RULE_ALL)]

    assert decided == [by_any, by_majority, by_all]
