import pytest

from hardbank.shared.domain.axes import BEFORE_AFTER, FIRST_LAST, AxisTable, swap_axis
from hardbank.shared.errors import InvalidInputError
from hardbank.v1.question_pb2 import Axis, Question, WordPair

SIDES = Axis(name="left/right", pairs=[WordPair(one="left", other="right")])


def axis_name(text, sub_pattern="", table=None):
    axis = (table or AxisTable()).axis_of(Question(question=text, sub_pattern=sub_pattern))
    return axis and axis.name


@pytest.mark.parametrize(
    ("text", "mirror"),
    [
        ("What does she do before she sits?", "What does she do after she sits?"),
        ("After it opens, what happens?", "Before it opens, what happens?"),
        ("What happens BEFORE noon?", "What happens AFTER noon?"),
        ("What happens prior to lunch?", "What happens after lunch?"),
        ("Who enters first?", "Who enters last?"),
        ('What is said after "Never before"?', 'What is said before "Never before"?'),
        ("What is said after 'I've been here before'?", "What is said before 'I've been here before'?"),
        ("What's the boy's move after the girls' turn?", "What's the boy's move before the girls' turn?"),
        ("她坐下之前做了什么？", "她坐下之后做了什么？"),
        ("她坐下后做了什么？", "她坐下前做了什么？"),
        ("她开门后做了什么？", "她开门前做了什么？"),
        ("她最后做了什么？", "她最先做了什么？"),
        ("她做的第一件事是什么？", "她做的最后一件事是什么？"),
    ],
)
def test_the_axis_is_found_in_the_wording_and_only_its_word_changes(text, mirror):
    assert swap_axis(text, Axis(name=axis_name(text))) == mirror


@pytest.mark.parametrize(
    "text",
    [
        "What happens in the afternoon?",
        "Who looks after the baby?",
        "How long does the song last?",
        "Where is the first-aid kit?",
        "Who says 'ladies first'?",
        "门后是什么？",
        "然后她做了什么？",
    ],
)
def test_words_that_do_not_ask_about_order_give_no_axis(text):
    assert axis_name(text) is None


@pytest.mark.parametrize("text", ["What happens?", "What happens after she sits and before she eats?"])
def test_a_swap_needs_exactly_one_axis_word(text):
    assert swap_axis(text, Axis(name=BEFORE_AFTER)) is None


def test_a_known_sub_pattern_overrules_the_wording():
    text = "What happens before lunch?"
    assert axis_name(text, "cross_segment_entity_tracking") == FIRST_LAST
    assert axis_name(text, "semantic_rigidity") is None
    assert axis_name(text, "unheard_of") == BEFORE_AFTER


def test_a_campaign_can_add_axes_and_sub_patterns():
    table = AxisTable({"spatial": "left/right"}, [SIDES])
    assert axis_name("Which hand?", "spatial", table) == "left/right"
    assert swap_axis("What is on the left?", SIDES) == "What is on the right?"


@pytest.mark.parametrize(("sub_patterns", "axes"), [({"spatial": "up/down"}, [SIDES]), ({}, [Axis(name="empty")])])
def test_an_unknown_or_empty_axis_is_refused(sub_patterns, axes):
    with pytest.raises(InvalidInputError):
        AxisTable(sub_patterns, axes)
