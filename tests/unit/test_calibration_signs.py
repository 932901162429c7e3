"""Signs of a broken question in its text. The samples are model-written."""

import pytest

from hardbank.shared.calibration.signs import text_signs
from hardbank.v1.question_pb2 import Question

WORDS = ["red", "green", "blue"]
NUMERALS = ["I only", "I and II", "II and III"]
STORY = (
    "The ferry left at dawn, and Ana watched the harbour until the fog had hidden the last of its cranes and roofs. "
)


@pytest.mark.parametrize(
    ("text", "options", "sign"),
    [
        ("According to the passage, why did Ana leave?", WORDS, "a passage"),
        ("What is the main idea of the passage?", WORDS, "a passage"),
        ("Based on the passage above, which is true?", WORDS, "a passage"),
        ("Who is the narrator in this excerpt?", WORDS, "an excerpt"),
        ("In the figure, what is angle x?", WORDS, "a figure"),
        ("Which part of the diagram below is the anode?", WORDS, "a diagram"),
        ("The curve in Figure 2.3 shows what?", WORDS, "a figure"),
        ("Refer to the table. Which year was best?", WORDS, "a table"),
        ("What does <image 1> show?", WORDS, "an image"),
        ("In this chapter, what did the nurse advise?", WORDS, "a book"),
        ("With the rates of the previous problem, what is the cost?", WORDS, "another question"),
        ("Which are mammals?", NUMERALS, "numbered statements"),
        ("They are costly.", ["1,2", "1,3", "2,3,4"], "numbered statements"),
        ("Which age group is largest?", ["Under 5", "14-May", "15-49"], "option B"),
    ],
)
def test_a_sign_is_named(text, options, sign):
    [found] = text_signs(Question(question=text, options=options))
    assert sign in found


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (STORY + "According to the passage, why did Ana leave?", WORDS),
        ("Ana left at dawn because the ferry was cheap. According to the passage, why did she leave?", WORDS),
        ("What resulted from the passage of the Stamp Act?", WORDS),
        ("What is the image of the group under f?", WORDS),
        ("Where does the graph of y = 2x cross the axis?", WORDS),
        ("A book lies on the table. What holds it up?", WORDS),
        ("Where does a mirror form the image below the axis?", WORDS),
        ("What is the scope of Article 103?", WORDS),
        ("Year | Sales\n2001 | 5\n2002 | 7\nAccording to the table, which year was best?", WORDS),
        ("Which are mammals? I. Bats II. Sharks III. Whales", NUMERALS),
        ("Which hold? (a) Bats fly (b) Sharks bark (c) Whales sing", ["1,2", "1,3", "2,3"]),
        ("What are the roots of x^2 - 3x + 2?", ["1, 2", "1, 3", "2, 3"]),
        ("When is the holiday?", ["1-May", "4-Jul", "25-Dec"]),
    ],
)
def test_a_whole_question_has_none(text, options):
    assert text_signs(Question(question=text, options=options)) == []


def test_a_video_may_show_what_its_question_refers_to():
    assert text_signs(Question(question="What is shown in the picture?", options=WORDS, video_id="v")) == []
    assert text_signs(Question(question="What is shown in the picture?", options=WORDS))
