"""Plain signs in a question's text that it is broken."""

import re

from hardbank.v1.question_pb2 import Question

_REFERENCE = re.compile(r"\b(?:according to|in) the (passage|figure|table|diagram)\b", re.IGNORECASE)


def text_signs(question: Question) -> list[str]:
    """Each sign in words, as a clause about the question."""
    if not question.video_id and len(question.question) < 200 and (found := _REFERENCE.search(question.question)):
        return [f"it refers to a {found[1].lower()} that is not there"]
    return []
