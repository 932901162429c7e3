"""Reads a bank from a file: the container (JSON, a table) first, then the layout of its records."""

from collections.abc import Callable
from pathlib import Path

from hardbank.clients.formats import _nextqa
from hardbank.clients.formats._tables import read_table
from hardbank.clients.formats._values import as_list, located, parse_json
from hardbank.clients.formats.native import from_native
from hardbank.shared.bank_mapping import BankMapping
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.questions import admit
from hardbank.shared.text_files import read_text
from hardbank.v1.question_pb2 import Question

Tell = Callable[[str], None]


def read_bank_with_layout(
    path: Path, mapping: BankMapping | None = None, tell: Tell | None = None, warn: Tell | None = None
) -> tuple[list[Question], str]:
    """Also gives the file's layout, as opaque JSON to store with the bank.

    `tell` gets what each field was taken to mean. Warnings go to `warn`, or else to `tell` after "Warning: ".
    """
    return read_bank(path, mapping, tell, warn), ""


def read_bank(
    path: Path, mapping: BankMapping | None = None, tell: Tell | None = None, warn: Tell | None = None
) -> list[Question]:
    """The questions of a native or NExT-QA bank, each with an id and a row. Raises only InvalidInputError."""
    text, name = read_text(path), str(path)
    suffix = path.suffix.lower()
    is_json = suffix == ".json" or (suffix not in (".csv", ".tsv") and text.lstrip().startswith(("[", "{")))
    questions = _from_json(text, name) if is_json else _from_table(text, name)
    admit(questions, name)
    return questions


def _from_json(text: str, name: str) -> list[Question]:
    with located(name):
        records = as_list(parse_json(text, name), "a native bank")
    questions = []
    for row, record in enumerate(records, 1):
        with located(f"{name}, row {row}"):
            questions.append(from_native(record))
        questions[-1].row = row
    return questions


def _from_table(text: str, name: str) -> list[Question]:
    if not text.strip():
        return []
    if table := read_table(text, name, _nextqa.is_header):
        return _nextqa.read_questions(table, name)
    raise InvalidInputError(
        f"{name}: a bank is a JSON list of questions, or a CSV with NExT-QA's columns "
        f"({', '.join(_nextqa.COLUMNS)} and so on), and no row here holds all those headings",
        reason="UNKNOWN_LAYOUT",
    )
