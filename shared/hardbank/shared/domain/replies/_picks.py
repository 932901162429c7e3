"""Reads what stands at one place in a reply: a label, an option's text, or both.

Every pattern here is anchored and bounded, so that trying one at each place stays linear.
"""

import re
import string
from collections.abc import Sequence
from typing import NamedTuple

_LABELS = {letter: index % 26 for index, letter in enumerate(string.ascii_letters)}
_PLAIN = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans(
    # "İ" is the one character whose lower case is longer, which would shift every later position.
    "【】「」『』“”‘’—–−İ\r",
    '[]""""""\'\'---I\n',
)
_LATEX_FONT = re.compile(r"\\(?:(?:text|math)(?:bf|rm|it|sf|tt)?|[fm]box) ?\{([^{}]{0,200})\}")
_MARKUP = re.compile(
    r"(?<!\d)\*|\*(?!\d)|[`$\u200b\ufeff]|\\[()\[\]]|(?<![^\W_])_{1,2}|_{1,2}(?![^\W_])|</?(?:b|i|u|p|em|strong)>"
)
_SPACES = re.compile(r"[^\S\n]+")
_BREAKS = re.compile(r" ?\n[ \n]*")

HAN = r"\u4e00-\u9fff"
_NOUN = r"(?:(?i:(?:the )?(?:answer )?(?:option|choice|letter))|选项|選項)"
_OPEN = r"""(?:[ "'(\[{<]|\\boxed)"""
_CLOSE = r"""(?: ?[)\]}>]|["']){0,4}"""
_LETTER = rf"{_OPEN}{{0,6}}(?:{_NOUN}:?{_OPEN}{{0,3}})?(?P<letter>[A-Za-z])(?![^\W{HAN}]|['.-][A-Za-z]\b|-\w)"
_LABEL = re.compile(rf"{_LETTER}(?P<close>{_CLOSE})(?:选项|選項|项)?")
_LETTER_RUN = re.compile(rf"{_OPEN}{{0,6}}[A-Z]{{2,6}}{_CLOSE}(?:[.。]|$)", re.MULTILINE)
_FORMULA = re.compile(r" ?[=+^<≈×→](?!/)|[(\\]\w\)? ?=|/[a-z]{2}")
_WORD = re.compile(r" ([A-Za-z0-9]+)")
_CONNECTIVES = frozenset(
    {"because", "since", "as", "and", "or", "but", "is", "was", "seems", "based", "given", "which", "with", "for"}
)
_JOINER = re.compile(
    r"(?P<comma> ?[,;])? ?\(?(?:(?P<either>(?:and/)?or\b|/|或者?是?|还是|也可能是)|(?P<both>and\b|&|和|与|及|、))?"
    r"(?: (?:maybe|possibly|perhaps|also))?",
    re.IGNORECASE,
)
_NEW_CLAUSE = re.compile(
    rf" (?!because|since|as\b|both|are (?:both |all )?(?:correct|right))[a-z]|(?![都均]?(?:正确|对|可以))[{HAN}]"
)
_SINGULAR_VERB = re.compile(r" (?:is|was|does|has|never)(?! (?:also |correct|right))")
_TEXT_OPENER = re.compile(r"""[ "'(\[{]{0,3}(?:that )?""")
_SEPARATOR = re.compile(r" ?[.:,、。-]? ?")
_TEXT_END = re.compile(
    r"""["')\]]{0,2}(?:$|[。!}]|\.(?!\w)|</| - [a-z]{4}|,? (?:because|since)\b|,因为| ?\([A-Z]\)\.?$)""", re.MULTILINE
)
_DENIAL = re.compile(
    r"[ .:,-]{0,3}(?:(?:is|are|was|seems|would be) (?:\w{1,12}ly |also )?(?:not\b|wrong|incorrect|false|out\b|ruled)"
    r"|isn't|can't be|cannot be|(?:wrong|incorrect|no)(?:[.,!]|$)|是?(?:不对|不正确|错误|错的))",
    re.IGNORECASE | re.MULTILINE,
)
_LONGEST_LIST = 4  # A longer list of labels is several answers, whatever follows it.


class Pick(NamedTuple):
    """Something given as an answer. `option` is None when it is several options, or none of ours."""

    option: int | None
    end: int


def label_index(text: str) -> int | None:
    return _LABELS.get(text)


def plain(text: str) -> str:
    """Without Markdown, LaTeX fonts, full-width forms and runs of white space."""
    text = _MARKUP.sub("", _LATEX_FONT.sub(r"\1", text.translate(_PLAIN)))
    return _BREAKS.sub("\n", _SPACES.sub(" ", text)).strip()


class Reply:
    """A reply and its options, both made plain."""

    def __init__(self, text: str, options: Sequence[str]) -> None:
        self.text = plain(text)
        self._lower = self.text.lower()
        self._options = [plain(option).rstrip(".。") for option in options]
        self._lower_options = [option.lower() for option in self._options]

    def pick_at(self, start: int) -> Pick | None:
        """None when what stands there is no answer at all, such as ordinary words."""
        label = self._label_at(start)
        named, end = self._texts_at(start)
        # Text goes first, for "E. coli" and "A and B", unless it is no more than the label.
        if named and not (label and end <= label.end() and _LABELS[label["letter"]] < len(self._options)):
            return self._text_pick(named, end)
        if label:
            return self._label_pick(label)
        run = _LETTER_RUN.match(self.text, start)
        return Pick(None, run.end()) if run else None

    def denies(self, pick: Pick) -> bool:
        """Whether the next words call the pick wrong."""
        return bool(_DENIAL.match(self.text, pick.end))

    def _text_pick(self, named: list[int], end: int) -> Pick:
        if self.text.startswith((" (", "("), end) and (label := self._label_at(end)):
            index = _LABELS[label["letter"]]
            return Pick(index if index in named else None, label.end())
        return Pick(named[0] if len(named) == 1 else None, end)

    def _label_pick(self, label: re.Match[str]) -> Pick:
        index = _LABELS[label["letter"]]
        if index >= len(self._options):
            return Pick(None, label.end())
        after = self._skip(_SEPARATOR, label.end())
        named, end = self._texts_at(after)
        if named:
            return Pick(index if index in named else None, end)
        own = self._lower_options[index]
        end = after + len(own)
        if not own or not self._lower.startswith(own, after) or self.text[end : end + 1].isalnum():
            end = label.end()
        return Pick(None if self._has_company(end) else index, end)

    def _label_at(self, start: int) -> re.Match[str] | None:
        """A letter that is a label, and not an article, a pronoun or part of a formula."""
        label = _LABEL.match(self.text, start)
        if not label or label.end() > label.end("letter"):
            return label
        if _FORMULA.match(self.text, label.end()):
            return None
        word = _WORD.match(self.text, label.end())
        if not word or word[1].lower() in _CONNECTIVES or word[1] in _LABELS:
            return None if word and label["letter"] + word[0] == "I was" else label
        if label["letter"].isupper() and self._is_announced(label):
            return label
        return label if label["letter"] not in "AI" + string.ascii_lowercase and not self._opens_text(label) else None

    def _is_announced(self, label: re.Match[str]) -> bool:
        """Whether "option" comes before the letter, or an option's text after it."""
        return len(label[0].strip(" \"'([{<")) > 1 or bool(self._texts_at(label.end())[0])

    def _opens_text(self, label: re.Match[str]) -> bool:
        """Whether the letter and the next word begin an option, as "B cells" might."""
        words = self._lower[label.start("letter") : self._skip(_WORD, label.end())]
        return any(option.startswith(words) for option in self._lower_options)

    def _has_company(self, start: int) -> bool:
        """Whether further labels are offered along with the one that ends here."""
        first = _JOINER.match(self.text, start)
        end = start
        for _ in range(_LONGEST_LIST):
            label = self._label_at(self._skip(_JOINER, end))
            if not label or not (label["letter"].isupper() or self.text[start - 1].islower() or label["close"]):
                break
            end = label.end()
        if not first or end == start:
            return False
        if first["either"]:
            return True
        if first["both"] and not first["comma"]:
            return not _SINGULAR_VERB.match(self.text, end)
        return not _NEW_CLAUSE.match(self.text, end)

    def _texts_at(self, start: int) -> tuple[list[int], int]:
        """The options whose whole text stands here and ends the sentence, and where it ends."""
        for at in dict.fromkeys((start + self.text.startswith(" ", start), self._skip(_TEXT_OPENER, start))):
            found = [
                index
                for index, option in enumerate(self._lower_options)
                if option and self._lower.startswith(option, at) and _TEXT_END.match(self.text, at + len(option))
            ]
            if found:
                size = max(len(self._options[index]) for index in found)
                found = [index for index in found if len(self._options[index]) == size]
                # Case only decides between options that differ in nothing else, such as "CO" and "Co".
                return [i for i in found if self.text.startswith(self._options[i], at)] or found, at + size
        return [], start

    def _skip(self, pattern: re.Pattern[str], start: int) -> int:
        match = pattern.match(self.text, start)
        return match.end() if match else start
