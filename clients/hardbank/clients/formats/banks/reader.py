"""Reads a bank from any file that docs/files.md describes."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

from hardbank.clients.formats.banks.keys import WITHHELD
from hardbank.clients.formats.banks.parser import Reading, survey_bank
from hardbank.clients.formats.containers.records import AMBIGUOUS_KEY, Problem
from hardbank.shared.config.bank_mapping import BankMapping
from hardbank.v1.question_pb2 import Question

__all__ = ["AMBIGUOUS_KEY", "WITHHELD", "Problem", "Reading", "read_bank", "read_bank_with_layout", "survey_bank"]

Tell = Callable[[str], None]


def read_bank(
    path: Path, mapping: BankMapping | None = None, tell: Tell | None = None, warn: Tell | None = None
) -> list[Question]:
    """The questions of a file, folder or zip, each with an id and a row. Raises only InvalidInputError."""
    return read_bank_with_layout(path, mapping, tell, warn)[0]


def read_bank_with_layout(
    path: Path, mapping: BankMapping | None = None, tell: Tell | None = None, warn: Tell | None = None
) -> tuple[list[Question], str]:
    """Also gives the file's layout, as opaque JSON to store with the bank.

    `tell` gets what each field was taken to mean. Warnings go to `warn`, or else to `tell` after "Warning: ".
    """
    reading = survey_bank(path, mapping)
    if tell:
        for line in reading.explanation():
            tell(line)
    reading.refuse_errors()
    for line in _warnings(reading):
        if warn:
            warn(line)
        elif tell:
            tell(f"Warning: {line}")
    return reading.questions, reading.layout_json


def _warnings(reading: Reading) -> Iterator[str]:
    """The first of each kind stands for the others."""
    kinds = defaultdict(list)
    for problem in reading.problems:
        kinds[problem.kind].append(problem)
    for first, *others in kinds.values():
        yield (
            f"{first} (and {len(others):,} more like it, which `hardbank bank check` lists)." if others else f"{first}."
        )
