"""Plain signs in a question's text that it is broken. Only English wording is recognised."""

import re
from collections.abc import Iterator

from hardbank.shared.domain.questions import LETTERS, has_material
from hardbank.v1.question_pb2 import Question

_TEXTS = ("passage", "excerpt", "paragraph", "article")
_DATA = ("table", "chart", "graph")  # These can be written out as numbers.
_PICTURES = ("figure", "diagram", "picture", "image", "illustration", "map", "cartoon", "photograph")
_PART = re.compile(rf"\b(?:{'|'.join([*_TEXTS, *_DATA, *_PICTURES])})\b")
_POINTS_TO = r"(?:according to|based on|refers? to|referring to|(?:shown|given|described|listed|used) in|see|read)"
# The words before a part's name and after it. "The image of a group" and "the book on the table" refer to nothing.
_REFERENCES = [
    (re.compile(rf"(?:{before})$"), re.compile(after))
    for before, after in [
        (rf"\b{_POINTS_TO} (?:the|this) (?:following )?", r" ?(?:[,.:;?)]|$)| (?:wh|how|the|and answer|to answer)"),
        (r"\bthe (?:above|accompanying|adjoining|preceding) ", ""),
        (r"\b(?:the|this) ", r" (?:shown |given )?(?:above|below)\b(?! (?:the|an?|its)\b)"),
        (r"^(?:in|from) (?:the|this) ", ","),
    ]
]
_ABOUT_A_TEXT = re.compile(r"\b(?:(?:idea|purpose|tone|theme|author|title|point) (?:of|for)|in|from|does) th(?:e|is) $")
_NUMBERED = re.compile(r"\b(?:in|from|of|see|to) (figure|table) \d")
_PLACEHOLDER = re.compile(r"<(?:image|img)[ _]?\d*>|\[(?:image|figure)[ _]?\d*\]")
_BOOK = re.compile(
    r"\b(?:(?:this|the last|the previous) (?:chapter|lecture)\b(?! \d)|your textbook\b"
    r"|(?:according to|discussed in|described in|mentioned in) (?:the|your) (?:textbook|chapter|lectures?)\b(?! \d))"
)
_OTHER_QUESTION = re.compile(
    r"\b(?:(?:previous|preceding) (?:question|problem|exercise)\b"
    r"|(?:answer|data|information) (?:in|to|from|of) (?:question|problem|exercise|number) #?\d)"
)
_NUMERAL = r"(?:[IV]{1,4}|[1-9])"
_NUMERALS = re.compile(rf"{_NUMERAL}(?:(?:, ?| and |, and | & ){_NUMERAL})+(?: only)?\.?")
_ASKS_FOR_NUMBERS = re.compile(r"\d|\b(?:i{2,3}|how many|numbers?|values?|groups?|respectively|lists?)\b|\bb\)|[\n_]")
_SPREADSHEET = re.compile(r"#(?:NAME\?|REF!|VALUE!|DIV/0!)|\d\d?-(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)")
_QUOTES = re.compile(r'["“].{40,}["”]|\n.{40}|:.{80}|.{40}\n|.{40}[.!] ')
_SHORT = 300  # Characters. A longer question may hold what it refers to.


def text_signs(question: Question) -> list[str]:
    """Each sign as a clause, such as "it refers to a passage that is not there"."""
    # Its material can show a picture, a table, a text or a list.
    signs = [] if has_material(question) else list(dict.fromkeys(_absent_parts(question)))
    mangled = [at for at, option in enumerate(question.options) if _SPREADSHEET.fullmatch(option.strip())]
    if 0 < len(mangled) < len(question.options):
        signs.append(f"a spreadsheet seems to have changed option {LETTERS[mangled[0]]}")
    return signs


def _absent_parts(question: Question) -> Iterator[str]:
    text = question.question.strip().lower()
    for found in _PART.finditer(text):
        if _is_reference(text, found) and not _may_hold(text, part := found[0]):
            yield f"it refers to {'an' if part[0] in 'aei' else 'a'} {part} that is not there"
    if _PLACEHOLDER.search(text):
        yield "it refers to an image that is not there"
    if len(text) <= _SHORT and _BOOK.search(text):
        yield "it refers to a book or a course that is not there"
    if ("problem" in text or len(text) <= _SHORT) and _OTHER_QUESTION.search(text):
        yield "it refers to another question"
    if _picks_from_a_list(question) and not _ASKS_FOR_NUMBERS.search(re.sub(r"\d{3,}", "", text)):
        yield "its options refer to numbered statements that are not there"


def _is_reference(text: str, part: re.Match[str]) -> bool:
    before, after = text[max(part.start() - 40, 0) : part.start()], text[part.end() : part.end() + 30]
    if part[0] in ("passage", "excerpt") and _ABOUT_A_TEXT.search(before) and not after.startswith(" of"):
        return True
    return bool(_NUMBERED.search(before[-6:] + part[0] + after[:2])) or any(
        lead.search(before) and rest.match(after) for lead, rest in _REFERENCES
    )


def _may_hold(text: str, part: str) -> bool:
    if part in _TEXTS:
        return len(text) > _SHORT or bool(_QUOTES.search(text))
    has_rows = text.count("\n") > 1 or "|" in text or "\\begin" in text or "[asy]" in text
    return has_rows or (part in _DATA and (len(text) > _SHORT or len(re.findall(r"\d+", text)) > 5))


def _picks_from_a_list(question: Question) -> bool:
    """Whether most options are like "I and III" or "1,2,4"."""
    return sum(bool(_NUMERALS.fullmatch(each.strip())) for each in question.options) * 2 > len(question.options)
