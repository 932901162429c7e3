"""Finds the columns that hold a bank's images, and reads their cells."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from hardbank.clients.formats.banks.image_paths import ENDING, ImagePaths
from hardbank.clients.formats.banks.layout import JSON_HEADING, Layout
from hardbank.clients.formats.banks.names import named, plain
from hardbank.clients.formats.containers.embedded_images import decoded
from hardbank.clients.formats.containers.records import NoBankError, Source, listed
from hardbank.clients.formats.containers.values import without_zero_fraction
from hardbank.shared.domain.questions import LETTERS
from hardbank.shared.image_files import starts_like_image

UNSHOWN = "unshown_images"  # The carried field with those of a question's images that only its explanation uses.
NOT_OF_THE_QUESTION = re.compile(r"solution|expla|rational|answer|lecture|reason|analysis|thumbnail|unshown|解析|答案")

_WORD = r"(?:image|img|picture|pic|figure|fig|photo|diagram|图片|图像)"
_OF_THE_QUESTION = re.compile(
    rf"(?:(?P<role>extra|context)|question|query|input|decoded|q)?{_WORD}s?(?:list|bytes|data|base64|b64|urls?|files?"
    r"|(?:file)?paths?|(?:file)?names?|ids?)?(?P<number>[0-9]{0,2})(?:path|url|file)?"
)
_OF_AN_OPTION = re.compile(
    rf"(?:option|choice|opt)?(?P<letter>[a-j]){_WORD}(?:path)?|(?:option|choice|opt)(?P<digit>[0-9]){_WORD}(?:path)?"
    rf"|(?:option|choice|opt){_WORD}(?P<after>[a-j0-9])"
)
_OF_THE_OPTIONS = re.compile(rf"(?:option|choice|candidate)s?{_WORD}s?(?:paths?|list)?")
_NAMES_A_FILE = re.compile(r".*(?:id|name|paths?|files?)|data|media")
_BLANKS = frozenset({"", "nan", "none", "null", "n/a", "na", "#n/a", "<na>", "-", "[]"})
_QUOTED = re.compile(r""""([^"]*)"|'([^']*)'|\b(?:None|nan)\b""")
_MEMBERS = ("bytes", "data", "base64", "path", "url", "src", "image", "image_url", "file_name", "filename")
_LONGEST_PATH = 400


def items(cell: Any) -> list[str]:
    """The images of a cell, each as a text: a reference, base64, a path or another row's id."""
    return [item for item in with_gaps(cell) if item]


def with_gaps(cell: Any) -> list[str]:
    """The same, with an empty text for each gap in a list, so that the images after it keep their places."""
    if isinstance(cell, list):
        return [item for part in cell for item in with_gaps(part) or [""]]
    if isinstance(cell, dict):
        if cell and all(len(name) == 1 and name.upper() in LETTERS for name in cell):
            by_letter = {name.upper(): part for name, part in cell.items()}
            return with_gaps([by_letter.get(letter) for letter in LETTERS[: LETTERS.index(max(by_letter)) + 1]])
        known = [cell[name] for name in _MEMBERS if name in cell]
        return with_gaps(next(filter(None, known), "")) if known or not cell else [json.dumps(cell)[:_LONGEST_PATH]]
    text = "" if cell is None or isinstance(cell, bool) else str(cell).strip()
    if text.lower() in _BLANKS:
        return []
    if text[0] + text[-1] == "[]":  # Python's, JSON's and numpy's lists.
        quoted = [(one or other).replace("\\/", "/").replace("\\\\", "\\") for one, other in _QUOTED.findall(text)]
        return with_gaps(_listed(text) or (quoted if any(quoted) else text[1:-1].split(",")))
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


def _unnumbered(column: str) -> str:
    return re.sub(r"[0-9]", "", plain(column))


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
        self._is_declared = declared is not None
        if self.is_ours:
            self.chosen = ["images"]
        else:
            self.chosen = self._by_name() if declared is None else self._declared(declared)
        self.holding = [name for name in self.chosen if self.is_ours or self.holds_images(name)]
        self._by_id = self._rows_by_id() if self.holding else {}

    def cells(self, column: str) -> Iterable[list[str]]:
        return (items(row.get(column)) for row in self._rows)

    def held(self, row: Mapping[str, Any], column: str) -> list[str]:
        """To save space, VLMEvalKit's cell may give the index of another row that has the same images."""
        own = with_gaps(row.get(column))
        other = self._by_id.get(without_zero_fraction(own[0])) if len(own) == 1 else None
        return own if other is None else with_gaps(other.get(column)) or own

    def groups(self) -> list[list[str]]:
        """The chosen columns in order. Those that give the same image, as image and image_path do, are together."""
        groups = defaultdict(list)
        for name in self.chosen:
            found = None if self._is_declared else _OF_THE_QUESTION.fullmatch(plain(name))
            groups[(found["role"], found["number"]) if found else name].append(name)
        return list(groups.values())

    def is_one_of_a_set(self, column: str, found: Collection[str]) -> bool:
        """Whether its cells are images even if none is there, since those of a column like it were found."""
        if self._is_declared or any(_unnumbered(column) == _unnumbered(name) for name in found):
            return bool(found)
        return any(name not in self.holding for name in found) and self.names_image_files(column)

    def others(self) -> list[str]:
        """The columns whose names do not say that they are the question's images, or that they are not."""
        if self._is_declared or self._layout.is_ours:
            return []
        taken = {*self.chosen, *self.of_options}
        return [name for name in self._free if name not in taken and not NOT_OF_THE_QUESTION.search(plain(name))]

    def holds_images(self, column: str) -> bool:
        return any(embedded(item, self._paths) for cell in self.cells(column) for item in cell)

    def holds_references(self, column: str) -> bool:
        """Stricter, for a column that is not named for images. Any long text would pass for a damaged one."""
        return self._source.name in self._paths.spool.forms and any(
            self._paths.spool.image(item) for cell in self.cells(column) for item in cell
        )

    def names_image_files(self, column: str) -> bool:
        return any(
            ENDING.search(str(value)[-20:].rstrip("]}'\""))
            for row in self._rows
            if isinstance(value := row.get(column), str | list | dict)
        )

    def is_named_for_images(self, column: str) -> bool:
        return bool(re.search(_WORD, plain(column)))

    def might_name_files(self) -> list[str]:
        """Columns of bare names, such as SEED-Bench's data_id. Only the files can show that they name images."""
        if self._is_declared or self._layout.is_ours or any(any(self.cells(name)) for name in self.chosen):
            return []
        own_id = [self._layout.fields["question_id"]] if "question_id" in self._layout.fields else []
        by_name = [
            name
            for name in self.others()
            if _NAMES_A_FILE.fullmatch(plain(name)) and not plain(name).endswith("typeid")
        ]
        return [*by_name, *(own_id if self._paths.has_materials else [])]

    def _declared(self, given: str) -> list[str]:
        names = [
            name.strip() for name in ([given] if given in self._layout.columns else given.split(",")) if name.strip()
        ]
        found = named(self._layout.columns, map(plain, names))
        if len(found) < len(names) and not self._layout.is_ours:
            cause = f'it has no field "{given}" to take images from; {listed(self._layout.columns)}'
            raise NoBankError(self._source.name, cause)
        return found

    def _by_name(self) -> list[str]:
        numbers = {
            name: int(found["number"] or 0) for name in self._free if (found := _OF_THE_QUESTION.fullmatch(plain(name)))
        }
        return sorted(numbers, key=numbers.__getitem__)

    def _of_options(self) -> dict[str, int | None]:
        """Each column's option. None for a column that has a list, with an image for each option."""
        marks = {
            name: found[found.lastgroup or 0] for name in self._free if (found := _OF_AN_OPTION.fullmatch(plain(name)))
        }
        first = "0" if "0" in marks.values() else "1"
        columns = {name: ord(mark) - ord(first if mark.isdigit() else "a") for name, mark in marks.items()}
        return columns | {name: None for name in self._free if _OF_THE_OPTIONS.fullmatch(plain(name))}

    def _rows_by_id(self) -> dict[str, Mapping[str, Any]]:
        column = next(iter(named(self._layout.columns, ["index"])), self._layout.fields.get("question_id"))
        return {without_zero_fraction(str(row[column])): row for row in self._rows if column in row}
