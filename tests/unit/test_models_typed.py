from typing import Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from hardbank.shared.models.errors import MalformedReplyError
from hardbank.shared.models.schemas import json_schema
from hardbank.shared.models.tokens import IMAGE_TOKENS, estimate_tokens
from hardbank.shared.models.typed import parse, parse_arguments
from hardbank.shared.models.types import Chat, Completion, Image, Message, Tool, ToolCall


class Pick(BaseModel):
    answer: Literal["A", "B"]
    why: str = ""


class Nothing(BaseModel):
    pass


def read(text, ending="finished"):
    return parse(Completion(text=text, ending=ending), Pick)


@pytest.mark.parametrize(
    "text",
    [
        '{"answer": "B"}',
        'Sure:\n```json\n{"answer": "B"}\n```\nHope that helps {you}.',
        "{'answer': 'B',}",
        "{answer: B}",
        '```\n{"answer": "B"\n```',
        '[{"answer": "B"}]',
        '{"why": "a } and a ``` and a\nline", "answer": "B", "more": {"answer": "A"}}',
        '{"answer": "A"} No, wait. {"answer": "B"} As a set: {}',
        '{"why": "she says "hello" twice", "answer": "B"}',
        '{"why": "\\ud83d", "answer": "B"}',
    ],
)
def test_json_is_found_and_repaired(text):
    assert read(text).answer == "B"


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("", "no JSON object"),
        ("   ", "no JSON object"),
        ("The answer is B", "no JSON object"),
        ('{"why": "hm"}', "answer: Field required"),
        ('{"answer": "A"} No, wait. {"answer": "E"}', "answer: Input should be 'A' or 'B'"),
        ('{"answer":' * 10_000, "not valid JSON"),
        ("{}" * 1_000_000, "too long"),
        ('{"answer": "' + "x" * 100_000 + '"}', "Input should be"),
    ],
    ids=lambda value: value[:20],
)
def test_a_malformed_reply_gets_a_short_message(text, problem):
    with pytest.raises(MalformedReplyError, match=problem) as malformed:
        read(text)
    assert len(str(malformed.value)) < 200


@pytest.mark.parametrize("ending", ["truncated", "refused", "unfinished"])
@pytest.mark.parametrize("text", ['{"answer": "B"}', '{"answer": "B", "why": "unless'])
def test_a_reply_that_did_not_finish_is_never_an_answer(text, ending):
    with pytest.raises(MalformedReplyError):
        read(text, ending)


def test_empty_arguments_fit_only_a_tool_that_needs_none():
    assert parse_arguments(ToolCall("1", "overview", ""), Nothing) == Nothing()
    with pytest.raises(MalformedReplyError, match="answer: Field required"):
        parse_arguments(ToolCall("1", "answer", ""), Pick)


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from([*"{}[]\"':,\\ \n1", "answer", '"answer":', '"B"', "```", "/*", "NaN"]), max_size=30))
def test_no_answer_is_invented_and_no_other_error_escapes(pieces):
    text = "{" + "".join(pieces)
    try:
        assert read(text).answer in text
    except MalformedReplyError as error:
        assert str(error).startswith("The reply")


def test_schemas_lose_titles_and_references_but_no_field():
    class Book(BaseModel):
        title: str
        picks: list[Pick]

    class Tree(BaseModel):
        children: list["Tree"]

    book = json_schema(Book)
    assert book.keys() == {"type", "properties", "required"}
    assert book["properties"]["title"] == {"type": "string"}
    assert book["properties"]["picks"]["items"] == json_schema(Pick)
    assert "Tree" in json_schema(Tree)["$defs"]


def test_estimates_count_all_that_is_sent():
    def tokens(*parts, **options):
        return estimate_tokens(Chat((Message("user", parts),), **options))

    assert 100 <= tokens("word " * 100) <= 160
    assert 100 <= tokens("字" * 100) <= 110
    assert tokens(Image(b"")) - tokens() == IMAGE_TOKENS
    assert min(tokens(schema=Pick), tokens(tools=(Tool("pick", "", Pick),))) > tokens() + 20
