"""How a bank's files are laid out. The reader finds this, and the exporter follows it to write them again."""

from typing import Literal

import pydantic

from hardbank.clients.formats.containers.records import Shape
from hardbank.shared.config.bank_mapping import KeyFormat

OptionStyle = Literal[
    "list",  # ["cup", "pan"]
    "columns",  # a0, a1
    "objects",  # [{"label": "A", "text": "cup"}]
    "parallel",  # {"label": ["A"], "text": ["cup"]}
    "by_label",  # {"A": "cup"}
    "scores",  # {"cup": 1, "pan": 0}
    "json_text",  # '["cup", "pan"]'
    "python_text",  # "['cup', 'pan']"
    "joined",  # "cup|pan"
    "inline",  # Lines of the question.
]

FILE_FIELD = "@file"  # In a bank of several files, the name of a record's own.
JSON_HEADING = " (json)"  # Ends the heading of a column of ours whose cells are JSON.


class Options(pydantic.BaseModel):
    style: OptionStyle = "list"
    columns: list[str] = []
    label: str = ""  # Such as "({}) ". Empty when options carry none.
    alphabet: str = "A"  # The first label: A, a, 1 or 0.
    text_member: str = "text"
    label_member: str = "label"
    flag_member: str = ""  # Marks the right option.
    separator: str = "\n"
    lead_in: str = "\n"  # Between the question and options that are inside it.
    padding: str = ""
    width: int = 0  # To which lists are padded.


class Key(pydantic.BaseModel):
    column: str
    format: KeyFormat
    template: str = "{label}"  # For letters, such as "({label})" or "{label}. {text}".


class Layout(pydantic.BaseModel):
    """One file, or one sheet."""

    shape: Shape
    columns: list[str]
    fields: dict[str, str] = {}  # Ours, and the column that holds each.
    options: Options = Options()
    keys: list[Key] = []  # The first is read. The others say the same in another way.
    known_as: str = ""
    is_ours: bool = False  # hardbank wrote it, so nothing about its form has to be guessed.
    id_prefix: str = ""  # The column that goes before ids which are not unique alone.
    unfolded: str = ""  # An object whose members count as columns, such as ARC's `question`.
    integers: list[str] = []
    by_video: list[str] = []  # Carried columns that describe the video, not the question.


LAYOUTS = pydantic.TypeAdapter(list[Layout])
