"""The layout of a bank's files, and its description. The reader finds it, and the exporter follows it."""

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
_KEYS = {"letter": "a letter", "text": "the option's text", "index0": "an index from 0", "index1": "an index from 1"}
_STYLES = {
    "list": "a list",
    "objects": "a list of objects",
    "parallel": "parallel lists",
    "by_label": "a map from labels",
    "scores": "a map from text to 0 or 1",
    "json_text": "a list inside a string",
    "python_text": "a list inside a string",
    "joined": "parts of a string",
}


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
    right: str = ""  # The right answer's column, where `columns` hold only the wrong ones.


class Images(pydantic.BaseModel):
    columns: list[str] = []  # With the form "path" they are carried as well.
    form: str = "path"  # Or base64, data_uri, or Parquet's binary or struct.
    lists: bool = False  # A cell is a list even for one image.
    in_options: bool = False  # An option is its image, and not a place for one.


class Key(pydantic.BaseModel):
    column: str
    format: KeyFormat
    template: str = "{label}"  # For letters, such as "({label})" or "{label}. {text}".


class Layout(pydantic.BaseModel):
    """One file, or one sheet."""

    shape: Shape
    columns: list[str]
    fields: dict[str, str] = {}  # Ours, and the column that holds each.
    passages: list[str] = []  # They are carried as well, and so are the times.
    times: list[str] = []  # When the question is asked.
    # Fields that a derived id leaves out, since 0.1.0 did not read them. Their columns are carried as well.
    inferred: list[str] = []
    options: Options = Options()
    images: Images = Images()
    keys: list[Key] = []  # The first is read. The others say the same in another way.
    known_as: str = ""
    is_ours: bool = False  # hardbank wrote it, so nothing about its form has to be guessed.
    id_prefix: str = ""  # The column that goes before ids which are not unique alone.
    unfolded: str = ""  # An object whose members count as columns, such as ARC's `question`.
    integers: list[str] = []
    by_video: list[str] = []  # Carried columns that describe the video, not the question.


LAYOUTS = pydantic.TypeAdapter(list[Layout])


def meanings(layout: Layout) -> dict[str, str]:
    """Our fields, each with where it comes from, in words."""
    fields = {meaning: _name(column) for meaning, column in layout.fields.items()}
    said = {"question": fields.pop("question"), "options": _options(layout), "answer": _answer(layout)}
    said["question_id"] = fields.pop("question_id", "derived from the content")
    if layout.id_prefix:
        said["question_id"] = f"{_name(layout.id_prefix)} and {said['question_id']}, joined by _"
    for meaning, columns in (("passage", layout.passages), ("images", layout.images.columns), ("time", layout.times)):
        if columns:
            fields[meaning] = ", ".join(map(_name, columns))
    if layout.times:
        fields["time"] += ", after which nothing is shown. To show all of the video, add --field time="
    read = {*layout.fields.values(), *layout.options.columns, *(key.column for key in layout.keys), FILE_FIELD}
    read |= {*layout.images.columns, *layout.passages, *layout.times, layout.options.right}
    if carried := [_name(column) for column in layout.columns if column not in read]:
        fields["carried through"] = ", ".join(carried[:12]) + (", …" if len(carried) > 12 else "")
    return said | fields


def _name(column: str) -> str:
    if column == FILE_FIELD:
        return "the file's name"
    return f"the keys at level {column[1:]} ({column})" if column[:1] == "@" and column[1:].isdigit() else f'"{column}"'


def _options(layout: Layout) -> str:
    options = layout.options
    if options.right:
        return f"{', '.join(map(_name, options.columns))}, and the right answer in a place that its content decides"
    if not options.columns:
        where = "inside the question"
    elif len(options.columns) > 1:
        where = ", ".join(map(_name, options.columns))
    else:
        where = f"{_name(options.columns[0])}, {_STYLES.get(options.style, 'one column')}"
    return (
        f'{where}, without labels such as "{options.label.format(options.alphabet).strip()}"'
        if options.label
        else where
    )


def _answer(layout: Layout) -> str:
    if layout.options.right:
        return f"{_name(layout.options.right)}, {_KEYS['text']}"
    if not layout.keys:
        return (
            "the marked option"
            if layout.options.style in ("scores", "objects", "parallel")
            else "not found, or not clear"
        )
    first, *others = (f"{_name(key.column)}, {_KEYS[key.format]}" for key in layout.keys)
    return first + "".join(f" (checked against {other})" for other in others)
