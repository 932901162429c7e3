"""Finds where a reply states its answer, and decides which statement stands."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from hardbank.shared.domain.replies._picks import HAN, Pick, Reply

_ADVERBS = r"(?:,? (?:[a-z]{2,12}ly|most|therefore|thus|then|still|indeed|now|just|instead|either|both)\b,?){0,3}"
_BE = r"(?:is|are|(?:would|should|must|will|has to|seems to|appears to) be|remains)"
_BEST = r"(?:correct|right|best|final|closest|most [a-z]{4,12})"
_OTHER = r"(?: not \(?[A-Z]\)?[,;]? (?:but(?: rather)?|it's|it is))?"
_ANNOUNCES = re.compile(
    rf"\b(?:answers?|(?:{_BEST}|my|the) (?:option|choice|pick|letter)|{_BEST} (?:one|match|response))"
    rf"(?: here| (?:to|for) (?:this|the|your) [a-z]{{3,12}})?{_ADVERBS} {_BE}\b{_ADVERBS}{_OTHER}"
    rf"|(?:\b|(?<=_))(?:answer|ans|(?:{_BEST}|my|selected|chosen) (?:option|choice))[\"'\]]? ?(?:[:=]|->|-(?= ))"
    r"|^(?:choice|option|prediction|selection|final|correct|correction|conclusion):"
    r"|^[#\[ ]{0,6}(?:final |correct )?answer\]?(?=\n| ?\(?[A-Z]\)?\.?$)"
    r"|<answer>|\\boxed ?(?=\{)"
    rf"|\b(?:I|we)(?:'d|'ll|'m| would| will| am| must| should)?{_ADVERBS}"
    r" (?:pick|choose|select|go with|going with|go for|opt for|answer)\b"
    r"|\b(?:change|revise|switch|changing) my answer to"
    r"|(?:答案|正[确確]的?[选選][项項]|(?<!不)正确的(?=是)|(?:最佳|最合适的|我的|最终)(?:选项|选择))\]?"
    r"(?:应该|應該|应当|应|就|可能|大概|其实|仍然|还){0,2}(?:不是[A-Z],?而)?[是为為选]?"
    r"|(?:故|所以|因此|我|应该?|应当|本题|最终|改|^|(?<=[,。]))[选選][择擇]?(?![项項择擇])",
    re.IGNORECASE | re.MULTILINE,
)
_GAP = re.compile(r"[ :]{0,3}(?:-+>? |\.\.\. ?)?(?:\n(?:[->#]{1,3} )?)?")
_CONFIRMS = re.compile(
    rf"(?:{_ADVERBS} (?:{_BE}|seems){_ADVERBS} (?:the (?:only )?|my )?(?:{_BEST}|answer)"
    r"(?: answer| option| choice| one| match| fit| description)?| fits best|[ .:-]{1,3}correct"
    r"| best (?:describes|matches|fits|explains)[^.,\n]{0,80}"
    r"| ?才?[是为]?最?(?:正[确確]|对|符合题意|合适)的?(?:答案|选项)?)"
    r"(?=$|[.。!:;]|,(?! ?(?:but|if|only|too|though|但))| (?:because|since|as|here|and)\b)",
    re.IGNORECASE | re.MULTILINE,
)
_CAPITAL = re.compile(rf"(?<![^\W{HAN}])(?<![°'])(?<!\d )[A-Z](?![^\W{HAN}])")
_NOT_A_SUBJECT = re.compile(
    r"(?:\b[A-Z]\)? ?(?:,|and|or|/)|[A-Z][和与或、]|\bnor|\b(?:statement|part|step|vitamin))(?: option)? ?\(?\Z"
)
_SETTLES = re.compile(
    rf"\b(?:it(?:'s| {_BE}){_ADVERBS}|(?:I'd|I would) say|I mean|make that|(?:so|therefore|thus|hence|actually),?)"
    r"(?= )|(?:应该|其实|而)是",
    re.IGNORECASE,
)
_POINTS = re.compile(
    r"\b(?:is|be|matches|(?:corresponds|corresponding|closest) to):?(?= (?:option |choice |\())"
    r"|\b(?:[Bb]ased on|[Aa]ccording to|[Ff]rom) the [a-z]{4,12},(?= \(?[A-Z]\b)"
)
_SENTENCE_END = re.compile(r"[.。!]|$|,? (?:because|since)\b|, not\b", re.MULTILINE)
_NOT_ASSERTED = re.compile(
    r"(?:\b(?:if|whether|unless|suppose|assum(?:e|ing)|doubt|thought|(?:might|may|could) (?:think|say|argue)"
    r"|(?:[a-z]{2,6}n't|not|cannot|never) (?:think|believe|say|sure|mean|conclude))"
    r"(?: that)?(?: the)?(?: correct| right)?(?: option)?"
    r"|\b(?:wrong|incorrect|tempting|previous|initial|first|earlier|original|possible)"
    r"|(?:如果|假如|假设|若|是否|不认为|不确定|错误的?|不|不能|不应该?|不会|无法)(?:正确)?(?:选项)?) ?\(?\Z",
    re.IGNORECASE,
)
_NEGATIVE = re.compile(r"\b(?:not|no|never|wrong|incorrect|if|eliminat\w*|rule[ds]? out|tempting)\b|n't", re.IGNORECASE)
_ABSTAINS = re.compile(
    r"(?:I )?(?:cannot|can't|can not|unable|unknown|unclear|undetermined|none\b|neither|n/a|not (?:sure|among|listed))"
    r"|无法|不确定|不知道",
    re.IGNORECASE,
)
_WITHDRAWS = re.compile(
    r"\b(?:wait, no|no, wait|scratch that|I take (?:that|it) back|I was wrong"
    r"|(?:wait|no|actually|sorry),? that(?:'s| is) (?:wrong|not right|incorrect)"
    r"|(?:actually|wait),? I (?:cannot|can't) (?:tell|say|determine))|(?<=[。,\n])不对",
    re.IGNORECASE,
)
_RECONSIDERS = re.compile(r"\b(?:wait|actually|second (?:look|thought)|correction|hmm)\b|不对|等等", re.IGNORECASE)
_TRAILS_OFF = re.compile(r"[ ,]{0,2}(?:\?|(?:unless|but|or|and|但是?|或者?|和)\Z)")
_LABELLED_LINE = re.compile(r"^(?:- )?(?:Option |选项)?\(?([A-Za-z])(?:[).:、]|$)", re.MULTILINE)
_AFTER_OPENING = re.compile(r"""["')\]}]{0,2}(?:$|[.。!:,、(]| [-(]| (?:because|since)\b|</)""", re.MULTILINE)
_LOOK_BACK = 60


class _Statement(NamedTuple):
    start: int
    pick: Pick


def conclusion(reply: Reply) -> int | None:
    """The option that the reply ends up with."""
    statement = _standing(reply) or _implied(reply)
    if not statement or _is_withdrawn(reply, statement.pick):
        return None
    return statement.pick.option


def _standing(reply: Reply) -> _Statement | None:
    """The last announcement ("the answer is B"), unless remarks ("C is correct") replace it."""
    announced = next(_announcements_from_last(reply), None)
    start = announced.pick.end if announced else 0
    remarks = sorted(_remarks(reply, start), key=lambda remark: remark.start)
    if not remarks:
        return announced
    last = remarks[-1]
    rivals = [remark for remark in remarks if remark.pick.option != last.pick.option]
    if not rivals or _RECONSIDERS.search(reply.text, rivals[-1].start, last.pick.end):
        return last
    return announced or _Statement(last.start, Pick(None, last.pick.end))


def _announcements_from_last(reply: Reply) -> Iterator[_Statement]:
    text = reply.text
    for cue in reversed(list(_ANNOUNCES.finditer(text))):
        gap = _GAP.match(text, cue.end())
        start = gap.end() if gap else cue.end()
        if not _is_asserted(text, cue.start()):
            continue
        if pick := reply.pick_at(start):
            if not reply.denies(pick) and not _starts_a_list(text, start):
                yield _Statement(cue.start(), pick)
        elif _ABSTAINS.match(text, start):
            yield _Statement(cue.start(), Pick(None, start))


def _remarks(reply: Reply, start: int) -> Iterator[_Statement]:
    text = reply.text
    for letter in _CAPITAL.finditer(text, start):
        at = letter.start()
        pick = reply.pick_at(at)
        if not pick or not _CONFIRMS.match(text, pick.end):
            continue
        if _is_asserted(text, at) and not _NOT_A_SUBJECT.search(text, max(0, at - _LOOK_BACK), at):
            yield _Statement(at, pick)
    for cue in _SETTLES.finditer(text, start):
        # After an announcement, "so B" in the explanation must not replace it.
        if start and not _RECONSIDERS.search(text, max(start, cue.start() - _LOOK_BACK), cue.end()):
            continue
        pick = reply.pick_at(cue.end())
        is_label = pick and _CAPITAL.search(text, cue.end(), pick.end)
        if pick and is_label and _SENTENCE_END.match(text, pick.end) and _is_asserted(text, cue.start()):
            yield _Statement(cue.start(), pick)


def _implied(reply: Reply) -> _Statement | None:
    """With no statement, a reply can still open or close with its pick. The two must agree."""
    found = [statement for statement in (_opening(reply), _closing(reply)) if statement]
    return found[-1] if len({statement.pick.option for statement in found}) == 1 else None


def _opening(reply: Reply) -> _Statement | None:
    text = reply.text
    pick = reply.pick_at(0)
    if not pick or reply.denies(pick) or not _AFTER_OPENING.match(text, pick.end):
        return None
    labels = _LABELLED_LINE.match(text)
    if not labels and not _CAPITAL.search(text, 0, pick.end + 1) and text[pick.end :].strip(".。!\"')]"):
        return None  # An option's words that merely begin a description.
    if text.startswith(("(a) ", "a) ")) and pick.end <= len("(a)"):
        return None  # Without its option's text, this is the first part of a worked solution.
    return None if _starts_a_list(text, 0) or _names_another(reply, pick) else _Statement(0, pick)


def _names_another(reply: Reply, pick: Pick) -> bool:
    """Whether the next sentence or line is just another option, as in an echo of the list."""
    other = reply.pick_at(pick.end + 2) or reply.pick_at(pick.end + 1)
    if not other or other.option == pick.option or reply.denies(other):
        return False
    return bool(_SENTENCE_END.match(reply.text, other.end)) or _labels_in_line(reply.text) > 2


def _labels_in_line(text: str) -> int:
    return len(re.findall(r"\b[A-Z][.)] ", text.partition("\n")[0]))


def _closing(reply: Reply) -> _Statement | None:
    text = reply.text
    end = len(text.rstrip(".。!\"'"))
    line = text.rfind("\n") + 1
    pick = reply.pick_at(line)
    if line and pick and pick.end >= end and _LABELLED_LINE.match(text, line):
        is_bare = end - line <= len("(A)") and not re.search(r"(?:^|\n)\(?[A-Z][.)]?\n\Z", text[:line])
        if is_bare or not _LABELLED_LINE.search(text, 0, line - 1):
            return None if _NEGATIVE.search(_lead_in(text, line)) else _Statement(line, pick)
    sentence = max(line, text.rfind(". ", 0, end - 1) + 2 if ". " in text[: end - 1] else 0)
    if sentence > line and end - sentence <= len("(A)") and (pick := reply.pick_at(sentence)) and pick.end >= end:
        return _Statement(sentence, pick) if _CAPITAL.search(text, sentence) else None
    for cue in _POINTS.finditer(text, sentence):
        if (pick := reply.pick_at(cue.end())) and pick.end >= end:
            return None if _NEGATIVE.search(text, sentence, cue.start()) else _Statement(cue.start(), pick)
    return None


def _lead_in(text: str, line: int) -> str:
    """The line before, when it ends in a colon and so says what this one is."""
    return text[text.rfind("\n", 0, line - 1) + 1 : line] if text.endswith(":\n", 0, line) else ""


def _starts_a_list(text: str, start: int) -> bool:
    """Whether a labelled line stands here and the next labelled line has the next letter."""
    first = _LABELLED_LINE.match(text, start)
    second = first and _LABELLED_LINE.search(text, first.end())
    return bool(first and second and ord(second[1]) == ord(first[1]) + 1)


def _is_asserted(text: str, start: int) -> bool:
    return not _NOT_ASSERTED.search(text, max(0, start - _LOOK_BACK), start)


def _is_withdrawn(reply: Reply, pick: Pick) -> bool:
    text = reply.text
    if pick.option is None or _TRAILS_OFF.match(text, pick.end) or _WITHDRAWS.search(text, pick.end):
        return True
    if not (doubt := _RECONSIDERS.search(text, pick.end)):
        return False
    letter = chr(ord("A") + pick.option)
    # Second thoughts that deny the pick, or are cut off before the new one.
    ending = (
        rf"(?:\bnot |不是)\(?{letter}(?![A-Za-z])|\b{letter}\)? is (?:wrong|incorrect)|(?:answer(?: is|:)|答案[是:])\Z"
    )
    return bool(re.compile(ending).search(text, doubt.end()))
