"""Chooses what to write, and writes all of it or nothing."""

import json
import os
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from hardbank.clients.formats.banks.layout import LAYOUTS, Layout
from hardbank.clients.formats.containers.reader import check_path
from hardbank.clients.formats.containers.records import Shape, Step
from hardbank.clients.formats.containers.tables import defused
from hardbank.clients.formats.export import images, original, serializers
from hardbank.clients.formats.export.card import DATA_FILE, Provenance, dataset_files
from hardbank.clients.formats.export.flat import flat_records
from hardbank.clients.formats.export.images import ImageBytes, image_files, no_images
from hardbank.clients.formats.export.original_images import by_path, with_clear_names
from hardbank.clients.formats.export.videos import Video, not_shown, video_files
from hardbank.shared.documents.native import to_native
from hardbank.shared.domain.images import carried, problem, reference
from hardbank.shared.domain.questions import grading_error
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.names import counted, some
from hardbank.v1.question_pb2 import Question

_SHAPES = {
    "json": Shape(container="json"),
    "jsonl": Shape(container="jsonl"),
    "csv": Shape(container="csv"),
    "tsv": Shape(container="csv", delimiter="\t"),
    "xlsx": Shape(container="xlsx"),
    "parquet": Shape(container="parquet"),
}
FORMATS = (*_SHAPES, "dataset", "original")

_File = bytes | Callable[[], bytes | Iterable[bytes]]  # One with images is made only as it is written.
_Content = bytes | serializers.Rows  # Rows are a sheet, which may share its workbook.


def choose_format(given: str | None, out: Path) -> str:
    """The one that was asked for, or else the one that the name's ending shows."""
    ending = out.suffix.lower().removeprefix(".")
    if (given or ending or "dataset") not in FORMATS:
        cause = f'--format does not know "{given}"' if given else f"the name {out.name} shows no format; add --format"
        raise InvalidInputError(f"{cause}. The choices are: {', '.join(FORMATS)}", reason="BAD_FLAG")
    if given in _SHAPES and ending in _SHAPES and given != ending:
        raise InvalidInputError(f"--format {given} does not fit the name {out.name}", reason="BAD_FLAG")
    return given or ending or "dataset"


def unscorable(questions: Iterable[Question]) -> dict[str, str]:
    """The questions that a dataset leaves out, each id with its fault."""
    return {question.question_id: fault for question in questions if (fault := grading_error(question))}


@dataclass
class Export:
    questions: Sequence[Question]
    provenance: Provenance
    warn: Callable[[str], None]
    layout_json: str = ""
    relatives: Sequence[Question] = ()  # Other questions on the same videos, such as those that a campaign dropped.
    verbatim: bool = False  # Leaves the cells of a CSV unguarded against formulas.
    image_bytes: ImageBytes = no_images
    videos: Mapping[str, Video] = field(default_factory=dict)  # For a dataset, by the id that lists each.
    not_shown: list[str] = field(default_factory=list)  # After writing a dataset: what its tasks cannot show.
    left_out: dict[str, str] = field(default_factory=dict)  # After writing: each one's id, and why.

    def write(self, out: Path, format: str, *, replace: bool = False) -> list[Path]:
        """Returns the files. For a dataset, `questions` loses those that cannot be scored."""
        if format == "dataset":
            self._leave_out_invalid()
        elif rows := [str(question.row) for question in self.questions if question.unreadable]:
            self.warn(f"Left out {counted(len(rows), 'row')} that could not be read: {some(rows)}.")
            self.left_out = unscorable(question for question in self.questions if question.unreadable)
            self.questions = [question for question in self.questions if not question.unreadable]
        if not self.questions:
            raise InvalidInputError("the bank holds no questions to export", reason="EMPTY_BANK")
        if lacking := [question.question_id for question in self.questions if problem(question)]:
            self.warn(
                f"The export lacks an image of {counted(len(lacking), 'question')}, as the bank does: {some(lacking)}."
            )
        contents: dict[Path, _File]
        self._beside: dict[str, Callable[[], bytes]] = {}  # The images that are files of their own.
        if format == "dataset":
            contents = {out / name: data for name, data in self._dataset().items()}
            self._beside = image_files(self.questions, self.image_bytes)
        elif format == "original":
            contents = self._in_original_layout(out)
        else:
            content = self._ours(_SHAPES[format], self.questions)
            data = content if isinstance(content, bytes) else serializers.xlsx_bytes({"Questions": content})
            contents = {out: self._with_images(data, _SHAPES[format], self.questions)}
        folder = out.parent if out in contents else out
        beside = {folder / name: read for name, read in self._beside.items()}
        new = {file: read for file, read in beside.items() if not (file.is_file() and file.read_bytes() == read())}
        _write_all({**new, **contents}, replace)
        return [*contents, *beside]

    def _with_images(
        self, data: bytes, shape: Shape, questions: Sequence[Question], like: Layout | None = None
    ) -> _File:
        """JSON and Parquet hold their images. A spreadsheet would cut such cells short, so its images lie beside it."""
        form = like.images.form if like else "path" if shape.is_table else "struct"
        if not any(image for question in questions for image in carried(question)):
            return data
        if form == "path" or shape.container == "xlsx":
            own = by_path(questions, like) if like else {}
            moved = {reference(image) for path, image in own.items() if path != reference(image)}
            self._beside |= {
                path: read for path, read in image_files(questions, self.image_bytes).items() if path not in moved
            }
            self._beside |= {path: partial(self.image_bytes, image) for path, image in own.items()}
            return data
        if shape.container == "parquet":
            return partial(images.embedded_in_parquet, data, self.image_bytes, form)
        return partial(images.embedded_in_text, data, self.image_bytes, as_uris=form != "base64" and not shape.is_table)

    def _leave_out_invalid(self) -> None:
        self.left_out = unscorable(self.questions)
        if self.left_out:
            first = '"{}": {}'.format(*next(iter(self.left_out.items())))
            count = counted(len(self.left_out), "question")
            self.warn(f"Left out {count} that cannot be scored, such as {first}. The dataset's card lists them.")
            self.questions = [question for question in self.questions if not grading_error(question)]

    def _dataset(self) -> dict[str, _File]:
        columns, records = flat_records(self.questions, "dataset")
        self.not_shown = not_shown(self.questions, self.videos)
        for note in self.not_shown:
            self.warn(note)
        beside = dataset_files(self.questions, columns, records, self.provenance, self.left_out, self.not_shown)
        return {DATA_FILE: serializers.json_lines_bytes(records), **beside, **video_files(self.questions, self.videos)}

    def _ours(self, shape: Shape, questions: Sequence[Question]) -> _Content:
        if shape.container in ("json", "jsonl"):
            write = serializers.json_bytes if shape.container == "json" else serializers.json_lines_bytes
            return write([to_native(question) for question in questions])
        columns, records = flat_records(questions, "table" if shape.is_table else "parquet")
        if shape.container == "parquet":
            return serializers.parquet_bytes(records, columns)
        return self._table(columns, records, shape, is_ours=True)

    def _table(self, columns: list[str], records: list[dict[str, Any]], shape: Shape, *, is_ours: bool) -> _Content:
        header = [["" if column in shape.unnamed else column for column in columns]] if shape.has_header else []
        rows = [*header, *([serializers.cell(record.get(column)) for column in columns] for record in records)]
        if shape.container == "xlsx":
            return rows
        if not is_ours and not self.verbatim and (count := sum(defused(cell) != cell for row in rows for cell in row)):
            self.warn(
                f"An apostrophe guards {counted(count, 'cell')} that a spreadsheet would run as a formula. "
                "For a program that reads the text as it stands, add --verbatim."
            )
        return serializers.csv_bytes(rows, shape.delimiter, for_excel=is_ours, verbatim=self.verbatim)

    def _in_original_layout(self, out: Path) -> dict[Path, _File]:
        layouts = self._layouts()
        paths = {layout.shape.path for layout in layouts}
        if len(paths) == 1:
            _check_ending(out, layouts[0].shape)
        sheets: dict[Path, dict[str, serializers.Rows]] = defaultdict(dict)
        contents: dict[Path, _File] = {}
        lost: set[str] = set()
        shares = original.split_by_file(with_clear_names(self.questions), layouts)
        for layout, questions in zip(layouts, shares, strict=True):
            if not questions:
                self.warn(f"No question is left for {layout.shape.name}, so it is not written.")
                continue
            file = out if len(paths) == 1 else out / layout.shape.path
            content = self._ours(layout.shape, questions) if layout.is_ours else self._like(layout, questions)
            lost.update(() if layout.is_ours else original.unplaced(questions, layout))
            like = None if layout.is_ours else layout
            if isinstance(content, bytes):
                contents[file] = self._with_images(content, layout.shape, questions, like)
            else:
                self._with_images(b"", layout.shape, questions, like)
                sheets[file][layout.shape.sheet] = content
        if lost:
            self.warn(f"The layout has no place for {', '.join(sorted(lost))}. The other formats keep every field.")
        return contents | {file: serializers.xlsx_bytes(rows) for file, rows in sheets.items()}

    def _layouts(self) -> list[Layout]:
        try:
            layouts = LAYOUTS.validate_python(json.loads(self.layout_json or "[]"))
        except (ValueError, RecursionError):  # Any caller can store anything there.
            layouts = []
        if not layouts:
            message = "the layout that this bank came in is not known. Name a file that has it with --like FILE"
            raise InvalidInputError(message, reason="NO_LAYOUT")
        for layout in layouts:
            check_path(layout.shape.path, "the bank's layout")
            if layout.shape.container not in _SHAPES:
                message = f"the bank came as {layout.shape.container}, which cannot be written; choose a --format"
                raise InvalidInputError(message, reason="NO_LAYOUT")
        return layouts

    def _like(self, layout: Layout, questions: Sequence[Question]) -> _Content:
        columns, records = original.original_records(questions, layout, self.relatives)
        shape = layout.shape
        if shape.is_table:
            return self._table(columns, records, shape, is_ours=False)
        records = [original.refolded(record, layout.unfolded) for record in records]
        if shape.container == "parquet":
            return serializers.parquet_bytes(records, list(original.refolded(dict.fromkeys(columns), layout.unfolded)))
        if shape.container == "jsonl":
            return serializers.json_lines_bytes(original.nested(records, [Step(kind="list"), *shape.steps]))
        return serializers.json_bytes(original.nested(records, shape.steps or [Step(kind="list")]))


def _check_ending(out: Path, shape: Shape) -> None:
    ending = out.suffix.lower()
    named = _SHAPES.get(ending.removeprefix("."))
    if (named and named.container != shape.container and not shape.path.lower().endswith(ending)) or ending == ".zip":
        message = f"the bank came in a {shape.container} file, which does not fit the name {out.name}"
        raise InvalidInputError(message, reason="BAD_FLAG")


def _write_all(contents: Mapping[Path, _File], replace: bool) -> None:
    drafts = {}
    try:
        for file in contents:
            if file.is_dir() or (file.exists() and not replace):
                cause = "it is a folder" if file.is_dir() else "it exists. Add --force to replace it"
                raise InvalidInputError(f"cannot write {file}: {cause}", reason="FILE_EXISTS")
        for file, data in contents.items():
            file.parent.mkdir(parents=True, exist_ok=True)
            with file.with_name(f".{uuid.uuid4().hex}.tmp").open("wb") as draft:
                drafts[file] = Path(draft.name)
                made = data() if callable(data) else data
                draft.writelines([made] if isinstance(made, bytes) else made)
                draft.flush()
                os.fsync(draft.fileno())
        for file, written in drafts.items():
            written.replace(file)
    except OSError as error:
        raise InvalidInputError(f"cannot write {file}: {error.strerror}", reason="UNWRITABLE_FILE") from error
    finally:
        for written in drafts.values():
            written.unlink(missing_ok=True)
