"""Reads what a file says beside its answers: the key, its own score and the row."""

from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from typing import Any

from hardbank.clients.formats.banks import keys, names
from hardbank.clients.formats.containers.values import without_nan, without_zero_fraction
from hardbank.clients.formats.predictions.entries import IDS, Entry
from hardbank.clients.formats.predictions.matching import Match
from hardbank.clients.formats.predictions.recording import NO_CLAIM, Claim
from hardbank.shared.config.bank_mapping import KeyFormat

KEY_FORMATS: tuple[KeyFormat, ...] = ("letter", "text", "index0", "index1")
_KEYS = [*names.USUAL["answer"], "reference", "truth", "expected"]
_SCORES = ("correct", "iscorrect", "ifright", "isright", "hit", "score", "acc", "exactmatch", "rating")
_MARKS = {"1": True, "true": True, "0": False, "false": False, "": None, "-1": None, "nan": None}
_shared_claim = lru_cache(4096)(Claim)


def read_claims(
    entries: Sequence[Entry], found: Sequence[Match], *, besides: Collection[str] = (), scored: bool = True
) -> list[Claim]:
    """One for each entry, or none where the file says nothing more. `besides` are the fields of the answers."""
    fields = sorted(set().union(*(entry.fields for entry in entries)).difference(besides))
    marks = [name for name in names.named(fields, _SCORES) if _are_marks(each.fields.get(name) for each in entries)]
    score = next(iter(marks), "") if scored else ""
    keyed = [name for name in names.named(fields, _KEYS) if name not in marks]
    key = next((name for name in keyed if any(_text(entry.fields.get(name)) for entry in entries)), "")
    if not key and not score and not any(each.wording for each in found) and entries[0].row is None:
        return []
    claims = []
    for entry, match in zip(entries, found, strict=True):
        written = _text(entry.fields.get(key)) if key else ""
        if match.reordered:  # Its letter means another option in the bank, and its text the same.
            options = match.reordered.options
            ways = (keys.index_of(keys.Written(written, options), way) for way in KEY_FORMATS[:2])
            written = next((options[at] for at in ways if at is not None), "") if entry.is_shown else ""
        is_right = _MARKS[_text(entry.fields.get(score)).lower()] if score else None
        row = None if match.wording == "same" else _row(entry)
        claims.append(_shared_claim(written, is_right, match.wording, row))
    return claims if any(claim != NO_CLAIM for claim in claims) else []


def _row(entry: Entry) -> int | None:
    if entry.row is not None:
        return entry.row
    return keys.integer(next((_text(entry.fields[name]) for name in IDS if name in entry.fields), ""))


def _are_marks(values: Iterable[Any]) -> bool:
    """Whether a column says right or wrong, and is no confidence."""
    texts = {_text(value).lower() for value in values}
    return texts <= _MARKS.keys() and any(_MARKS[text] is not None for text in texts)


def _text(value: Any) -> str:
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if without_nan(value) is None or isinstance(value, list | dict):
        return ""
    return without_zero_fraction(str(value).strip())
