import pytest

from hardbank.services.mirror_gen.local import write_mirror, write_questions
from hardbank.shared.domain.questions import LETTERS
from tests.support import timelines
from tests.support.timeline_styles import SETS

STYLES = [style for styles in SETS.values() for style in styles]


@pytest.mark.slow
def test_keys_are_right_and_most_valid_mirrors_are_written():
    counts, _, wrong = timelines.measure(STYLES, range(120), write_mirror, write_questions)
    assert counts["drafts"] > 300 and counts["valid"] > 400
    assert counts["mirrors_right"] >= 0.99 * counts["mirrors"], wrong
    assert counts["drafts_right"] >= 0.99 * counts["drafts"], wrong
    assert counts["mirrors_right"] >= 0.8 * counts["valid"]


def test_the_measure_notices_wrong_keys():
    def careless_mirror(*arguments):
        draft = write_mirror(*arguments)
        draft.mirror.answer = "A"
        return draft

    def careless_questions(*arguments):
        drafts = write_questions(*arguments)
        for question in drafts.questions:
            question.answer = LETTERS[(LETTERS.index(question.answer) + 1) % len(question.options)]
        return drafts

    counts, _, _ = timelines.measure(STYLES, range(12), careless_mirror, careless_questions)
    assert counts["mirrors_right"] < 0.6 * counts["mirrors"]
    assert counts["drafts"] > counts["drafts_right"] == 0
