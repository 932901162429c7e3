"""Holds our reading of recorded answers against what their file quotes: the question, the key and its own score."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from hardbank.clients.formats.banks.keys import Written, index_of
from hardbank.clients.formats.predictions.claims import KEY_FORMATS
from hardbank.clients.formats.predictions.declared import UNCHECKED, as_declared, by_model
from hardbank.clients.formats.predictions.fit import ILL_FITTING, flag
from hardbank.clients.formats.predictions.recording import NO_ANSWER, Recording
from hardbank.clients.formats.predictions.tally import Tally, is_position, keys_of
from hardbank.shared import wording
from hardbank.shared.config.bank_mapping import KeyFormat
from hardbank.shared.domain.recordings import replay
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.names import counted, some
from hardbank.v1.question_pb2 import Question

_SAMPLE = 500  # Of the answers whose score is checked. A long reply takes about a millisecond to read.
_MOST_WARNINGS = 3
_CAUSES = {
    "rows0": "Its ids seem to be the bank's row numbers, from 0",
    "rows1": "Its ids seem to be the bank's row numbers, from 1",
    "index1": "Its numbers seem to count from 1",
    "text": "Its numbers seem to be the options' texts",
}


class Difference(NamedTuple):
    """The questions on which a file and our reading disagree, of so many that could be compared."""

    ids: list[str]
    compared: int

    @property
    def share(self) -> float:
        return len(self.ids) / max(1, self.compared)

    @property
    def is_wide(self) -> bool:
        """A few are usual: a bank's keys get corrected, and each harness reads replies in its own way."""
        return len(self.ids) > 1 and self.share > 1 / 3

    def is_cured_by(self, other: "Difference") -> bool:
        return len(self.ids) > 1 and other.compared >= self.compared / 2 and other.share < self.share / 5

    def __str__(self) -> str:
        return f"{len(self.ids):,} of {self.compared:,}, such as " + ", ".join(f'"{each}"' for each in self.ids[:3])


class _Keys(NamedTuple):
    """How a file's keys compare with the bank's, in the format that fits best."""

    difference: Difference
    format: KeyFormat
    theirs: dict[str, int]  # Where they differ.


def checked(
    recordings: Mapping[str, Recording], bank: Sequence[Question], formats: Sequence[str], warn: Callable[[str], None]
) -> dict[str, Recording]:
    """The recordings as `formats` declare them. Refuses one that its own file contradicts, with the likely cause."""
    declared = by_model(formats, recordings)
    if not recordings:
        return {}
    checker = _Checker(bank)
    found = {
        name: checker.check(name, each, declared[name], by_name=len(recordings) > 1)
        for name, each in recordings.items()
    }
    notes = list(checker.notes.items())
    for note, models in notes[:_MOST_WARNINGS]:
        warn(f"{some(models, 3)}: {note}.")
    if more := {model for _, models in notes[_MOST_WARNINGS:] for model in models}:
        warn(f"The files of {counted(len(more), 'model')} differ from the bank in more such ways.")
    return found


class _Checker:
    def __init__(self, bank: Sequence[Question]) -> None:
        self._bank = bank
        self._keys = keys_of(bank)
        self._known: tuple[Recording, _Keys] | None = None  # The columns of a table share their ids and keys.
        self.notes: dict[str, list[str]] = {}  # With the models that each is about.

    def check(self, name: str, given: Recording, formats: set[str], *, by_name: bool) -> Recording:
        recording = as_declared(name, given, formats, self._bank)
        if fault := self._fault(recording, formats):
            cause, cure = fault
            if UNCHECKED not in formats:
                # A table's ids are those of all its columns.
                model = name if by_name and cure in ("index1", "text") else ""
                advice = f"{_CAUSES[cure]}. If so, add {flag(cure, model)}" if cure else _no_cure(cause)
                raise InvalidInputError(f"{name}: {cause}. {advice}", reason=ILL_FITTING)
            self._note(name, cause)
            return recording
        if (keys := self._compare_keys(recording).difference).ids:
            self._note(name, f"its keys differ from the bank's in {keys}. The bank's count")
        for difference, how in zip(self._compare_scores(recording), ("right", "wrong"), strict=True):
            if difference.ids:
                self._note(name, f"of some answers that it scores {how}, our reading differs in {difference}")
        if UNCHECKED in formats:
            return recording
        if (other := self._compare_wording(recording, "other")).ids:
            self._note(
                name, f"it quotes another question or video than the bank's in {other}. Those count as no answer"
            )
        if disputed := self._disputed(recording):
            self._note(
                name, f"where it scores a reply right and we read a miss, there is no answer: {some(disputed, 3)}"
            )
        return _unanswered(recording, {*other.ids, *disputed})

    def _note(self, name: str, note: str) -> None:
        self.notes.setdefault(note, []).append(name)

    def _fault(self, recording: Recording, formats: set[str]) -> tuple[str, str] | None:
        """What contradicts our reading, and the format that would mend it."""
        rows = [] if formats & {"rows0", "rows1"} else ["rows0", "rows1"]
        numbers = [] if recording.is_exact or formats & {"text"} else ["index1", "text"]
        other, changed = (self._compare_wording(recording, *kinds) for kinds in (["other"], ["other", "edited"]))
        is_quoted = any(claim.wording in ("same", "edited") for claim in recording.claims)
        if other.is_wide or (changed.is_wide and changed.share > 1 / 2):
            cure = "" if is_quoted else self._rows_that_fit(recording, rows)
            return f"it quotes another question or video than the bank has under that id in {changed}", cure
        keys = self._compare_keys(recording)
        if len(keys.difference.ids) > 1:
            cures = (
                way for way in rows if keys.difference.is_cured_by(self._compare_keys(self._as(recording, way))[0])
            )
            if (cure := next(cures, "")) or keys.difference.is_wide:
                return f"its keys differ from the bank's in {keys.difference}", cure
        lost = self._compare_scores(recording)[0]
        if len(lost.ids) > 1:
            ways = (*numbers, *rows)
            cures = (way for way in ways if lost.is_cured_by(self._compare_scores(self._as(recording, way))[0]))
            if (cure := next(cures, "")) or lost.is_wide:
                return f"of the answers that it scores right, we would count as wrong {lost}", cure
        if numbers and keys.format == "index1" and _are_numbers_from_one(recording):
            return "its keys count from 1, and none of its answers is 0", "index1"
        if not keys.difference.compared and not is_quoted and (cure := self._rows_that_fit(recording, rows)):
            return "by its ids it does no better than a guess, and by the bank's rows far better", cure
        return None

    def _as(self, recording: Recording, way: str) -> Recording:
        try:
            return as_declared("", recording, {way}, self._bank)
        except InvalidInputError:
            return Recording([], [])

    def _rows_that_fit(self, recording: Recording, ways: Sequence[str]) -> str:
        if not ways or not all(map(str.isdecimal, recording.ids)) or (lead := self._lead(recording)) >= 3:
            return ""
        if not lead and self._keys.keys().isdisjoint(recording.ids):  # That is refused as it stands.
            return ""
        return next((way for way in ways if 4 < self._lead(self._as(recording, way)) < math.inf), "")

    def _lead(self, recording: Recording) -> float:
        return Tally.lead_over_chance(Tally(recording, self._keys).picks)

    def _compare_wording(self, recording: Recording, *kinds: str) -> Difference:
        said = [(name, claim.wording) for name, claim in zip(recording.ids, recording.claims, strict=False)]
        return Difference([name for name, how in said if how in kinds], sum(bool(how) for _, how in said))

    def _disputed(self, recording: Recording) -> list[str]:
        """The replies that would be a miss only by our reading of them."""
        said = zip(recording.ids, recording.answers, recording.claims, strict=False)
        right = [(name, answer) for name, answer, claim in said if claim.is_right and answer.kind == "text"]
        theirs = self._compare_keys(recording).theirs if right else {}
        return [
            name
            for name, answer in right
            if (key := self._keys.get(name))
            and key.right >= 0
            and not is_position(answer)
            and replay(answer.message(), key.question.options).choice not in (None, key.right, theirs.get(name))
        ]

    def _compare_keys(self, recording: Recording) -> _Keys:
        if self._known and self._known[0].claims is recording.claims and self._known[0].ids is recording.ids:
            return self._known[1]
        quoted = {
            name: (Written(claim.key, self._keys[name].question.options), answer)
            for name, claim, answer in zip(recording.ids, recording.claims, recording.answers, strict=False)
            if claim.key and name in self._keys and self._keys[name].right >= 0
        }
        best, most = _Keys(Difference([], 0), "letter", {}), (0, 0)
        for way in KEY_FORMATS:
            read = {name: at for name, (written, _) in quoted.items() if (at := index_of(written, way)) is not None}
            theirs = {name: at for name, at in read.items() if at != self._keys[name].right}
            if len(read) > len(quoted) / 2 and (fit := (len(read) - len(theirs), len(read))) > most:
                best, most = _Keys(Difference(list(theirs), len(read)), way, theirs), fit
            if most[0] == len(quoted):
                break
        # A column that goes with the replies and not with the keys holds the answers that were taken from them.
        sample = list(best.theirs.items())[:_SAMPLE]
        picked = sum(replay(quoted[name][1].message(), quoted[name][0].options).choice == at for name, at in sample)
        if len(sample) > 1 and picked >= 0.9 * len(sample) and _are_replies(recording):
            return _Keys(Difference([], 0), "letter", {})
        self._known = recording, best
        return best

    def _compare_scores(self, recording: Recording) -> tuple[Difference, Difference]:
        """Where we read another option in an answer that the file scores right, and the key in one scored wrong."""
        scored = [
            (name, answer, claim.is_right)
            for name, answer, claim in zip(recording.ids, recording.answers, recording.claims, strict=False)
            if claim.is_right is not None and answer.kind and name in self._keys and self._keys[name].right >= 0
        ]
        theirs = self._compare_keys(recording).theirs if scored else {}
        differing: dict[bool, list[str]] = {True: [], False: []}
        compared: Counter[bool] = Counter()
        for name, answer, is_right in scored[:: math.ceil(len(scored) / _SAMPLE) or 1]:
            key = self._keys[name]
            pick = replay(answer.message(), key.question.options).choice
            if pick is not None or answer.kind != "text":
                compared[is_right] += 1
                if (pick == theirs.get(name, key.right)) != is_right:
                    differing[is_right].append(name)
        return Difference(differing[True], compared[True]), Difference(differing[False], compared[False])


def _unanswered(recording: Recording, ids: set[str]) -> Recording:
    if not ids:
        return recording
    answers = [NO_ANSWER if name in ids else each for name, each in zip(recording.ids, recording.answers, strict=True)]
    return Recording(recording.ids, answers, recording.claims, is_exact=recording.is_exact)


def _are_replies(recording: Recording) -> bool:
    return sum(len(str(answer.said)) > 3 for answer in recording.answers) > len(recording) / 2


def _are_numbers_from_one(recording: Recording) -> bool:
    numbers = [int(answer.said) for answer in recording.answers if answer.kind in ("index", "numeral")]
    return len(numbers) > len(recording) / 2 and 0 not in numbers


def _no_cure(cause: str) -> str:
    misread = f", or the bank's keys were misread (see {wording.option('--key-format')})" if "keys" in cause else ""
    return (
        f"It is likely for another bank with the same ids, or for the options in another order{misread}. If it is "
        f"right as it stands, add {flag(UNCHECKED)}"
    )
