"""Puts a question's images back where its bank's layout had them."""

import copy
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import PurePosixPath
from typing import Any

from hardbank.clients.formats.banks.image_columns import UNSHOWN, items, with_gaps
from hardbank.clients.formats.banks.layout import Layout
from hardbank.shared.domain.images import PLACE, places, reference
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
            in_options.add(int(place[1]))
    while len(names) in in_options - set(places(question.passage, question.question)):
        names.pop()
    columns = form.columns or ["images"]
    if form.form == "path" and UNSHOWN not in carried and _still_name([carried.get(each) for each in columns], names):
        return written, carried
    names += items(carried.get(UNSHOWN))
    carried = {name: value for name, value in carried.items() if name != UNSHOWN}
    shares = [*([name] for name in names[: len(columns) - 1]), names[len(columns) - 1 :]]
    as_lists = form.lists or not form.columns
    cells = [share if as_lists or len(share) > 1 else next(iter(share), None) for share in shares]
    return written, carried | dict.fromkeys(columns) | dict(zip(columns, cells, strict=False))


def _still_name(cells: list[Any], names: list[str]) -> bool:
    """Whether the cells as they came give these images. After a gap in them, the places were numbered again."""
    listed = [item for cell in cells for item in with_gaps(cell) or [""]]
    has_gap = any(later and not earlier for earlier, later in pairwise(listed))
    return not (has_gap and names) and all(
        name in listed or (name.partition("/")[2] or name) in listed for name in names
    )


def with_clear_names(questions: Sequence[Question]) -> list[Question]:
    """Two files of a bank may mean different images by one path. Those lose it, and are named by their content."""
    uses = Counter(name for name, _ in {(image.name, image.sha256) for each in questions for image in each.images})
    copies = [copy.deepcopy(each) if each.images else each for each in questions]
    for image in (image for each in copies for image in each.images if image.sha256 and uses[image.name] > 1):
        image.name = ""
    return copies


def path_of(image: Image, layout: Layout) -> str:
    """The path that it had, if the layout has paths and that one stays inside the export's folder."""
    path = PurePosixPath(image.name)
    is_plain = str(path) == image.name and not (
        path.is_absolute() or ".." in path.parts or set(image.name) & set("\\:\0")
    )
    return image.name if layout.images.form == "path" and is_plain else reference(image)


def by_path(questions: Iterable[Question], layout: Layout) -> dict[str, Image]:
    return {path_of(image, layout): image for question in questions for image in question.images if image.sha256}
