from hypothesis import given, settings
from hypothesis import strategies as st

from hardbank.shared.domain.mirrors import aligned, objection
from hardbank.shared.domain.questions import LETTERS, key_text
from hardbank.v1.question_pb2 import Mirror, Question

options = st.lists(st.sampled_from("stuvwxyz"), min_size=2, max_size=5, unique=True)


@settings(derandomize=True, deadline=None)
@given(options, options, st.integers(0, 4))
def test_aligning_keeps_the_options_and_the_key_and_puts_shared_ones_in_place(original, own, key):
    mirror = Mirror(options=own, answer=LETTERS[key % len(own)])

    result = aligned(Question(options=original), mirror)

    assert (sorted(result.options), key_text(result)) == (sorted(own), key_text(mirror))
    assert [each for each in result.options if each in original] == [each for each in original if each in own]
    if len(own) >= len(original):
        assert all(result.options[at] == each for at, each in enumerate(original) if each in own)


def test_options_that_refer_to_others_are_never_reordered():
    question = Question(question="Before?", options=["cup", "fork", "pan", "Both A and B"], answer="A")
    mirror = Mirror(question="After?", options=["pan", "fork", "cup", "Both A and B"], answer="B")

    assert "refer to one another" in objection(question, mirror, "pan")
    mirror.options[:] = question.options
    assert objection(question, mirror, "pan") is None


def test_a_shorter_mirror_is_valid_only_if_the_pick_keeps_its_letter():
    question = Question(question="Before?", options=["runs", "eats", "reads", "naps"], answer="C")

    assert "keep its place" in objection(
        question, Mirror(question="After?", options=["eats", "reads", "naps"], answer="C"), "eats"
    )
    assert objection(question, Mirror(question="After?", options=["eats", "runs", "naps"], answer="C"), "eats") is None
