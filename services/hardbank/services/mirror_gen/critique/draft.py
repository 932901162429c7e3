"""A draft, with all that its checks need to know."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hardbank.v1.materials_pb2 import Node
from hardbank.v1.question_pb2 import Axis, Question

_WORD = re.compile(r"[\u3400-\u9fff]|[^\W_\u3400-\u9fff]+")


@dataclass(frozen=True)
class Draft:
    question: Question  # With its evidence. A mirror is in this form too.
    nodes: Sequence[Node]  # The material that it may cite.
    axis: Axis | None = None  # The axis that it must be on.
    original: Question | None = None  # Set for a mirror.
    option_count: int | None = None  # Set when no other number will do.
    frame_times: Sequence[float] = ()  # Of the frames that its writer saw.
    unknown_nodes: Sequence[str] = ()  # Citations that name nothing.
    duplicate_of: str = ""  # The wording of an earlier question that it repeats.
    timeline_key: int | None = None  # The option that the order of events gives, where that is certain.

    @property
    def new_text(self) -> str:
        """The text that the writer added. For a mirror, that is the words that its original lacks."""
        if self.original is None:
            return "\n".join([self.question.question, *self.question.options])
        inherited = set(self.original.question.split())
        return " ".join(word for word in self.question.question.split() if word not in inherited)


class Finding(NamedTuple):
    score: float
    problem: str


def words(text: str) -> list[str]:
    """The words, in lower case. Each Chinese character is one."""
    return _WORD.findall(text.casefold())
