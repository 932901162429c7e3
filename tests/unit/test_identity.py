"""One definition says what of a question is shown and hashed."""

import pytest

from hardbank.shared.domain import identity
from hardbank.v1.question_pb2 import Clip, Mirror, Question
from hardbank.v1.verdict_pb2 import Entry

QUESTION = {"question": "Which colour is the lid?", "options": ["red", "blue"], "answer": "A", "video_id": "v1"}
ALL = {"shown", "id", "keyed", "hash"}


def identities(**changes):
    question = Question(**QUESTION | changes)
    return {
        "shown": identity.shown(question),
        "id": identity.derived_id(question, ()),
        "keyed": identity.keyed_hash(question),
        "hash": identity.question_hash(Entry(question=question)),
    }


def changed(before, after):
    return {name for name in ALL if before[name] != after[name]}


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"question": "Which colour is the box?"}, ALL),
        ({"options": ["blue", "red"]}, ALL),
        ({"video_id": "v2"}, ALL),
        ({"clip": Clip(start=1, end=2)}, ALL),
        ({"passage": "The lid is red."}, ALL - {"id"}),
        ({"answer": "B"}, {"keyed", "hash"}),
        ({"mirror": Mirror(question="Which colour is it not?")}, {"hash"}),
        ({"question_id": "q9", "task_type": "Colour", "family": "lids", "row": 9, "source_nodes": ["n1"]}, set()),
    ],
)
def test_what_each_field_is_part_of(change, expected):
    assert changed(identities(), identities(**change)) == expected


def test_a_field_that_becomes_shown_changes_only_the_questions_that_have_it(monkeypatch):
    before = identities()
    monkeypatch.setattr(identity, "SHOWN", (*identity.SHOWN, "family"))

    assert identities() == before
    assert changed(before, identities(family="lids")) == ALL - {"id"}
    assert changed(identities(family="lids"), identities(family="boxes")) == ALL - {"id"}
