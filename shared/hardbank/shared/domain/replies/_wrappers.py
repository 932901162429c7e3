"""Ends a reply at its end token, and takes off the tags and labels around its answer."""

import re
from collections.abc import Sequence
from functools import lru_cache

from hardbank.shared.domain.replies._reasoning import ANSWER, HEADS_REPLY, is_json, without_thinking
from hardbank.shared.domain.replies._tags import Tag, tags
from hardbank.shared.limits import MAX_REPLY_LENGTH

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
_MOST_BLOCKS = 16
# A speaker's name, XML's quoting, a byte's token, and an end token whose brackets do not pair.
_NOISE = re.compile(r"\A\s*(?i:assistant|model):|<!\[CDATA\[|\]\]>(?=\s*(?:<|\Z))|<0x[0-9A-F]{2}>|\[\w~\[")


@lru_cache(4)  # The provider asks, and then the client.
def final_text(reply: str) -> str:
    """What a model said in its own turn: without its reasoning, and up to its end token.

    Nothing, for a reply past the limit: any part of it may lie within reasoning that starts or ends elsewhere.
    """
    if len(reply) > MAX_REPLY_LENGTH:
        return ""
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
    text = _NOISE.sub("", text)
    found = list(tags(text))
    paired = {tag.name for tag in found if tag.closes}
    own = {tag.text for option in options for tag in tags(option)}
    found = [tag for tag in found if tag.text not in own and (tag.name in paired or _is_markup(tag, text))]
    start, parts = _after_preamble(text, found), []
    for tag, following in zip(found, [*found[1:], None], strict=False):
        if tag.start >= start:
            parts += [text[start : tag.start], _replacement(text, tag, following)]
            start = tag.end
            if tag.is_token or tag.name == "turn":  # A turn's header goes on with the speaker's name.
                start = role.end() if (role := _ROLE.match(text, start)) else start
    return _without_status("".join([*parts, text[start:]]))


def _is_markup(tag: Tag, text: str) -> bool:
    """In square brackets, only an answer's heading is, and a token such as "[PAD]" that clings to the text."""
    if not tag.is_square or HEADS_REPLY.fullmatch(tag.name):
        return True
    word = tag.text[1:-1]
    is_token = (word.isupper() and word.isalpha() and not _are_labels(word)) or tag.name == "unused"
    return is_token and bool(text[tag.start - 1 : tag.start].strip()) and not _DENIES.fullmatch(word)


def _are_labels(word: str) -> bool:
    return word.isupper() and list(word) == sorted(set(word))


def _ends_turn(tag: Tag) -> bool:
    if tag.is_token and tag.name in _OTHER_SPEAKER:
        return True
    return tag.closes and bool(_TURN.fullmatch(tag.name)) and (not tag.is_square or tag.text.startswith("[E"))


def _after_preamble(text: str, found: Sequence[Tag]) -> int:
    """Where the reply proper starts. Blocks of prose before it are reasoning, whatever their tags are called."""
    start = 0
    for _ in range(_MOST_BLOCKS):
        if (end := _block_end(text, start, [tag for tag in found if tag.start >= start])) == start:
            break
        start = end
    return start


def _block_end(text: str, start: int, found: Sequence[Tag]) -> int:
    """Where a block of reasoning that begins at `start` ends. Without one, `start`."""
    if not found or ANSWER.search((first := found[0]).name) or _OUTPUT.search(first.name):
        return start
    before = text[start : first.start]
    if first.closes:  # A chat template may have put the opening tag in the prompt.
        is_block = not start and not first.is_token and _PROSE.search(before) and _has_more(text, first)
        return first.end if is_block else start
    if before.strip():
        return start
    if first.name in _NO_CONTENT:
        end = _block_end(text, first.end, found[1:]) if len(found) <= _MOST_BLOCKS else first.end
        return start if end == first.end else end
    if closing := next((tag for tag in found if tag.closes and tag.name == first.name), None):
        holds_answer = any(ANSWER.search(tag.name) for tag in found if tag.start < closing.start)
        is_block = _has_more(text, closing) and _PROSE.search(text[first.end : closing.start]) and not holds_answer
        return closing.end if is_block else start
    is_cut_off = _MID_SENTENCE.search(text[-2:]) and re.search(r"[.。]\s*\S", text[start:]) and len(found) == 1
    opens_block = not first.is_token or (re.search("(?i)begin|start", first.text) and not _TURN.fullmatch(first.name))
    return len(text) if is_cut_off and opens_block else start


def _has_more(text: str, tag: Tag) -> bool:
    """Whether anything but closing tags follows."""
    return bool(re.sub(r"</[^<>]{0,60}>", "", text[tag.end :]).strip())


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
    return text if _are_labels(word) or _DENIES.fullmatch(word) or ANSWER.search(word.lower()) else text[status.end() :]
