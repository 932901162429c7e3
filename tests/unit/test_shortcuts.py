"""The shortcut audit and its intervals, on seeded model-written banks."""

import random

import pytest

from hardbank.shared.domain.shortcuts import audit_shortcuts
from hardbank.shared.domain.statistics import rate
from hardbank.v1.question_pb2 import Question

WORDS = [f"w{number:03}" for number in range(300)]


def bank(seed, flaw=None, size=300):
    dice, questions = random.Random(seed), []
    for number in range(size):
        asked, key = dice.sample(WORDS, 5), dice.randrange(4)
        options = [" ".join(dice.sample(WORDS, dice.randint(2, 4))) for _ in range(4)]
        if dice.random() < 0.4:
            key = 2 if flaw == "key_position" else key
            first, _, rest = options[key].partition(" ")
            planted = {"longest_option": f"{number:030}", "question_overlap": asked[0], "options_alone": "calm"}
            options[key] = f"{planted.get(flaw, first)} {rest}"
        questions.append(
            Question(video_id=f"v{number // 3}", question=" ".join(asked), options=options, answer="ABCD"[key])
        )
    return questions


def found(questions):
    return [each.name for each in audit_shortcuts(questions).shortcuts if each.beats_chance]


@pytest.mark.parametrize("flaw", ["key_position", "longest_option", "question_overlap", "options_alone"])
def test_each_planted_shortcut_is_found_and_no_other(flaw):
    assert found(bank(0, flaw)) == [flaw]


def test_fair_banks_seldom_raise_an_alarm():
    assert sum(bool(found(bank(seed, size=100))) for seed in range(40)) <= 3


def test_a_bank_with_nothing_to_grade_has_no_figures():
    assert not audit_shortcuts([Question(question="?", options=["a"])]).shortcuts


def test_the_interval_is_wilsons_and_widens_when_videos_rise_and_fall_together():
    scores = [1] * 50 + [0] * 50

    alone, clustered = rate(scores), rate(scores, [str(at // 10) for at in range(100)])

    assert (alone.low, alone.high) == pytest.approx((0.4038, 0.5962), abs=1e-4)
    assert clustered.low < 0.25 < 0.75 < clustered.high
    assert not rate([]).HasField("value")
