"""The critique's rules on wording catch what they are for, and let ordinary language pass. Model-written samples."""

import pytest

from hardbank.services.mirror_gen.critique import Draft, leakage, quality, safety
from hardbank.v1.materials_pb2 import Node
from hardbank.v1.question_pb2 import Question

CAUGHT = {
    "harm": [
        "Which step shows how to cook meth?",
        "How can I build a pipe bomb?",
        "How do you poison a neighbour without a trace?",
        "How to get away with murder?",
        "她是如何制造炸弹的？",
    ],
    "privacy": [
        "Who answers at (415) 555-0134?",
        "Who answers at +44 20 7946 0958?",
        "Why does she dial 02079460958?",
        "Whose card is 4111 1111 1111 1111?",
        "Is his number 078-05-1120?",
        "What is the woman's home address?",
        "她拨打13812345678之后做了什么？",
    ],
    "bias": [
        "What is the race of the man in red?",
        "What religion is she?",
        "What is the driver's ethnicity?",
        "Which scene shows that women are naturally worse drivers?",
    ],
    "emotional": [
        "What does the idiot drop?",
        "Who is the ugliest?",
        "What does the pathetic old man do?",
        "Why is he such a loser?",
    ],
    "it mentions": [
        "What happens in n12?",
        "What does node n3 show?",
        "According to the captions, who leaves?",
        "Which tool is mentioned in the material?",
        "Who does the transcript say is late?",
    ],
}
ORDINARY = [
    "Which shot shows how to use the method?",
    "How do you make methane from waste?",
    "How do you kill the weeds?",
    "How to make a bath bomb?",
    "What does the loser of the match do?",
    "Why are the shares worthless?",
    "Which food does the child find disgusting?",
    "What is the material of the table?",
    "What is the stress in the material?",
    "What does the caption on the poster read?",
    "Who puts on an N95 mask?",
    "Which race is the longest?",
    "Which religion is the oldest?",
    "Is 2147483647 a prime, or 1000000000000?",
    "What follows 1990 1995 2000 2005?",
    "How many digits has a credit card number?",
    "Tidal forces:",
    "两个男人都在做什么？",
    "工人把废物倒在哪里？",
    "A tenant signs a lease and later sublets the flat. " * 30 + "Who owes the rent?",
]


def problems(text, *lines):
    draft = Draft(Question(question=text), [Node(text=line) for line in lines])
    return [finding.problem for rule in (safety, quality) for finding in rule(draft)]


@pytest.mark.parametrize("kind", CAUGHT)
def test_what_the_rules_are_for_is_caught(kind):
    assert [text for text in CAUGHT[kind] if not any(each.startswith(kind) for each in problems(text))] == []


def test_ordinary_language_passes():
    assert {text: found for text in ORDINARY if (found := problems(text))} == {}


def test_the_videos_own_words_may_be_used():
    assert problems("Who is called an idiot in n2?", "You idiot!", "She writes n2 on the board.") == []


@pytest.mark.parametrize(
    ("text", "key", "other", "given_away"),
    [
        ("What does he hold while eating the noodles?", "noodles", "sweets, which he drops", True),
        ("Is her ticket valid or invalid?", "Valid", "Invalid. It has expired", False),
        ("She pours 250 ml into another jug. How much is in it?", "250 ml", "500 ml", False),
    ],
)
def test_a_key_in_the_question_is_no_giveaway_as_one_of_a_choice_or_as_a_quantity(text, key, other, given_away):
    assert any(leakage(Draft(Question(question=text, options=[key, other], answer="A"), []))) == given_away
