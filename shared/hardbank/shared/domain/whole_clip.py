"""Which questions any part of a clip could overturn: first, last, how many and never, in English and Chinese."""

import re
from collections.abc import Sequence
from typing import Protocol

from hardbank.shared.domain.axes import FIRST_LAST, axis_words
from hardbank.v1.question_pb2 import Axis

KINDS = "first, last, how many or never"
UNSURVEYED = "needs the whole clip surveyed"  # It is stored in reasons, and is looked for there.

_SHOWN = r"(?:appear|show|see|happen|occur|mention|sa(?:y|id)|present|visible|feature|include|take place)"
_ABSENT = (
    rf"\bnever\b|\bat no (?:point|time)\b|(?:\bnot|n['’]t|\bcannot) (?:\w+ )?{_SHOWN}"
    r"|从未|从没|从来[没不]|从不|未曾|不曾|[没未不]有?(?:在.{1,6})?被?(?:出现|发生|提[到及]|展示|显示)"
)
_IN_AN_OPTION = re.compile(_ABSENT, re.IGNORECASE)
_IN_THE_WORDING = re.compile(
    rf"{_ABSENT}|\bhow (?:many|often|frequently)\b|\b(?:number|count) of\b|\b(?:in total|altogether)\b"
    r"|\b(?:most|least|more|less) (?:often|frequent|common|times)|\b(?:twice|only once|more than once)\b"
    r"|\b(?:second|third|fourth|fifth|\d+(?:st|nd|rd|th)) (?:time|to)\b"
    r"|\b(?:final|finally|lastly|eventually|ultimately|ever|always|throughout|absent|except)\b"
    r"|\bin the end\b|\bend(?:s|ed)? up\b|\b(?:which|what|who)\b[^?]*(?:\bnot|n['’]t)\b"
    r"|多少|几[次个遍回种件人位只条张辆名本]|次数|数量|总共|一共|最终|最初|首次|初次|始终|一直|最[多少常]"
    r"|第[一二三四五六七八九十\d]+[次个件位]|(?:哪|什么|谁).*(?:没|未|不是)|没有?.*(?:哪|什么|谁)",
    re.IGNORECASE,
)
_SPEECH = re.compile(r"\b(?:sa(?:ys?|id)|mention(?:s|ed)?|spoken|speaks?|words?)\b|说|提[到及]|台词", re.IGNORECASE)


class Worded(Protocol):
    """A question, a mirror or a request to answer one."""

    @property
    def question(self) -> str: ...

    @property
    def options(self) -> Sequence[str]: ...


def needs_whole_clip(asked: Worded) -> bool:
    """It leans towards yes, which only costs calls. The key plays no part, so the answer gives nothing away."""
    return bool(
        axis_words(asked.question, Axis(name=FIRST_LAST))
        or _IN_THE_WORDING.search(asked.question)
        or any(map(_IN_AN_OPTION.search, asked.options))
    )


def is_about_speech(asked: Worded) -> bool:
    return bool(_SPEECH.search(asked.question))
