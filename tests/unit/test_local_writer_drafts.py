from collections import Counter

import pytest

from hardbank.services.mirror_gen.local import Reason, write_mirror, write_questions
from hardbank.shared.domain.axes import AxisTable
from hardbank.shared.domain.questions import key_text
from hardbank.v1.question_pb2 import Question
from tests.support.timelines import embed, leaves

ACTIONS = [
    "enters the kitchen",
    "opens the fridge",
    "pours some milk",
    "peels an apple",
    "answers the phone",
    "waters the plants",
    "reads a letter",
    "sweeps the floor",
    "feeds the cat",
    "ties a shoelace",
    "turns off the light",
    "locks the door",
]
CHORES = leaves(*(f"The woman {action}." for action in ACTIONS))
TALK = leaves("Where were you?", "I was at the office.", "Don't lie to me!", "Then show me your phone.", "No, never.")
CHINESE = leaves("一个女人走进厨房。", "她打开了冰箱。", "她拿出牛奶。", "她坐下。", "她洗杯子。", "她把灯关上。")


def write(nodes, count=100, option_count=4, earlier=(), embed=embed):
    return write_questions("v1", nodes, earlier, count, option_count, embed)


def sources(questions):
    return [node_id for question in questions for node_id in question.source_nodes]


@pytest.mark.parametrize(
    ("nodes", "wording"),
    [(CHORES, "What does the woman do right "), (TALK, "What is said right "), (CHINESE, "女人做了什么？")],
)
def test_drafts_are_complete_and_the_writer_can_mirror_them(nodes, wording):
    questions = write(nodes).questions
    assert any(wording in question.question for question in questions)
    for question in questions:
        assert (question.video_id, question.difficulty, len(question.options)) == ("v1", "hard", 4)
        assert question.source_nodes and question.evidence and not question.question_id
        assert write_mirror(question, AxisTable().axis_of(question), nodes, embed).HasField("mirror")


def test_drafts_mix_kinds_spread_keys_and_are_the_same_each_time():
    drafts = write(CHORES, count=4)
    assert len({question.sub_pattern for question in drafts.questions}) == 2
    assert Counter(question.answer for question in drafts.questions) == Counter("ABCD")
    assert not drafts.decline_reason
    assert drafts == write(CHORES, count=4)


def test_no_node_is_a_source_twice_and_a_shortfall_is_explained():
    first = write(CHORES, count=2).questions
    rest = write(CHORES, earlier=first)
    used = sources([*first, *rest.questions])
    assert rest.questions and len(used) == len(set(used))
    assert rest.decline_reason == Reason.USED_UP
    assert not write(CHORES, earlier=[*first, *rest.questions]).questions


@pytest.mark.parametrize("source_nodes", [[], ["of-another-tree"]])
def test_an_earlier_question_without_known_sources_is_found_by_search(source_nodes):
    earlier = Question(
        question="what did the lady do after peeling an apple",
        options=["answer the phone", "dance"],
        answer="A",
        source_nodes=source_nodes,
    )
    assert {"n3", "n4"} & set(sources(write(CHORES).questions))
    assert not {"n3", "n4"} & set(sources(write(CHORES, earlier=[earlier]).questions))


def test_no_draft_rewords_or_mirrors_an_earlier_question():
    earlier = [Question(question="What does she do last?", source_nodes=["n0"])] + [
        Question(question=f"What does she do after she {action}?", source_nodes=["n0"]) for action in ACTIONS[2:]
    ]
    texts = [question.question for question in write(CHORES, earlier=earlier).questions]
    assert texts == ["What does the woman do right after she opens the fridge?"]


@pytest.mark.parametrize(("events", "asked", "given"), [(12, 2, {2}), (12, 6, {6}), (4, 5, {3, 4}), (2, 4, set())])
def test_there_are_as_many_options_as_the_timeline_allows(events, asked, given):
    counts = {len(question.options) for question in write(CHORES[: events + 1], option_count=asked).questions}
    assert counts <= given and bool(counts) == bool(given)


@pytest.mark.parametrize(
    ("line", "garbled"),
    [
        ("After them from the riverbed looks across.", "them from"),
        ("In the yard, there's a woman wearing a shirt.", "there's"),
        ("The table is covered with snow.", "covers"),
    ],
)
def test_a_misread_line_is_not_put_into_other_words(line, garbled):
    others = [
        "A fox crosses the road.",
        "An otter climbs a rock.",
        "A hawk circles the valley.",
        "A bear shakes a tree.",
    ]
    questions = write(leaves(*others[:2], line, *others[2:]), option_count=5).questions
    assert questions and not any(garbled in str(question.options) + question.question for question in questions)


def test_sounds_and_descriptions_are_never_said():
    unsaid = ["[thunder and rain]", "A rabbit leaves its burrow.", "We see a wide valley.", "An apple falls!"]
    said = ["Where are you going?", "I lost my hat.", "Please wait here.", "Did you hear that?", "My feet hurt."]
    questions = write(leaves(*unsaid[:2], *said, *unsaid[2:])).questions
    assert questions and {option for question in questions for option in question.options} <= set(said)


@pytest.mark.parametrize(
    "lines",
    [
        ["Where are you?", "Let me go!", "Oh no! Let me go!", "I lost my hat.", "Please wait here."],
        [
            "She opens the gate.",
            "She runs to the barn.",
            "She dashes to the barn.",
            "She rings a bell.",
            "She sneezes.",
        ],
        ["Grey sky.", "A tall ship with torn sails", "slowly into the bay.", "Gulls everywhere.", "Night over town."],
    ],
)
def test_one_event_is_never_two_options(lines):
    for question in write(leaves(*lines), option_count=5).questions:
        assert sum(any(option in line for option in question.options) for line in lines[1:3]) < 2


def test_scene_descriptions_are_declined_without_embedding():
    nodes = leaves(*(f"The image shows a woman in a kitchen. She {action}." for action in ACTIONS), seconds=1)
    drafts = write(nodes, embed=pytest.fail)
    assert (list(drafts.questions), drafts.decline_reason) == ([], Reason.NO_EVENTS)


def test_a_film_gives_rightly_keyed_questions_without_embedding_its_lines():
    lines = [f"Did you see room {i}?" if i % 3 else f"I left key {i} with you." for i in range(2000)]
    embedded = []
    questions = write(leaves(*lines), embed=lambda texts: embedded.extend(texts) or embed(texts)).questions
    assert len(questions) == 100 and len(embedded) < 500
    for question in (question for question in questions if '"' in question.question):
        step = -1 if "before" in question.question else 1
        assert key_text(question) == lines[lines.index(question.question.split('"')[1]) + step]
