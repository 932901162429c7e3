"""Takes the labels off options, and turns a key as written into its letter."""

import re
import unicodedata
from collections.abc import Sequence

from hardbank.clients.formats._values import BadValueError, without_zero_fraction
from hardbank.shared.questions import LETTERS, comparable

# With no space after it, a label must not be the start of "A.D." or "a.m.".
_LABEL = re.compile(r"\s*(?:[(\[（]([A-Za-z])[)\]）][.:]?|([A-Za-z])[.):、．：）])(?:\s|(?![A-Za-z]\.))")
_INTEGER = re.compile(r"[+-]?[0-9]{1,9}")


def without_labels(options: Sequence[str]) -> list[str]:
    """Only labels that run A, B, C through all the options count, so that "E. coli" stays whole."""
    parts = [_split_label(option) for option in options]
    if all(index == position for position, (index, _) in enumerate(parts)):
        return [text for _, text in parts]
    return list(options)


def integer(key: str) -> int | None:
    digits = without_zero_fraction(unicodedata.normalize("NFKC", key.strip()[:40]))
    return int(digits) if _INTEGER.fullmatch(digits) else None


def key_from_index(key: str, options: Sequence[str]) -> str:
    """For a layout whose keys are known to count from 0."""
    index = integer(key)
    if index is None:
        return key_letter(key, options)
    return LETTERS[index] if 0 <= index < min(len(options), len(LETTERS)) else key


def key_letter(key: str, options: Sequence[str]) -> str:
    """The letter that a label or an option's text names. A key that names no one option stays as written."""
    bare = key.strip()
    if not bare or not 0 < len(options) <= len(LETTERS):
        return bare
    if len(bare) == 1 and bare in LETTERS[: len(options)]:
        return bare
    if (number := integer(bare)) is not None and 0 <= number <= len(options):
        raise BadValueError(
            f"the key {bare} could count from 0, count from 1 or be an option's text; write it as a letter, such as A"
        )
    by_text, by_label = options_with_text(bare, options), _by_label(bare, options)
    if by_text and by_label is not None and by_label not in by_text:
        raise BadValueError(
            f'the key "{bare}" is both the label of option {LETTERS[by_label]} and the text of option '
            f"{LETTERS[by_text[0]]}; write it as one capital letter"
        )
    if by_label is not None:
        return LETTERS[by_label]
    return LETTERS[by_text[0]] if len(by_text) == 1 else key


def options_with_text(text: str, options: Sequence[str]) -> list[int]:
    wanted = comparable(text)
    return [index for index, option in enumerate(options) if wanted and comparable(option) == wanted]


def _by_label(key: str, options: Sequence[str]) -> int | None:
    index, text = _split_label(f"{key}." if len(key) == 1 else key)
    if index is None or index >= len(options):
        return None
    return index if not text or index in options_with_text(text, options) else None


def _split_label(text: str) -> tuple[int | None, str]:
    label = _LABEL.match(text)
    if not label:
        return None, text
    return LETTERS.index((label[1] or label[2]).upper()), text[label.end() :]
