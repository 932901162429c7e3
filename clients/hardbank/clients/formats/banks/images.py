"""Gives a file's questions their images, and turns each way of placing one in the text into <image N>."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, count
from pathlib import PurePosixPath
from typing import Any

from hardbank.clients.formats.banks.image_columns import (
    NOT_OF_THE_QUESTION,
    UNSHOWN,
    ImageColumns,
    embedded,
    items,
    with_gaps,
)
from hardbank.clients.formats.banks.image_paths import ENDING, NOT_FOUND, Found, ImagePaths
from hardbank.clients.formats.banks.layout import Images, Layout
from hardbank.clients.formats.banks.names import plain
from hardbank.clients.formats.banks.question_parser import ParsedQuestion
from hardbank.clients.formats.containers.records import Source
from hardbank.clients.formats.containers.values import BadValueError, without_zero_fraction
from hardbank.shared import wording
from hardbank.shared.domain import images
from hardbank.shared.domain.columns import kind_of_file
from hardbank.shared.domain.questions import storage_error
from hardbank.shared.names import counted
from hardbank.v1.question_pb2 import Image, Question

_NUMBERED = re.compile(r"<(?:image|img)[ _-]?([0-9]{1,3})>", re.IGNORECASE)
_UNNUMBERED = re.compile(r"<(?:image|img)>(?![^<>]{1,400}</img>)", re.IGNORECASE)
_INLINE = re.compile(  # Each way has one group, which is the image.
    r"""!\[[^\]]{0,200}\]\(\s*(?:<([^<>]+)>|((?:[^\s)!]++|!(?!\[))++))[^)]{0,200}\)"""
    r"""|<img\s[^<>]{0,200}?src\s*=\s*(?:"([^"<>]+)"|'([^'<>]+)'|([^"'<>\s]++))[^<>]{0,200}>|<img>([^<>]{1,400})</img>"""
    rf"|({images.REFERENCE.pattern}|\(an image that cannot be shown: [^()]*\))"
)
_MAY_NAME_ONE = re.compile(
    r"\.(?:png|jpe?g|gif|webp|bmp|tiff?|avif)|<img[\s>]|!\[|\(an image that|;base64,", re.IGNORECASE
)
_SPEAKS_OF_ONE = re.compile(
    r"<(?:image|img)[ _-]?[0-9]*>|<img\s|!\[[^\]]{0,80}\]\(|"
    r"\b(?:image|figure|picture|diagram) (?:shown )?(?:above|below)\b|如图",
    re.IGNORECASE,
)
_NEEDS_ONE = re.compile(
    r"\b(?:this|the|these|following|given) (?:image|picture|photo|photograph|figure|diagram|chart)s?\b(?! of speech)"
    r"|图中|图片|如图",
    re.IGNORECASE,
)
_SAMPLE = 50


class ImageReader:
    """For one file. Make it before the Builder, which carries no column that `layout.images` says it has read."""

    def __init__(
        self,
        source: Source,
        layout: Layout,
        parsed: Sequence[ParsedQuestion],
        free: Sequence[str],
        declared: str | None,
        paths: ImagePaths,
    ) -> None:
        self._source, self._layout, self._paths = source, layout, paths
        self._file = layout.shape.path
        self._parsed = [entry for entry in parsed if not entry.fault]
        self._columns = columns = ImageColumns(source, layout, free, declared, paths)
        self._found: dict[str, Found] = {}
        self._within_id: set[str] = set()  # Columns whose files are in a folder for each question, as ScienceQA's are.
        found = [name for name in columns.chosen if name in columns.holding or self._look_for(name)]
        found = self._with_other_columns(found)
        in_options = [name for name in columns.of_options if self._look_for(name) or columns.holds_images(name)]
        # A column whose files are all missing still counts, or its questions would be asked without them.
        self._groups = [
            group
            for group in columns.groups()
            if any(name in found or columns.is_one_of_a_set(name, found) for name in group)
        ]
        self._of_options = {
            name: index
            for name, index in columns.of_options.items()
            if name in in_options or ((found or in_options) and columns.names_image_files(name))
        }
        in_text = {item for entry in self._parsed for item in _named_in(entry, layout)} if declared != "" else set()
        held = (item for name in columns.holding for cell in columns.cells(name) for item in cell)
        self._find({*in_text, *(item for item in held if ENDING.search(item))})
        self._has_columns = bool(found)
        self._reads_text = not layout.is_ours and (self._has_columns or any(map(self._is_at_hand, in_text)))
        self._from_zero = self._has_columns and any(
            not int(number)
            for entry in self._parsed
            for number in _NUMBERED.findall(" ".join([entry.question, *entry.options]))
        )
        self._note_layout(found)

    def add_to(self, question: Question, record: Mapping[str, Any], id_basis: Question | None) -> Question | None:
        """Returns what its id is derived from, which is its text as the file has it. Raises BadValueError."""
        if self._columns.is_ours:
            question.images.extend(self._image(item) for item in items(record.get("images")))
        elif self._has_columns or self._reads_text or self._of_options:
            if not (id_basis or question.question_id):
                id_basis = Question()
                id_basis.CopyFrom(question)
            self._place(question, record)
        if question.images and (cause := storage_error(question)):
            raise BadValueError(cause)
        for image in images.carried(question) if self._layout.is_ours or question.images else ():
            if not self._paths.spool.holds(self._image(images.reference(image))):
                cause = f"{images.reference(image)} is not beside the bank. It can be used only if it is stored already"
                self._source.warn("image_file", cause, question.row)
        if cause := images.problem(question):
            self._source.warn("missing_image", cause, question.row)
        elif not question.images:
            self._warn_of_none(question, record)
        return id_basis

    def _with_other_columns(self, found: list[str]) -> list[str]:
        """Where no column is named for images, all that have some are shown. Beside one that is, they get a warning."""
        columns, fields = self._columns, self._layout.fields
        holding = [name for name in columns.others() if columns.holds_references(name)]
        # Beside a video, a file is more likely its cover.
        has_video = "video_id" in fields and "video_id" not in self._layout.inferred
        naming = [] if has_video else [name for name in columns.others() if columns.names_image_files(name)]
        others = [name for name in columns.others() if name in holding or (name in naming and self._look_for(name))]
        if found:
            for name in others:
                advice = "to show them, add " + wording.option("--field", f"images={','.join([*found, name])}")
                self._source.warn("image", f'the images in "{name}" are not shown; {advice}')
            return found
        if holding:  # The names are likely those of the same images.
            others, naming = holding, []
        elif not (others or has_video):
            others = next(([name] for name in columns.might_name_files() if self._names_images(name)), [])
        unfound = [name for name in naming if others and columns.is_named_for_images(name)]
        columns.chosen = [name for name in self._layout.columns if name in others or name in unfound] + columns.chosen
        columns.holding += holding
        return others

    def _warn_of_none(self, question: Question, record: Mapping[str, Any]) -> None:
        unfound = (
            [] if question.video_id else [item for name in self._columns.chosen for item in items(record.get(name))]
        )
        if unfound:
            cause = (
                f'its image "{unfound[0][:200]}" was not found, so no solver will be shown it. '
                f"Give it {wording.given_with('--materials')}"
            )
            self._source.warn("image", cause, question.row)
        elif _SPEAKS_OF_ONE.search("\n".join([question.question, *question.options])):
            self._source.warn("image", "it refers to an image, which no solver will be shown", question.row)

    def _note_layout(self, found: Sequence[str]) -> None:
        holding = self._columns.holding
        shown = [
            name
            for group in self._groups
            for name in [each for each in group if each in holding]
            or [each for each in group if each in found]
            or group[:1]
        ]
        if shown or self._reads_text or self._of_options:
            form = self._paths.spool.forms.get(self._source.name, "base64")
            self._layout.images = Images(
                columns=shown,
                form=form
                if self._columns.holding or (not shown and self._source.name in self._paths.spool.forms)
                else "path",
                lists=any(isinstance(entry.record.fields.get(name), list) for name in shown for entry in self._parsed),
            )

    def _paths_of(self, record: Mapping[str, Any], column: str) -> list[str]:
        # SEED-Bench's column names an image in one row, and a video in the next.
        names = [name for name in with_gaps(record.get(column)) if kind_of_file(name) != "video"]
        if column not in self._within_id:
            return names
        own_id = without_zero_fraction(str(record.get(self._layout.fields["question_id"])))
        return [name and f"{own_id}/{name}" for name in names]

    def _look_for(self, column: str) -> bool:
        """Whether any file that it names is there. If none is, the column stays an ordinary field."""
        rows = [entry.record.fields for entry in self._parsed]
        if "question_id" in self._layout.fields and not any(
            "/" in name for cell in self._columns.cells(column) for name in cell
        ):
            self._within_id.add(column)
            within = self._paths.find(
                {name for row in rows for name in self._paths_of(row, column) if name}, self._file
            )
            if any(_is_within(name, file) for name, file in within.items()):
                self._found |= {name: file if _is_within(name, file) else NOT_FOUND for name, file in within.items()}
                return True
            self._within_id.remove(column)
        names = {name for row in rows for name in self._paths_of(row, column) if name}
        self._find(names)
        return any(self._found.get(name, NOT_FOUND) != NOT_FOUND for name in names)

    def _names_images(self, column: str) -> bool:
        sample = [
            name
            for entry in self._parsed[:: len(self._parsed) // _SAMPLE + 1]
            for name in items(entry.record.fields.get(column))
        ]
        found = self._paths.find([name for name in sample if len(name) < 400], self._file)
        return any(self._paths.load(name, file).sha256 for name, file in found.items()) and self._look_for(column)

    def _find(self, names: set[str]) -> None:
        wanted = [name for name in names - self._found.keys() if self._is_a_path(name)]
        self._found |= self._paths.find(wanted, self._file)

    def _is_a_path(self, item: str) -> bool:
        if image := images.from_reference(item):
            return not self._paths.spool.holds(image)
        return "://" not in item and not embedded(item, self._paths)

    def _is_at_hand(self, item: str) -> bool:
        return bool(embedded(item, self._paths)) or self._found.get(item, NOT_FOUND) != NOT_FOUND

    def _image(self, item: str) -> Image:
        self._find({item})
        known = self._paths.spool.image(embedded(item, self._paths) or "")
        if known is not None and isinstance(self._found.get(item, ""), str):
            return known
        image = self._paths.load(item[-400:], self._found.get(item, "it is an address, and nothing is downloaded"))
        image.name = "" if known and image.sha256 else image.name
        return image

    def _slots(self, record: Mapping[str, Any]) -> list[Image | None]:
        """The row's images by number. An empty cell of a numbered column keeps its number."""
        return [image for group in self._groups for image in self._from_group(record, group) or [None]]

    def _from_group(self, record: Mapping[str, Any], group: Sequence[str]) -> list[Image | None]:
        """Images come before paths, and paths before bare names. Cells that give the same images count once."""
        holding = self._columns.holding
        cells = [cell for name in group if name in holding and any(cell := self._columns.held(record, name))]
        if not cells:
            named = [self._paths_of(record, name) for name in group if name not in holding]
            at_hand = [cell for cell in named if any(map(self._is_at_hand, cell))]
            cells = [cell for cell in at_hand if any(map(ENDING.search, cell))] or [
                max(at_hand or named or [[]], key=len)
            ]
        listed = ([self._image(item) if item else None for item in cell] for cell in cells)
        distinct = {tuple(image and (image.sha256 or image.name) for image in each): each for each in listed}
        return list(chain.from_iterable(distinct.values()))

    def _place(self, question: Question, record: Mapping[str, Any]) -> None:
        slots = self._slots(record)
        of_options = list(self._option_images(question, record, slots))
        in_columns = {image.sha256 for image in slots if image}
        # Unless the row lists all its options' images, one that equals the question's gets a number of its own.
        first = 0 if all(image.sha256 in in_columns for _, image in of_options) else len(slots)

        def place_of(image: Image, start: int = 0) -> str:
            same = (at for at, each in enumerate(slots, 1) if each and image.sha256 and each.sha256 == image.sha256)
            if (number := next((at for at in same if at > start), None)) is None:
                slots.append(image)
            return f"<image {number or len(slots)}>"

        def inline(found: re.Match[str]) -> str:
            return place_of(self._image(next(filter(None, found.groups()))))

        question.options.extend([""] * (max((at + 1 for at, _ in of_options), default=0) - len(question.options)))
        texts = [question.passage, question.question, *question.options]
        if self._has_columns:
            texts = _numbered(texts, slots, shift=self._from_zero, has_video=bool(question.video_id))
        placed_by_the_bank = bool(images.places(*texts[:2]))
        for at, image in of_options:
            self._layout.images.in_options |= not texts[2 + at].strip() or _is_a_name(texts[2 + at])
            kept, place = "" if _is_a_name(texts[2 + at]) else texts[2 + at], place_of(image, first)
            texts[2 + at] = kept if place in kept else f"{kept} {place}".strip()
        if self._reads_text:
            texts = [_INLINE.sub(inline, text) for text in texts]
        texts[2:] = _same_for_the_same(texts[2:], slots)
        extras = json.loads(question.extra_json or "{}")
        unshown = _unshown(texts, extras, slots, placed_by_the_bank)
        shown = [number for number, image in enumerate(slots, 1) if image is not None and number not in unshown]
        numbers = {old: new for new, old in enumerate([*shown, *unshown], 1)}
        question.images.extend(slot for number in shown if (slot := slots[number - 1]))
        if not shown and not question.video_id and self._has_columns and _NEEDS_ONE.search(question.question):
            question.images.add(problem="the question speaks of an image, and its cell is empty")
        if question.HasField("mirror"):
            renamed = dict(zip(question.options, texts[2:], strict=True))
            question.mirror.options[:] = [
                images.renumbered(renamed.get(text, text), numbers) for text in question.mirror.options
            ]
            question.mirror.question = images.renumbered(question.mirror.question, numbers)
        question.passage, question.question, *question.options[:] = (images.renumbered(text, numbers) for text in texts)
        if unshown or any(old != new for old, new in numbers.items()):
            extras = {
                name: images.renumbered(part, numbers) if isinstance(part, str) else part
                for name, part in extras.items()
            }
            hidden = [images.reference(slot) for number in unshown if (slot := slots[number - 1])]
            question.extra_json = json.dumps(extras | ({UNSHOWN: hidden} if hidden else {}), ensure_ascii=False)

    def _option_images(
        self, question: Question, record: Mapping[str, Any], slots: Sequence[Image | None]
    ) -> Iterator[tuple[int, Image]]:
        """Options that are an image or name one, and the images that other columns give the options."""
        for column, index in self._of_options.items():
            listed = self._paths_of(record, column)
            is_by_letter = isinstance(record.get(column), dict)
            if index is not None:
                yield from ((index, self._image(item)) for item in listed if item)
            elif len(listed) == len(question.options) or is_by_letter or not question.options:
                yield from ((at, self._image(item)) for at, item in enumerate(listed) if item)
            elif any(listed):
                counts = f"{counted(len(listed), 'image')} for {counted(len(question.options), 'option')}"
                yield 0, Image(problem=f'"{column}" has {counts}. Write null for an option that has none')
        names = {at: text.strip() for at, text in enumerate(question.options) if _is_a_name(text)}
        if not (names and self._reads_text):
            return
        # SEED-Bench-2 lists the names of a row's images beside them, and its options use those names.
        lists = (listed for listed in map(items, record.values()) if len(listed) == len(slots))
        beside = {name: image for listed in lists for name, image in zip(listed, slots, strict=True) if image}
        # A question may also be about the names of files.
        if len(names) == len(question.options) or any(
            name in beside or "/" in name or self._is_at_hand(name) for name in names.values()
        ):
            yield from ((at, beside.get(name) or self._image(name)) for at, name in names.items())


def _is_a_name(option: str) -> bool:
    text = option.strip()
    return bool(text.startswith("data:image/") or (ENDING.search(text) and "\n" not in text and text.count(" ") < 3))


def _is_within(name: str, file: Found) -> bool:
    """Whether the file is in the folder that is named for the question."""
    path = "" if isinstance(file, str) else str(getattr(file, "path", file))
    return PurePosixPath(path).parent.name == name.partition("/")[0]


def _named_in(entry: ParsedQuestion, layout: Layout) -> Iterator[str]:
    texts = [entry.question, *entry.options, *(str(entry.record.fields.get(name)) for name in layout.passages)]
    if _MAY_NAME_ONE.search("\n".join(texts)):
        yield from (option.strip() for option in entry.options if _is_a_name(option))
        yield from (next(filter(None, found.groups())) for text in texts for found in _INLINE.finditer(text))


def _numbered(texts: list[str], slots: list[Image | None], *, shift: bool, has_video: bool) -> list[str]:
    """Writes every place as <image N>. One for which the row has no image gets one that says so."""
    texts = [_NUMBERED.sub(lambda place: f"<image {int(place[1]) + shift}>", text) for text in texts]
    free = [number for number, image in enumerate(slots, 1) if image and number not in images.places(*texts)]
    if len(free) > 1 == sum(len(_UNNUMBERED.findall(text)) for text in texts) and not any(map(_is_a_name, texts[2:])):
        texts = [_UNNUMBERED.sub(" ".join(f"<image {number}>" for number in free), text) for text in texts]
    if free or not has_video:  # Some video banks mark the video's place so.
        following = chain(free, count(max(len(slots), *images.places(*texts), 0) + 1))
        texts = [_UNNUMBERED.sub(lambda _: f"<image {next(following)}>", text) for text in texts]
    for number in images.places(*texts):
        slots += [None] * (number - len(slots))
        slots[number - 1] = slots[number - 1] or Image(
            problem="the text has a place for it, and the row has no such image"
        )
    return texts


def _same_for_the_same(options: list[str], slots: Sequence[Image | None]) -> list[str]:
    """Two options that show the same image get the same text, so that a repeated key is seen for what it is."""
    first: dict[str, int] = {}
    shown = {number: slots[number - 1] for number in images.places(*options) if number <= len(slots)}
    numbers = {
        number: first.setdefault(image.sha256, number) for number, image in shown.items() if image and image.sha256
    }
    return [images.renumbered(option, numbers) for option in options]


def _unshown(
    texts: Sequence[str], extras: Mapping[str, Any], slots: Sequence[Image | None], is_placed: bool
) -> list[int]:
    """The images that only an explanation mentions. Where that is withheld, those that a placing text leaves out."""
    explanations = [str(part) for name, part in extras.items() if NOT_OF_THE_QUESTION.search(plain(name))]
    theirs = {int(number) for text in explanations for number in _NUMBERED.findall(text)}
    is_withheld = is_placed and any(text.strip().lower() in ("?", "hidden", "withheld") for text in explanations)
    unplaced = [number for number, image in enumerate(slots, 1) if image and number not in images.places(*texts)]
    unshown = [number for number in unplaced if is_withheld or number in theirs]
    # An explanation may well name the one image that a question without places is about.
    return unshown[1:] if len(unshown) == sum(map(bool, slots)) and _NEEDS_ONE.search(texts[1]) else unshown
