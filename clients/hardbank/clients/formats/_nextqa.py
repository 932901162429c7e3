"""The layout of NExT-QA's CSV files."""

import re
from collections.abc import Collection, Mapping
from itertools import count, takewhile

from hardbank.clients.formats._keys import (
    integer,
    key_from_index,
    key_letter,
    options_with_text,
    without_labels,
)
from hardbank.clients.formats._tables import Table
from hardbank.clients.formats._values import BadValueError, located, without_zero_fraction
from hardbank.clients.formats.native import LABEL_FIELDS, extra_json
from hardbank.v1.question_pb2 import Question

COLUMNS = ("video", "qid", "question", "answer", "a0", "a1")
_ROUNDED = re.compile(r"[0-9][.,][0-9]+E\+[0-9]+")
_GROUPED = re.compile(r"[0-9]{1,3}(?:[,.\s][0-9]{3}){2,}")


def is_header(names: Collection[str]) -> bool:
    return all(column in names for column in COLUMNS)


def question_id(video: str, qid: str) -> str:
    """Empty when a part is missing."""
    return f"{video_id(video)}_{without_zero_fraction(qid)}" if video and qid else ""


def video_id(cell: str) -> str:
    if _ROUNDED.fullmatch(cell):
        raise BadValueError(f"a spreadsheet has rounded the video id to {cell}; format that column as text")
    return re.sub(r"\D", "", cell) if _GROUPED.fullmatch(cell) else without_zero_fraction(cell)


def read_questions(table: Table, name: str) -> list[Question]:
    option_columns = list(takewhile(table.headings.__contains__, (f"a{index}" for index in count())))
    known = {*COLUMNS, "type", *LABEL_FIELDS, *option_columns}
    extra = {
        column: heading
        for column, heading in table.headings.items()
        if column not in known and any(cells[column] for _, cells in table.rows)
    }
    # Where most keys are options' texts, the key "2" may be one too.
    texts = sum(_has_text_key(cells, option_columns) for _, cells in table.rows)
    read_key = key_letter if texts > len(table.rows) / 2 else key_from_index
    questions = []
    for row, cells in table.rows:
        with located(f"{name}, row {row}"):
            question = _question(cells, option_columns)
            question.answer = read_key(cells["answer"], question.options)
            question.extra_json = extra_json({heading: cells[column] for column, heading in extra.items()})
            question.row = row
            questions.append(question)
    return questions


def _has_text_key(cells: Mapping[str, str], option_columns: list[str]) -> bool:
    key = cells["answer"]
    return integer(key) is None and bool(options_with_text(key, [cells[column] for column in option_columns]))


def _question(cells: Mapping[str, str], option_columns: list[str]) -> Question:
    options = [cells[column] for column in option_columns]
    while options and not options[-1]:  # An empty cell further in stays, or the key would shift.
        options.pop()
    question = Question(
        question_id=question_id(cells["video"], cells["qid"]),
        video_id=video_id(cells["video"]),
        task_type=cells.get("type", ""),
        question=cells["question"],
        options=without_labels(options),
    )
    for field in LABEL_FIELDS:
        setattr(question, field, cells.get(field, ""))
    return question
