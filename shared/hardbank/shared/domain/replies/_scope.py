"""Finds the part of a reply that can hold its answer."""

import json
import re

_NEW_QUESTION = re.compile(
    r"(?:^[ \t#*]{0,8}|(?<=[.。])[ ]?)"
    r"(?:(?:(?:Next|New) [Qq]uestion|Question|QUESTION|问题|题目|問題)(?: ?\d{1,4})?|(?<!\.)Q\d{0,4}|Human|User)"
    r"\*{0,2} ?[:：]",
    re.MULTILINE,
)
_LEAD_IN = re.compile(r"(?:let me|let's|let us|here's|here is|sure|okay|ok|好的|让我)[^\n]{0,80}", re.IGNORECASE)
_STATES_ANSWER = re.compile(r"(?i:answer is|answer:)|答案|(?<![A-Za-z])[A-HJ-Z](?![A-Za-z])")
_JSON_FIELDS = [
    re.compile(rf"""[{{,]\s{{0,40}}["'](?:{names})["'] ?:\s*""", re.IGNORECASE)
    for names in (
        "final[_ ]?answer|最终答案",
        "(?:correct[_ ]?|best[_ ]?)?answer(?:[_ ]?(?:letter|choice))?|答案",
        "(?:selected[_ ]?|correct[_ ]?)?(?:choice|option)|prediction",
    )
]
_SINGLE_QUOTED = re.compile(r"'([^'\n]*)'")


def before_run_on(text: str) -> str:
    """Ends the reply where the model starts a question of its own. An opening echo of ours is not one."""
    for number, heading in enumerate(_NEW_QUESTION.finditer(text)):
        before = text[: heading.start()].strip()
        if number or not _only_leads_in(before):
            return before
    return text


def json_answer(text: str) -> str | None:
    """The answer field of a JSON reply: empty when it is null, cut off or several, and None when there is none."""
    body = text.strip().strip("`").removeprefix("json").strip()
    if not body.endswith("}") and not (body.startswith("{") and "}" not in body):
        return None
    for field in _JSON_FIELDS:
        if found := list(field.finditer(body)):
            return _json_value(body, found[-1].end())
    return None


def _only_leads_in(text: str) -> bool:
    return not text or (bool(_LEAD_IN.fullmatch(text)) and not _STATES_ANSWER.search(text))


def _json_value(text: str, start: int) -> str | None:
    try:
        value, end = json.JSONDecoder(strict=False).raw_decode(text, start)
    except (ValueError, RecursionError):
        if quoted := _SINGLE_QUOTED.match(text, start):
            return quoted[1]
        return None if text[start : start + 1].isalpha() else ""  # An unquoted letter is read as prose.
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if isinstance(value, int | float):
        return text[start:end]
    return value if isinstance(value, str) else ""
