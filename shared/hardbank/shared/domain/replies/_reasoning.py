"""Takes a model's reasoning out of its reply, whether tags, channels or headings set it off."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from heapq import merge
from typing import NamedTuple

from hardbank.shared.domain.replies._tags import Tag, tags

_THOUGHT = re.compile(r"think|thought|reasoning|scratch ?pad|monologue|\bcot\b|^inner$|思考|思维|推理")
# These also head a part of an answer, so one that is never closed does not take away the answer before it.
_DELIBERATION = re.compile(r"reason|analy[sz]|reflect|deliberat|rationale|\bplan\b|分析")
ANSWER = re.compile(r"answer|\bans\b|final|solution|conclusion|verdict|choice|pick|\bbox(?:ed)?\b|答案|结论")
HEADS_REPLY = re.compile(r"(?:final )?(?:answer|response)|回答")
_TOKEN = r"(?:<[|｜][\w▁]{1,30}[|｜]?>|<unused\d{1,4}>)"
_HEADER = r"[^<>\n]{0,100}(?:<\|constrain\|>\w{0,20})?<\|message\|>"
_CHANNEL = re.compile(
    rf"(?P<open>{_TOKEN} ?(?:analysis|commentary|thought|thinking|think|reasoning)(?:{_HEADER}|\n))"
    rf"|(?P<final>{_TOKEN} ?(?:final|answer)(?:{_HEADER}|\n))"
    # A server that drops special tokens leaves the channels' names, joined to the text.
    r"|(?P<bare_open>(?:\A\s{0,9}|assistant)(?:analysis|commentary)(?=[A-Za-z\u4e00-\u9fff]|\s?[A-Z\"]| to=))"
    r"|(?P<bare_final>assistant\n?final|\Afinal(?=[A-Z{])|^final\n)"
    r"|(?P<heading>\A\s{0,9}(?:Thinking\.\.\.\n|Here (?:is my thought process|are my reasoning steps):))"
    r"|(?P<heading_end>\.\.\.done thinking\.|^Here is my response:)"
    r"|(?P<answer_line>^(?=[*# ]{0,6}(?:(?:Final [Aa]|A)nswer|答案)\*{0,2}[:：]))",
    re.MULTILINE,
)
# Reasoning under a Markdown heading, or in a fence or quotation of its own. It opens the reply.
_SECTION = re.compile(
    r"\s*(?:```(?:think|thought|reasoning)\w*\n.*?(?:\n```|\Z)"
    r"|#{1,4} ?(?:thinking|thoughts?|reasoning)\b.*?\n(?=#{1,4} ?(?:final|answer|response)\b)"
    r"|#{1,4} ?thinking\n(?!.*\n#).*"
    r"|[*_]{0,2}thinking(?:\.\.\.|…)[*_]{0,2}\n+(?:>[^\n]*\n?)+)",
    re.IGNORECASE | re.DOTALL,
)
_decode = json.JSONDecoder(strict=False).decode


class _Mark(NamedTuple):
    start: int
    end: int
    kind: str  # The name of a group of _CHANNEL, or "tag".
    tag: Tag | None = None


def without_thinking(reply: str) -> str:
    """What lies outside the reasoning. Nothing, when that never ends. In a JSON object a tag is only quoted."""
    if is_json(reply):
        return reply
    if section := _SECTION.match(reply):
        reply = reply[section.end() :]
    marks = list(_marks(reply))
    closed = {mark.tag.name: mark.start for mark in marks if mark.tag and mark.tag.closes}
    last_heading = max((mark.start for mark in marks if _heads_answer(mark)), default=0)
    kept: list[str] = []
    start, opener, is_first = 0, None, True
    for mark in marks:
        if opener is None and _opens(mark, closed, last_heading):
            kept.append(reply[start : mark.start])
            opener = mark
        elif _closes(mark, opener, closed):
            if opener is None or mark.kind.endswith("final"):
                kept.clear()  # Some chat templates put the opening tag in the prompt.
            start, opener = mark.start if _heads_answer(mark) else mark.end, None
            if is_first and is_json(reply[start:]):
                break
            is_first = False
    if opener and not _is_deliberation(opener):
        return ""
    return "\n".join([*filter(str.strip, kept), "" if opener else reply[start:]])


@lru_cache(4)  # Each step in reading a reply asks.
def is_json(text: str) -> bool:
    body = text.strip().strip("`").removeprefix("json").lstrip()
    try:
        return body.startswith("{") and isinstance(_decode(body), dict)
    except (ValueError, RecursionError):
        return False


def _marks(reply: str) -> Iterator[_Mark]:
    channels = (_Mark(*found.span(), found.lastgroup or "") for found in _CHANNEL.finditer(reply))
    reached = 0
    for mark in merge(channels, (_Mark(tag.start, tag.end, "tag", tag) for tag in tags(reply)), key=lambda m: m.start):
        if mark.start >= reached:  # A channel's header holds tokens of its own.
            reached = mark.end
            yield mark


def _opens(mark: _Mark, closed: dict[str, int], last_heading: int) -> bool:
    if (tag := mark.tag) is None:
        return mark.kind in ("open", "bare_open", "heading")
    if tag.closes:
        return False
    is_closed = closed.get(tag.name, 0) > tag.start
    if tag.is_square and " " in tag.text and not is_closed:
        return False  # Such as a subtitle's "[thinking aloud]".
    if _THOUGHT.search(tag.name) or re.search(r'"(?:think|reasoning)', tag.text):
        return True
    return bool(_DELIBERATION.search(tag.name)) and (is_closed or not tag.is_square or tag.start < last_heading)


def _is_deliberation(mark: _Mark) -> bool:
    return bool(mark.tag and _DELIBERATION.search(mark.tag.name) and not _THOUGHT.search(mark.tag.name))


def _closes(mark: _Mark, opener: _Mark | None, closed: dict[str, int]) -> bool:
    if mark.kind == "answer_line":  # It ends a heading such as "[Reasoning]", but not a token such as "[THINK]".
        if not (opener and opener.tag) or closed.get(opener.tag.name, 0) > opener.start:
            return False
        return _is_deliberation(opener) or (opener.tag.is_square and not opener.tag.text.isupper())
    if (tag := mark.tag) is None:
        return mark.kind in ("final", "bare_final", "heading_end")
    if opener is None:
        return tag.closes and bool(_THOUGHT.search(tag.name))
    if opener.tag and closed.get(opener.tag.name, 0) > opener.start:
        return tag.closes and tag.name == opener.tag.name  # Any other tag is inside the block.
    if opener.kind == "open":
        return tag.is_token or tag.name == "unused"
    if tag.closes and (_THOUGHT.search(tag.name) or (tag.is_token and opener.tag and opener.tag.is_token)):
        return True
    if opener.tag and not tag.is_square and HEADS_REPLY.fullmatch(tag.name):  # Thoughts may quote a plain <answer>.
        return not tag.closes and (tag.is_token or _is_deliberation(opener))
    return _heads_answer(mark) and (opener.tag is None or opener.tag.is_square)


def _heads_answer(mark: _Mark) -> bool:
    """Whether it is a heading such as "[Answer]", which ends the section before it."""
    tag = mark.tag
    return bool(
        tag and tag.is_square and not tag.closes and (ANSWER.search(tag.name) or HEADS_REPLY.fullmatch(tag.name))
    )
