"""Finds options that name other options, such as "Both A and B", so that their order cannot change."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache, lru_cache


def _label(marks: str) -> str:
    """One of `marks` as a word of its own, in brackets or not. Chinese, Japanese and Korean set it off by no space."""
    letter = r"[^\W\u3040-\ud7ff]"
    return rf"(?<!{letter})(?<!['’])[(\[]?{marks}[)\].]?(?!{letter}|['’])"


_CAPITAL, _ANY_CASE = _label("[A-Z]"), _label("[A-Ja-j]")
_AND = r"\s*(?:[,&、和与及或跟と와과]|(?:,\s*)?(?i:and|or|nor|but not|as well as|y|e|et|ou|und|oder|и|или))\s*"
_OPTIONS = r"(?:option|choice|answer|alternative|statement)s?"
_ENDS = r"(?:\W*$|\s+(?:are|is|only|both|but)\b)"
_SOME = r"(?:all|none|both|neither|any|either|each|one|two|three|some)"
_PLACE = r"(?:above|below|previous|preceding|foregoing|aforementioned)"
_ORDINAL = r"(?:first|second|third|fourth|last|previous)"
_MARK = _label("[A-HА-ДΑ-Δ]")
# Quotes and Markdown or LaTeX marks around a label, and the word before it, as in "Opt. A".
_DRESSED = re.compile(r"""(?i:\bopt(?:ion)?[.-] ?)(?=[A-J]\b)|(?<!\w)["'“‘*$`{]{1,9}([A-Ja-j])["'”’*$`}]+(?!\w)""")
_REFERENCES = (
    _CAPITAL + _AND + _CAPITAL,
    # Small letters, + and / are common in prose and formulas, so there the list must be the whole option.
    rf"^(?i:(?:both|either|neither|only)\s+(?:of\s+)?)?{_ANY_CASE}(?:(?:{_AND}| ?[+/] ?){_ANY_CASE})+{_ENDS}",
    rf"^(?i:both|either|neither)\s+{_label('[1-9]')}{_AND}{_label('[1-9]')}{_ENDS}",
    rf"\b(?i:option|choice|answer|alternative)s?\s+(?:{_label('[A-Zb-j1-9]')}|{_ANY_CASE}(?:{_AND}|{_ENDS}))",
    rf"^(?i:same as|only|not|all (?:except|but))\s+{_label('[A-J]')}\W*$",
    # Labels with a word or two between them, in any language and in Cyrillic or Greek letters too.
    rf"^(?:\w+ )?{_MARK}(?:(?:[-–~]| ?(?:[^\W\d]+ ){{0,2}}){_MARK})+\W*$",
    r"^(?=[A-E]{2})A?B?C?D?E?\W*$",
    rf"(?:{_ANY_CASE}|{_label('[1-9]')}) (?i:is|are) (?i:both |all )?(?i:correct|right|true)\W*$",
    rf"\b(?i:both|either|neither) {_ANY_CASE}{_AND}{_ANY_CASE}{_ENDS}",
    rf"(?i:\b{_ORDINAL}(?: (?:and|or) (?:the )?{_ORDINAL})? {_OPTIONS}\W*$|^the (?:former|latter)\W*$)",
    rf"(?i:^{_SOME} of the (?:following|(?:{_OPTIONS} )?\w+ earlier)\W*$)",
    r"(?i:^(?:the )?above (?:two|three|all)\W*$)",
    rf"(?i:\b{_SOME}\s+(?:(?:of|the|these|listed|mentioned|{_OPTIONS})\s+)*{_PLACE}"
    rf"(?:[- ](?:mentioned|listed|{_OPTIONS}))*{_ENDS})",
    rf"(?i:of\s+the\s+above|^{_SOME} of (?:these|those|them)(?: {_OPTIONS})?\W*$)",
    rf"(?i:\bthe (?:first|last|previous) (?:two|three)(?: {_OPTIONS})?\W*$)",
    r"(?i:(?:anteriores|precedenti|précédentes)\W*$|ci-dessus|oben genannten|перечисленн)",
    r"उपरोक्त|उपर्युक्त",
    r"^[A-J]{2,}[都均两三]|选项|以上|上述|前[两二三][项者个]|上記|위의 모",
)
_ONLY_A_LABEL = re.compile(r"(?i:(?:point|box|figure|image|picture|graph|diagram) |图)?\(?([AB]|(?<=\()[ab])[).]?")


def refer_to_each_other(options: Sequence[str]) -> bool:
    """It errs towards yes, which only costs a rotation. A wrong no would change what the options mean."""
    # Labels in a picture. Once rotated, a reply of "B" could mean the option or the label.
    labels = [found[1].upper() for option in options[:2] if (found := _ONLY_A_LABEL.fullmatch(option.strip()))]
    return labels == ["A", "B"] or any(map(_names_others, options))


@lru_cache(1024)  # It is asked at every turn of a gate.
def _names_others(option: str) -> bool:
    text = " ".join(unicodedata.normalize("NFKC", option).split())
    return bool(_reference().search(_DRESSED.sub(r"\1", text)))


@cache  # Compiling takes long enough to delay every command's start.
def _reference() -> re.Pattern[str]:
    return re.compile("|".join(_REFERENCES))
