"""Finds the columns that hold a bank's images, and reads their cells."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from hardbank.clients.formats.banks.image_paths import ENDING, ImagePaths
from hardbank.clients.formats.banks.layout import JSON_HEADING, Layout
from hardbank.clients.formats.banks.names import named, plain
from hardbank.clients.formats.containers.embedded_images import decoded
from hardbank.clients.formats.containers.records import NoBankError, Source, listed
from hardbank.clients.formats.containers.values import without_zero_fraction
from hardbank.shared.image_files import starts_like_image

UNSHOWN = "unshown_images"  # The carried field with those of a question's images that only its explanation uses.
NOT_OF_THE_QUESTION = re.compile(r"solution|expla|rational|answer|lecture|reason|analysis|thumbnail|unshown|解析|答案")

_WORD = r"(?:image|img|picture|pic|figure|fig|photo|diagram|图片|图像)"
_OF_THE_QUESTION = re.compile(
    rf"(?:question|query|input|decoded|extra|context|q)?{_WORD}s?(?:list|bytes|data|base64|b64|(?:file)?paths?|urls?"
    r"|files?|(?:file)?names?|ids?)?(?P<number>[0-9]{0,2})(?:path|url|file)?"
)
_OF_AN_OPTION = re.compile(
    rf"(?:option|choice|opt)?(?P<before>[a-j]){_WORD}(?:path)?|(?:option|choice|opt){_WORD}(?P<after>[a-j])"
)
_OF_THE_OPTIONS = re.compile(rf"(?:option|choice|candidate)s?{_WORD}s?(?:paths?|list)?")
_NAMES_A_FILE = re.compile(r".*(?:id|name|paths?|files?)|data|media")
_BLANKS = frozenset({"", "nan", "none", "null", "n/a", "na", "#n/a", "<na>", "-", "[]"})
_QUOTED = re.compile(r""""([^"]*)"|'([^']*)\'""")
_LONGEST_PATH = 400
_SAMPLE = 50


def items(cell: Any) -> list[str]:
    """The images of a cell, each as a text: a reference, base64, a path or another row's id."""
    if isinstance(cell, list):
        return [item for part in cell for item in items(part)]
    if isinstance(cell, dict):
        return items(
            next((cell[name] for name in ("bytes", "data", "base64", "path", "url", "src") if cell.get(name)), "")
        )
    text = "" if cell is None or isinstance(cell, bool) else str(cell).strip()
    if text.lower() in _BLANKS:
        return []
    if text[0] + text[-1] == "[]":  # Python's, JSON's and numpy's lists.
        quoted = [(one or other).replace("\\/", "/").replace("\\\\", "\\") for one, other in _QUOTED.findall(text)]
        return items(_listed(text) or quoted or text[1:-1].split(","))
    parts = [part.strip() for part in re.split(r"[,;|\n]", text) if part.strip()] if ENDING.search(text) else []
    return parts if len(parts) > 1 and all(map(ENDING.search, parts)) else [text]


def _listed(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return None


def embedded(item: str, paths: ImagePaths) -> str | None:
    """The spool's text for an item that is an image itself, and not a name for one."""
    if paths.spool.image(item):
        return item
    data = decoded(item)
    if data is not None and (starts_like_image(data) or len(item) > _LONGEST_PATH or item.startswith("data:")):
        return paths.spool.take(data)
    is_damaged = len(item) > 2 * _LONGEST_PATH or re.fullmatch(r"\([0-9,]+ bytes\)", item)
    return paths.spool.take(b"") if is_damaged and "://" not in item[:10] else None


class ImageColumns:
    """Sorts a file's carried columns. `layout.images` records what an export needs to know of them."""

    def __init__(
        self, source: Source, layout: Layout, free: Sequence[str], declared: str | None, paths: ImagePaths
    ) -> None:
        self._rows = [record.fields for record in source.records if record.fields]
        self._source, self._layout, self._paths = source, layout, paths
        self._free = [name for name in free if not name.endswith(JSON_HEADING)]
        self.of_options = {} if layout.is_ours else self._of_options()
        self.is_ours = layout.is_ours and "images" in free
        if self.is_ours:
            chosen = ["images"]
        else:
            chosen = self._by_name_or_content() if declared is None else self._declared(declared)
        self.holding = [name for name in chosen if self.is_ours or self._holds_images(name)]
        self.naming = [name for name in chosen if name not in self.holding and any(self.cells(name))]
        self._by_id = self._rows_by_id() if self.holding else {}

    def cells(self, column: str) -> Iterable[list[str]]:
        return (items(row.get(column)) for row in self._rows)

    def held(self, row: Mapping[str, Any], column: str) -> list[str]:
        """To save space, VLMEvalKit's cell may give the index of another row that has the same images."""
        own = items(row.get(column))
        other = self._by_id.get(without_zero_fraction(own[0])) if len(own) == 1 else None
        return own if other is None else items(other.get(column)) or own

    def naming_files(self) -> list[str]:
        """Other columns that might name files, as SEED-Bench's data_id does. Only the files can show that they do."""
        own_id = [self._layout.fields["question_id"]] if "question_id" in self._layout.fields else []
        names = [name for name in self._free if not NOT_OF_THE_QUESTION.search(plain(name))]
        by_ending = [
            name
            for name in names
            if any(ENDING.search(str(row.get(name)).rstrip("']\"")) for row in self._rows[:_SAMPLE])
        ]
        if "video_id" in self._layout.fields and "video_id" not in self._layout.inferred:
            return []  # Such a file is more likely the video's cover.
        by_name = [
            name for name in names if _NAMES_A_FILE.fullmatch(plain(name)) and not plain(name).endswith("typeid")
        ]
        return list(dict.fromkeys([*by_ending, *by_name, *(own_id if self._paths.has_materials else [])]))

    def _declared(self, given: str) -> list[str]:
        names = [
            name.strip() for name in ([given] if given in self._layout.columns else given.split(",")) if name.strip()
        ]
        found = named(self._layout.columns, map(plain, names))
        if len(found) < len(names) and not self._layout.is_ours:
            cause = f'it has no field "{given}" to take images from; {listed(self._layout.columns)}'
            raise NoBankError(self._source.name, cause)
        return found

    def _by_name_or_content(self) -> list[str]:
        numbers = {
            name: int(found["number"] or 0) for name in self._free if (found := _OF_THE_QUESTION.fullmatch(plain(name)))
        }
        chosen = sorted(numbers, key=numbers.__getitem__)
        if not self._paths.spool.forms.get(self._source.name) or self._layout.is_ours:
            return chosen
        others = [name for name in self._free if name not in chosen and name not in self.of_options]
        others = [
            name for name in others if not NOT_OF_THE_QUESTION.search(plain(name)) and self._holds_references(name)
        ]
        if not any(map(self._holds_images, chosen)):
            return [*others, *chosen]
        for name in others:
            shown = ",".join([*filter(self._holds_images, chosen), name])
            self._source.warn(
                "image", f'the images in "{name}" are not shown; to show them, add --field images={shown}'
            )
        return chosen

    def _of_options(self) -> dict[str, int | None]:
        """Each column's option. None for a column that has a list, with an image for each option."""
        columns: dict[str, int | None] = {}
        for name in self._free:
            if found := _OF_AN_OPTION.fullmatch(plain(name)):
                columns[name] = ord(found["before"] or found["after"]) - ord("a")
            elif _OF_THE_OPTIONS.fullmatch(plain(name)):
                columns[name] = None
        return columns

    def _holds_references(self, column: str) -> bool:
        return any(self._paths.spool.image(item) for cell in self.cells(column) for item in cell)

    def _holds_images(self, column: str) -> bool:
        return any(embedded(item, self._paths) for cell in self.cells(column) for item in cell)

    def _rows_by_id(self) -> dict[str, Mapping[str, Any]]:
        column = next(iter(named(self._layout.columns, ["index"])), self._layout.fields.get("question_id"))
        return {without_zero_fraction(str(row[column])): row for row in self._rows if column in row}
