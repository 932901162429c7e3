"""The rule that prunes shortcuts, on seeded model-written banks."""

import random

import pytest

from hardbank.shared.domain.pruning.selection import prune
from hardbank.shared.domain.shortcuts import DESCRIPTIONS, audit_shortcuts
from hardbank.v1.question_pb2 import Question
from tests.support.shortcut_banks import flawed


def bank(*arguments, **options):
    return [Question(**record) for record in flawed(*arguments, **options)]


def left(questions, dropped):
    return [each for at, each in enumerate(questions) if at not in dropped]


def share(questions, picks):
    return sum("ABCD"[picks(each)] == each.answer for each in questions) / len(questions)


def longest(question):
    return max(range(4), key=lambda at: len(question.options[at]))


@pytest.mark.parametrize(
    ("flaw", "picks", "rule"),
    [
        ("position", lambda each: 2, "key_position"),
        ("length", longest, "longest_option"),
        ("word", lambda each: max(range(4), key=lambda at: "calm" in each.options[at]), "telling_words"),
        (
            "overlap",
            lambda each: max(range(4), key=lambda at: len({*each.options[at].split()} & {*each.question.split()})),
            "question_overlap",
        ),
    ],
)
def test_a_planted_shortcut_ends_near_chance_at_little_more_than_the_least_cost(flaw, picks, rule):
    questions = bank(0, flaw, size=1200, share=0.25)
    least = len(questions) * (share(questions, picks) - 0.25) / 0.75

    dropped, result = prune(questions)

    assert share(questions, picks) > 0.4
    assert share(left(questions, dropped), picks) == pytest.approx(0.25, abs=0.04)
    assert len(dropped) < 1.5 * least
    assert not any(each.beats_chance for each in audit_shortcuts(left(questions, dropped)).shortcuts)
    blamed = max(result.rules, key=lambda each: each.dropped)
    assert blamed.name == rule and blamed.lead_before > 0.15 > 0.02 > blamed.lead_after
    assert (result.questions, result.dropped) == (1200, len(dropped))
    assert sum(each.dropped for each in result.rules) == len(dropped)
    assert {each.name for each in result.rules} == DESCRIPTIONS.keys()


def test_a_rule_far_below_chance_is_a_shortcut_too():
    dice, questions = random.Random(0), bank(0, size=1200)
    for each in questions:
        if "ABCD"[longest(each)] == each.answer and dice.random() < 0.5:
            each.answer = dice.choice("ABCD".replace(each.answer, ""))

    dropped, _ = prune(questions)

    assert share(questions, longest) < 0.15
    assert share(left(questions, dropped), longest) > 0.19
    assert any(cause.reverse for cause in dropped.values())


@pytest.mark.slow
def test_fair_banks_are_seldom_pruned_and_then_only_a_little():
    costs = [len(prune(bank(seed, size=200))[0]) for seed in range(20)]

    assert sum(map(bool, costs)) <= 2
    assert max(costs) <= 40


def test_a_bank_that_balances_its_keys_on_purpose_is_left_whole():
    """Each question has a twin with the other key, so what is learnt from one is wrong for the other."""
    halves = bank(0, size=300)
    questions = [
        Question(question=f"{when} {each.question}", options=each.options[:2], answer=key)
        for at, each in enumerate(halves)
        for when, key in zip(("before", "after"), "AB" if at % 2 else "BA", strict=True)
    ]

    dropped, result = prune(questions)

    assert not dropped
    assert min(each.lead_before for each in result.rules) < -0.1


def test_a_shortcut_of_the_whole_bank_drops_nothing_and_is_named():
    dropped, result = prune(bank(0, "position", size=100, share=1))

    assert (dropped, result.dropped, result.unmended_rule) == ({}, 0, "key_position")


def test_too_few_questions_are_not_judged():
    dropped, result = prune(bank(0, "length", size=19, share=1))

    assert (dropped, result.questions, list(result.rules)) == ({}, 19, [])


def test_the_same_questions_give_the_same_result():
    questions = bank(1, "word", size=300)

    assert prune(questions)[0]
    assert prune(questions) == prune(questions)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "options",
    [["+", "−"], ["是", "不是", "不知道"], ["1", "2,000", "-3.5", "9" * 400], [f"x{at} " * 500 for at in range(26)]],
    ids=["no words", "Chinese", "numbers", "long"],
)
def test_unusual_options_are_scored(options):
    questions = [
        Question(question="?" * (at + 1), options=options[: 2 + at % len(options)], answer="AB"[at // 2 % 2])
        for at in range(24)
    ]

    assert all(-1 < each.lead_before < 1 for each in prune(questions)[1].rules)
