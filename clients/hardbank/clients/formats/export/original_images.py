"""Puts a question's images back where its bank's layout had them."""

from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import Any

from hardbank.clients.formats.banks.image_columns import UNSHOWN, items
from hardbank.clients.formats.banks.layout import Layout
from hardbank.shared.domain.images import PLACE, reference
from hardbank.v1.question_pb2 import Image, Question


def put_back(question: Question, carried: dict[str, Any], layout: Layout) -> tuple[Question, dict[str, Any]]:
    """The question with its options as they were written, and its carried fields with those of the images."""
    if not question.images and UNSHOWN not in carried:
        return question, carried
    form, written = layout.images, Question()
    written.CopyFrom(question)
    names = [path_of(image, layout) for image in question.images]
    in_options = set()
    for at, option in enumerate(question.options if form.in_options else ()):
        if (place := PLACE.fullmatch(option.strip())) and int(place[1]) <= len(names):
            written.options[at] = names[int(place[1]) - 1]
            in_options.add(written.options[at])
    while names and names[-1] in in_options:
        names.pop()
    columns = form.columns or ["images"]
    still_named = {item for column in columns for item in items(carried.get(column))}
    if form.form == "path" and all(name in still_named or name.partition("/")[2] in still_named for name in names):
        return written, carried
    names += items(carried.get(UNSHOWN))
    carried = {name: value for name, value in carried.items() if name != UNSHOWN}
    shares = [*([name] for name in names[: len(columns) - 1]), names[len(columns) - 1 :]]
    as_lists = form.lists or not form.columns
    cells = [share if as_lists or len(share) > 1 else next(iter(share), None) for share in shares]
    return written, carried | dict.fromkeys(columns) | dict(zip(columns, cells, strict=False))


def path_of(image: Image, layout: Layout) -> str:
    """The path that it had, if the layout has paths and that one stays inside the export's folder."""
    path = PurePosixPath(image.name)
    is_plain = str(path) == image.name and not (
        path.is_absolute() or ".." in path.parts or set(image.name) & set("\\:\0")
    )
    return image.name if layout.images.form == "path" and is_plain else reference(image)


def by_path(questions: Iterable[Question], layout: Layout) -> dict[str, Image]:
    return {path_of(image, layout): image for question in questions for image in question.images if image.sha256}
