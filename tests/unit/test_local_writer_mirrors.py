import pytest

from hardbank.services.mirror_gen.local import Reason, find_key, write_mirror
from hardbank.shared.domain.axes import AxisTable
from hardbank.v1.question_pb2 import Axis, Clip, Question, WordPair
from tests.support.timelines import embed, leaves, tree

KITCHEN = leaves(
    "A woman enters the kitchen.",
    "She opens the fridge.",
    "The dog runs to the garden.",
    "The woman sits down on the sofa.",
    "She picks up a red cup.",
    "A boy walks into the kitchen.",
    "The dog goes into the garage.",
    "The woman turns off the light.",
)
BEFORE_SITTING = "What does she do before she sits?"


def mirror(text, options, nodes=KITCHEN, answer="A", embed=embed, **fields):
    question = Question(question=text, options=options, answer=answer, **fields)
    return write_mirror(question, AxisTable().axis_of(question), nodes, embed)


def outcome(*arguments, **keywords):
    draft = mirror(*arguments, **keywords)
    return draft.mirror.answer or draft.decline_reason


def test_a_mirror_changes_only_the_axis_and_cites_its_anchor_and_key():
    options = ["opens the fridge", "feeds the cat", "picks up a cup"]
    draft = mirror(BEFORE_SITTING, options)
    assert draft.mirror.question == "What does she do after she sits?"
    assert (list(draft.mirror.options), draft.mirror.answer) == (options, "C")
    assert [(part.start, part.text) for part in draft.evidence] == [
        (15, "The woman sits down on the sofa."),
        (20, "She picks up a red cup."),
    ]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("what did the woman do before sitting down at the start", ["open fridge", "pick up the cup"]),
        ("Before the woman sits, what happens?", ["The dog runs to the garden", "The boy enters the kitchen"]),
        ("What does she do right before she sits?", ["opens the refrigerator", "grabs a cup", "turns off the light"]),
        (BEFORE_SITTING, ["opens the fridge", "picks up a cup", "enters the kitchen", "turns off the light"]),
        ("What is the first thing the woman does?", ["enters the kitchen", "switches the light off", "sits"]),
        ("Who enters first?", ["the woman", "the boy", "the man"]),
        ("Where does the dog go last?", ["the garage", "to the garden", "the bathroom"]),
        ("What does she pick up last?", ["a spoon", "the book"]),
    ],
)
def test_the_usual_wordings_are_mirrored(text, options):
    picks = leaves("She picks up the book.", "She picks up a spoon.")
    assert outcome(text, options, picks if "pick up last" in text else KITCHEN) == "B"


def test_quoted_anchors_and_chinese_are_mirrored():
    talk = leaves("Where were you?", "I was here before you.", "Don't lie to me!")
    assert outcome('What is said before "I was here before you"?', ["Where were you?", "Don't lie to me!"], talk) == "B"
    chinese = leaves("她打开了冰箱。", "她坐下。", "她把灯关上。")
    assert outcome("她在坐下之前做了什么？", ["打开冰箱", "关灯", "开灯"], chinese) == "B"


def test_embeddings_can_vouch_for_a_synonym():
    nodes = leaves("She opens the fridge.", "She sits.", "She washes the car.")
    assert outcome(BEFORE_SITTING, ["opens the fridge", "washes the vehicle"], nodes) == "B"


@pytest.mark.parametrize(
    "later",
    [
        "She picks up the blue cup.",
        "She puts down the red cup.",
        "She does not pick up the red cup.",
        "She wants to pick up the red cup.",
        "She almost picks up the red cup.",
        "She tries to pick up the red cup.",
        "She watches the boy pick up the red cup.",
        'She says, "Pick up the red cup."',
        "The boy picks up the red cup.",
        "Earlier, she picked up the red cup.",
        "After she picks up the red cup, she leaves.",
        "She picks up the box next to the red cup.",
    ],
)
def test_a_look_alike_is_not_taken_for_the_option(later):
    options = ["opens the fridge", "picks up the red cup"]
    start = ("The woman opens the fridge.", "She sits.")
    assert outcome(BEFORE_SITTING, options, leaves(*start, "She picks up the red cup.")) == "B"
    assert outcome(BEFORE_SITTING, options, leaves(*start, later)) in (Reason.NO_OPTION, Reason.SEVERAL)


@pytest.mark.parametrize(
    ("text", "options", "reason"),
    [
        ("Why does she sit after opening the fridge?", ["tired", "bored"], Reason.WORDING),
        ("What does she not do before she sits?", ["picks up a cup", "opens the fridge"], Reason.WORDING),
        ("What does she hold the first time she sits?", ["a cup", "a book"], Reason.WORDING),
        ("What does she do before she sings?", ["opens the fridge", "picks up a cup"], Reason.NO_ANCHOR),
        (BEFORE_SITTING, ["picks up a cup", "opens the fridge"], Reason.OTHER_KEY),
        (BEFORE_SITTING, ["opens the fridge", "picks up a cup", "turns off the light"], Reason.SEVERAL),
        (BEFORE_SITTING, ["opens the fridge", "turns off the light", "picks up a mug"], Reason.SEVERAL),
        ("What does she do just before she sits?", ["opens the fridge", "turns off the light"], Reason.NO_OPTION),
        ("What is the first thing the woman does?", ["enters the kitchen", "sits"], Reason.NO_OPTION),
    ],
)
def test_it_declines_what_the_timeline_does_not_settle(text, options, reason):
    assert outcome(text, options) == reason


def test_repeats_count_once_in_a_row_and_twice_apart():
    options = ["waves", "laughs"]
    in_a_row = leaves("She waves.", "She sits.", "She is sitting down.", "She laughs.")
    apart = leaves("She waves.", "She sits.", "She laughs.", "She sits.")
    assert outcome(BEFORE_SITTING, options, in_a_row) == "B"
    assert outcome(BEFORE_SITTING, options, apart) == Reason.ANCHOR_REPEATS
    assert outcome(BEFORE_SITTING, options, apart, clip=Clip(start=0, end=15)) == "B"
    assert outcome(BEFORE_SITTING, options, apart, clip=Clip(start=50, end=60)) == Reason.NO_TIMELINE
    assert outcome("What does she do first?", ["sits", "laughs"], apart) == Reason.SAME_KEY


def test_events_at_the_same_time_have_no_order():
    options = ["waves", "laughs"]
    overlapping = tree([(0, 5, "She waves."), (5, 10, "She sits."), (6, 12, "She laughs.")])
    assert outcome(BEFORE_SITTING, options, overlapping) in (Reason.NO_OPTION, Reason.SEVERAL)
    assert outcome(BEFORE_SITTING, options, leaves("She waves.", "She sits and laughs.")) == Reason.SEVERAL
    assert outcome(BEFORE_SITTING, options, leaves("She waves.", "She sits, then laughs.")) == "B"


def test_a_pronoun_that_fits_two_people_is_not_guessed():
    nodes = leaves("The man waves.", "The boy laughs.")
    assert outcome("What does he do first?", ["waves", "laughs"], nodes) == Reason.WHO


def test_a_custom_axis_is_declined():
    question = Question(question="What is on the left?", options=["a cup", "a book"], answer="A")
    axis = Axis(name="left/right", pairs=[WordPair(one="left", other="right")])
    assert write_mirror(question, axis, KITCHEN, embed).decline_reason == Reason.AXIS


def test_nothing_is_embedded_when_the_words_force_a_refusal():
    options = ["opens the fridge", "picks up a cup", "turns off the light", "juggles"]
    assert outcome(BEFORE_SITTING, options, embed=pytest.fail) == Reason.SEVERAL


def test_find_key_answers_from_the_timeline_and_not_from_the_key():
    question = Question(question=BEFORE_SITTING, options=["picks up a cup", "opens the fridge"], answer="A")
    assert find_key(question, KITCHEN, embed).index == 1
    unknown = find_key(question, leaves("She sings."), embed)
    assert (unknown.index, unknown.reason) == (None, Reason.NO_ANCHOR)
