"""Turns keys as they are written into letters. Their format is settled for a whole file, and never guessed."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from hardbank.clients.formats.banks.options import LABEL
from hardbank.clients.formats.containers.values import BadValueError, without_zero_fraction
from hardbank.shared import wording
from hardbank.shared.config.bank_mapping import KeyFormat
from hardbank.shared.domain.bank_checks import WITHHELD
from hardbank.shared.domain.questions import LETTERS, comparable

_INTEGER = re.compile(r"[+-]?[0-9]{1,9}")
_EXPONENT = re.compile(r"[0-9](?:\.[0-9]+)?[Ee]\+0[01]")  # A spreadsheet's scientific format.
_WRAPPED = re.compile(
    r"<answer>([^<]*)</answer>\Z|\A\$?\\boxed\{([^{}]*)\}\$?\Z|\A\[(['\"]?)(\w{1,2}+(?:\3,? ?\3\w{1,2}+)*)\3\]\Z",
    re.IGNORECASE,
)
_BETWEEN_KEYS = re.compile(r"['\"]?(?:(?:(?<!\s)\s+)?[,;|&+、，]\s*| and )['\"]?|' '")
_NUMERIC: tuple[KeyFormat, ...] = ("index0", "index1", "text")
_CLEARLY = 5  # A reading loses when it fails this many times as often as the best.


class Written(NamedTuple):
    """A key, with what it must name."""

    key: str
    options: Sequence[str]
    labels: Sequence[str] = ()
    wrapper: str = "{}"  # What stood around it.


def unwrapped(written: Written) -> Written:
    """Without a tag or box around the key, as in <answer>B</answer>, or the brackets of a list that became text."""
    found = _WRAPPED.search(written.key.strip()) if len(written.key) > 2 else None
    if not found or _by_text(written):
        return written
    at = found.lastindex or 0
    wrapper = found.string[found.start() : found.start(at)] + "{}" + found.string[found.end(at) :]
    return written._replace(key=found[at].strip(), wrapper=wrapper)


def integer(key: str) -> int | None:
    digits = without_zero_fraction(unicodedata.normalize("NFKC", key.strip()[:40]))
    if _EXPONENT.fullmatch(digits) and float(digits).is_integer():
        return int(float(digits))
    return int(digits) if _INTEGER.fullmatch(digits) else None


def settle(keys: Sequence[Written], expected: KeyFormat | None = None) -> KeyFormat | None:
    """The format that the keys show, or None where they fit several. `expected` is a known benchmark's."""
    kinds: Counter[str] = Counter()
    numbers = []
    for written in (part for each in keys for part in _numbers(each)):
        if written.key.strip().lower() in WITHHELD:
            continue
        if _own_label(written) is None and integer(written.key) is not None:
            numbers.append(written)
        elif _by_label(written) is not None:
            kinds["both" if expected == "text" and _by_text(written) else "letter"] += 1
        elif _by_text(written):
            kinds["text"] += 1
    readings = [row for written in numbers if (row := [index_of(written, way) for way in _NUMERIC]) != [None] * 3]
    if kinds["letter"] >= kinds["text"] + kinds["both"] + len(readings):
        return "letter"
    texts = kinds["text"] + kinds["both"]
    if texts > len(readings) or (texts and all(row[_NUMERIC.index("text")] is not None for row in readings)):
        return "text"
    return _numeric_format(readings, expected)


def has_a_number(written: Written) -> bool:
    return integer(_numbers(written)[0].key) is not None


def _numbers(written: Written) -> list[Written]:
    """A key that lists several indices counts as each of them. "1,000" is one number."""
    parts = _parts(written) if ", " in written.key and not _by_text(written) else []
    return parts if parts and all(integer(part.key) is not None for part in parts) else [written]


def _numeric_format(readings: list[list[int | None]], expected: KeyFormat | None) -> KeyFormat | None:
    misses = [sum(row[at] is None for row in readings) for at in range(len(_NUMERIC))]
    left = [at for at, count in enumerate(misses) if count == min(misses) or count < _CLEARLY * min(misses)]
    if expected in _NUMERIC:
        at = _NUMERIC.index(expected)
        if at in left or misses[at] < max(2, len(readings) / 10):  # A stray key does not overturn a known layout.
            return expected
    # One key among many is as likely a slip as a proof.
    left += [at for at, count in enumerate(misses) if count == 1 and len(readings) >= 50 and at not in left]
    return _NUMERIC[left[0]] if all(len({row[at] for at in left}) == 1 for row in readings) else None


def index_of(written: Written, key_format: KeyFormat) -> int | None:
    """The option that the key names when it is read in just this way."""
    if key_format == "text":
        return next(iter(_by_text(written)), None)
    if key_format == "letter":
        return _by_label(written)
    number = integer(written.key)
    index = -1 if number is None else number - (key_format == "index1")
    return index if 0 <= index < len(written.options) else None


def letter(written: Written, key_format: KeyFormat, *, declared: bool = False) -> str:
    """A key that names no option stays as written. Unless a format was declared, a stray key may have another."""
    key = written.key.strip()
    if not key or not 0 < len(written.options) <= len(LETTERS):
        return key
    index = index_of(written, key_format)
    if key_format == "letter" and not declared and index is not None and key not in LETTERS:
        _refuse_both(written, index)
    if index is None and key.lower() not in WITHHELD:
        index = _stray(written, key_format, declared)
    if index is not None:
        return LETTERS[index]
    several = {index_of(part, key_format) for part in _parts(written)}
    if len(several) > 1 and None not in several:
        return ", ".join(letter for at, letter in enumerate(LETTERS) if at in several)
    return f"{key}?" if key in LETTERS[: len(written.options)] and len(key) == 1 else key


def template(written: Written) -> str:
    """The template of a letter key, such as "({label})"."""
    return written.wrapper.replace("{}", _bare_template(written.key.strip()))


def _parts(written: Written) -> list[Written]:
    return [written._replace(key=part) for part in _BETWEEN_KEYS.split(written.key.strip())]


def _bare_template(key: str) -> str:
    if not (label := LABEL.match(key)):
        return "{lower}" if len(key) == 1 and key.islower() else "{label}"
    mark = label[1] or label[2]
    return label[0].replace(mark, "{lower}" if mark.islower() else "{label}") + ("{text}" if key[label.end() :] else "")


def _stray(written: Written, key_format: KeyFormat, declared: bool) -> int | None:
    if (number := integer(written.key)) is not None:
        if key_format != "letter" or declared:
            return None
        if 0 <= number <= len(written.options) and _own_label(written) is None:
            raise BadValueError(
                f"the key {written.key.strip()} could count from 0, count from 1 or be an option's text; write it as "
                f"a letter, or say which with {wording.option('--key-format', 'index0, index1 or text')}"
            )
    if declared:
        return _by_label(written) if key_format in ("index0", "index1") else None
    label = _by_label(written)
    return next(iter(_by_text(written)), None) if label is None else label


def _refuse_both(written: Written, index: int) -> None:
    if _own_label(written) is None and (texts := _by_text(written)) and index not in texts:
        raise BadValueError(
            f'the key "{written.key.strip()}" is both the label of option {LETTERS[index]} and the text of option '
            f"{LETTERS[texts[0]]}; write it as one capital letter, or say which with "
            + wording.option("--key-format", "letter or text")
        )


def _by_text(written: Written) -> list[int]:
    """The closest matches: exact, then without what cannot change the meaning, then in any case."""
    key, options = written.key.strip(), written.options
    if exact := [index for index, option in enumerate(options) if key and option.strip() == key]:
        return exact
    wanted = comparable(without_zero_fraction(key))
    texts = [comparable(without_zero_fraction(text)) for text in options]
    close = [index for index, text in enumerate(texts) if wanted and text == wanted]
    if close or len(wanted) < 2 or wanted.lower() in WITHHELD:  # One letter is a label, and "NA" is not sodium.
        return close
    loose = [index for index, text in enumerate(texts) if text.casefold() == wanted.casefold()]
    return loose if len(loose) == 1 else []


def _own_label(written: Written) -> int | None:
    if not written.labels:
        return None
    key = without_zero_fraction(written.key.strip().strip("().")).upper()
    found = [index for index, label in enumerate(written.labels) if label.strip("(). ").upper() == key]
    return found[0] if len(found) == 1 else None


def _by_label(written: Written) -> int | None:
    if (own := _own_label(written)) is not None:
        return own
    key = written.key.strip()
    if len(key) == 1:
        key = unicodedata.normalize("NFKC", key)
        index, text = (LETTERS.find(key.upper()) if len(key) == 1 and key.isascii() else -1), ""
    elif label := LABEL.match(key):
        index, text = LETTERS.index((label[1] or label[2]).upper()), key[label.end() :]
    else:
        return None
    if written.labels and not written.labels[0].isdigit():  # The file's own letters need not run from A.
        own = _own_label(written._replace(key=LETTERS[index])) if index >= 0 else None
        index = -1 if own is None else own
    if not 0 <= index < len(written.options):
        return None
    return index if not text or index in _by_text(written._replace(key=text)) else None
