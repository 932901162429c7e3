"""Reads a bank only as far as a trial's limit."""

from collections.abc import Collection
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from hardbank.clients.formats.banks.reader import Reading, validate_bank
from hardbank.clients.formats.containers.records import AMBIGUOUS_KEY
from hardbank.clients.formats.containers.windows import Window
from hardbank.shared.config.bank_mapping import BankMapping
from hardbank.shared.domain.bank_checks import Problem
from hardbank.shared.domain.questions import of_task_types
from hardbank.shared.errors import InvalidInputError
from hardbank.v1.question_pb2 import Question

# Far more than a small trial needs, since the form of the keys and of any padding is settled from many rows.
_FIRST_WINDOW = 256 * 1024
_GROWTH = 8


class Limit(NamedTuple):
    questions: int
    task_types: Collection[str] = ()  # Only these count. Empty means all.

    def reached_at(self, bank: list[Question]) -> int | None:
        """The position of the last question that a trial takes. None when the bank has too few."""
        counted = (at for at, each in enumerate(bank) if of_task_types(each, self.task_types))
        return next(islice(counted, self.questions - 1, None), None)


def read_first(
    path: Path, mapping: BankMapping, encoding: str | None, limit: Limit, materials: Path | None = None
) -> Reading:
    """Reads more and more of each file's start, until that settles the first questions."""
    window = Window(_FIRST_WINDOW // _GROWTH, can_grow=path.is_file() or path.is_dir())  # A pipe can be read once.
    while window.can_grow:
        window = Window(window.size * _GROWTH)
        try:
            reading = validate_bank(path, mapping, encoding, window, materials)
        except InvalidInputError:
            if not window.cut:
                raise
        else:
            if not window.cut or _settles(reading, limit, window.cut):
                return up_to(reading, limit)
    return up_to(validate_bank(path, mapping, encoding, materials=materials), limit)


def up_to(reading: Reading, limit: Limit) -> Reading:
    """Without the questions after the limit, and without the problems of their rows."""
    if (last := limit.reached_at(reading.questions)) is None:
        return reading
    order = {name: at for at, name in enumerate(reading.meanings)}
    end = (order[reading.files[last]], reading.questions[last].row)

    def matters(problem: Problem) -> bool:
        is_of_a_row = problem.row and problem.kind != AMBIGUOUS_KEY
        return not is_of_a_row or (order.get(problem.file, -1), problem.row) <= end

    problems = list(filter(matters, reading.problems))
    return replace(reading, questions=reading.questions[: last + 1], files=reading.files[: last + 1], problems=problems)


def _settles(reading: Reading, limit: Limit, cut: set[str]) -> bool:
    """Whether the unread rows all come after the limit, and no error might be due to the cut."""
    if (last := limit.reached_at(reading.questions)) is None or not cut <= reading.meanings.keys():
        return False
    file, names = reading.files[last], list(reading.meanings)
    if cut.intersection(names[: names.index(file)]):
        return False
    ends_the_window = file in cut and file not in reading.files[last + 1 : last + 2]
    if ends_the_window and reading.layouts[names.index(file)].shape.is_table:  # A cell may go on in the next line.
        return False
    first = up_to(reading, limit)
    return not any(each.unreadable for each in first.questions) and all(
        each.severity != "error" for each in first.problems
    )
