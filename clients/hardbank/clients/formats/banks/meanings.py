"""Says in words what each column was taken to mean."""

from hardbank.clients.formats.banks.layout import FILE_FIELD, Layout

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


def meanings(layout: Layout) -> dict[str, str]:
    """Our fields, each with where it comes from."""
    fields = {meaning: _name(column) for meaning, column in layout.fields.items()}
    said = {"question": fields.pop("question"), "options": _options(layout), "answer": _answer(layout)}
    said["question_id"] = fields.pop("question_id", "derived from the content")
    if layout.id_prefix:
        said["question_id"] = f"{_name(layout.id_prefix)} and {said['question_id']}, joined by _"
    read = {*layout.fields.values(), *layout.options.columns, *(key.column for key in layout.keys), FILE_FIELD}
    if carried := [_name(column) for column in layout.columns if column not in read]:
        fields["carried through"] = ", ".join(carried[:12]) + (", …" if len(carried) > 12 else "")
    return said | fields


def _name(column: str) -> str:
    if column == FILE_FIELD:
        return "the file's name"
    return f"the keys at level {column[1:]} ({column})" if column[:1] == "@" and column[1:].isdigit() else f'"{column}"'


def _options(layout: Layout) -> str:
    options = layout.options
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
    if not layout.keys:
        return (
            "the marked option"
            if layout.options.style in ("scores", "objects", "parallel")
            else "not found, or not clear"
        )
    first, *others = (f"{_name(key.column)}, {_KEYS[key.format]}" for key in layout.keys)
    return first + "".join(f" (checked against {other})" for other in others)
