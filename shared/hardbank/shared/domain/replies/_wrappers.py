"""Ends a reply at its end token, and takes off the tags and labels around its answer."""

import re
from collections.abc import Sequence

from hardbank.shared.domain.replies._reasoning import ANSWER, is_json, without_thinking
from hardbank.shared.domain.replies._tags import Tag, tags

_TURN = re.compile(
    r"|s|(?:im )?(?:turn|text|sentence|utterance|message)|im|eo[a-z]{1,2}(?: id)?|end ?of ?[a-z]+|return"
)
_OTHER_SPEAKER = ("user", "human", "observation")
_ROLE = re.compile(r"(?:assistant|model)\b|$")
_NO_CONTENT = ("s", "bos", "pad", "unk", "image", "video", "turn", "assistant", "extra id", "br")
_OUTPUT = re.compile(r"response|output|result|predict|option|label|letter|^(?:div|span|em|strong|code|h)$")
# Some harnesses record the prompt's turns too, up to the header of the model's own.
_PROMPT = re.compile(
    r"\s*(?:<[^<>]{1,40}>\s?){0,3}(?:(?<=>)|<[|｜])(?:system|user)\b.*?(?:>|<[|｜])(?:assistant|model)\b(?:[|｜]>)?",
    re.IGNORECASE | re.DOTALL,
)
_STATUS = re.compile(r"\A\s*\[(?P<word>[A-Za-z]{2,20})\](?: ?\(\d(?:\.\d{1,4})?\))?:?\s*(?=\S)")
_DENIES = re.compile(r"not?|wrong|incorrect|false|error", re.IGNORECASE)
_GOES_ON = re.compile(r" ?(?:[,/?、或和]|(?:or|and|is)\b)")
_ALTERNATIVE = re.compile(r"(?:\b(?:or|and|not)|[/、或和]) ?\Z")
_PROSE = re.compile(r"\S\s+\S+\s+\S+\s+\S|[\u4e00-\u9fff]{4}")
_MID_SENTENCE = re.compile(r"(?:[a-z]{2}|[,，\u4e00-\u9fff])\Z")
_LONGEST_ANSWER = 200


def final_text(reply: str) -> str:
    """What a model said in its own turn: without its reasoning, and up to its end token."""
    text = without_thinking(reply[prompt.end() :] if (prompt := _PROMPT.match(reply)) else reply)
    if is_json(text):
        return text.strip()
    start, said, opened = 0, False, set()
    for tag in tags(text):
        said = said or not _ROLE.fullmatch(text[start : tag.start].strip())
        if said and tag.name not in opened and _ends_turn(tag):
            return text[: tag.start].strip()
        if not (tag.closes or tag.is_token or tag.name in _NO_CONTENT):
            opened.add(tag.name)
        start = tag.end
    return text.strip()


def unwrapped(text: str, options: Sequence[str]) -> str:
    """Without tags, but for those that an option holds. One that names an answer becomes <answer>."""
    if is_json(text):
        return text
    found = list(tags(text))
    paired = {tag.name for tag in found if tag.closes}
    own = {tag.text for option in options for tag in tags(option)}
    found = [tag for tag in found if tag.text not in own and (not tag.is_square or tag.name in paired)]
    start, parts = _after_preamble(text, found), []
    for tag, following in zip(found, [*found[1:], None], strict=False):
        if tag.start >= start:
            parts += [text[start : tag.start], _replacement(text, tag, following)]
            start = tag.end
            if tag.is_token or tag.name == "turn":  # A turn's header goes on with the speaker's name.
                start = role.end() if (role := _ROLE.match(text, start)) else start
    return _without_status("".join([*parts, text[start:]]))


def _ends_turn(tag: Tag) -> bool:
    if tag.is_token and tag.name in _OTHER_SPEAKER:
        return True
    return tag.closes and bool(_TURN.fullmatch(tag.name)) and (not tag.is_square or tag.text.startswith("[E"))


def _after_preamble(text: str, found: Sequence[Tag]) -> int:
    """Where the reply proper starts. A block of prose before it is reasoning, whatever its tag is called."""
    if (
        not found
        or (first := found[0]).start
        or first.closes
        or ANSWER.search(first.name)
        or _OUTPUT.search(first.name)
    ):
        return 0
    if closing := next((tag for tag in found if tag.closes and tag.name == first.name), None):
        rest, inside = text[closing.end :], text[first.end : closing.start]
        holds_answer = any(ANSWER.search(tag.name) for tag in found if tag.start < closing.start)
        return closing.end if rest.strip() and _PROSE.search(inside) and not holds_answer else 0
    is_cut_off = _MID_SENTENCE.search(text[-2:]) and re.search(r"[.。]\s*\S", text) and len(found) == 1
    opens_block = not first.is_token or (re.search("(?i)begin|start", first.text) and not _TURN.fullmatch(first.name))
    return len(text) if is_cut_off and opens_block and first.name not in _NO_CONTENT else 0


def _replacement(text: str, tag: Tag, following: Tag | None) -> str:
    if tag.closes:
        return "" if _GOES_ON.match(text, tag.end) else "\n"
    inside = text[tag.end : min(following.start if following else len(text), tag.end + _LONGEST_ANSWER)].strip()
    names_answer = tag.name in ("answer", "final answer") or (ANSWER.search(tag.name) and not _PROSE.search(inside))
    if names_answer and not _ALTERNATIVE.search(text, max(tag.start - 5, 0), tag.start):
        return "<answer>"
    return "\n" if tag.start and text[tag.start - 1] != " " else ""


def _without_status(text: str) -> str:
    """Without an opening word in brackets, such as a harness's "[PASS]". Capitals in order are labels."""
    if not (status := _STATUS.match(text)):
        return text
    word = status["word"]
    are_labels = word.isupper() and list(word) == sorted(set(word))
    return text if are_labels or _DENIES.fullmatch(word) or ANSWER.search(word.lower()) else text[status.end() :]
