"""Finds the file that a bank means by an image's path: beside the bank, or in the materials."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path, PurePosixPath

from hardbank.clients.formats.containers.file_sets import Member, open_files
from hardbank.clients.formats.containers.image_spool import ImageSpool
from hardbank.clients.formats.containers.reader import is_set
from hardbank.clients.formats.containers.values import printable
from hardbank.shared import limits
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.names import some
from hardbank.shared.text_files import read_bytes
from hardbank.v1.question_pb2 import Image

ENDING = re.compile(r"\.(?:png|jpe?g|gif|webp|bmp|tiff?|avif)\Z", re.IGNORECASE)
_ENDINGS = (".jpg", ".png", ".jpeg", ".webp")
_IMAGE_FOLDER = re.compile(r"image|img|pic|fig", re.IGNORECASE)

Found = Path | Member | str  # Text says why there is no file.
NOT_FOUND = "there is no such file beside the bank or among the materials"


class ImagePaths:
    """A bank may come from anyone, so its paths lead only into its own folder and the materials.

    `bank` is None for records that a program holds. Their paths are the program's own, and may lead anywhere.
    """

    def __init__(self, bank: Path | None, materials: Path | None, spool: ImageSpool, resources: ExitStack) -> None:
        self.spool = spool
        self.has_materials = materials is not None
        self._bank, self._materials, self._resources = bank, materials, resources
        self.bank_files: Collection[str] = ()
        self._loaded: dict[str, str] = {}

    def find(self, names: Collection[str], bank_file: str) -> dict[str, Found]:
        """`bank_file` is the path of the file that names them, within the folder or zip that was given."""
        folder = str(PurePosixPath(bank_file).parent)
        of_others = {part for each in self.bank_files for part in _own_folders(each)} - _own_folders(bank_file)
        found = {name: self._exact(name, folder) or self._by_ending(name, of_others) for name in names}
        # Folders that the materials lack may be all that tells two images apart.
        claims = defaultdict(list)
        for name, file in found.items():
            if isinstance(file, Member) and len(_parts(name)) > len(_parts(file.path)):
                claims[file.name].append(name)
        for file_name, rivals in claims.items():
            if len({_parts(name) for name in rivals}) > 1:
                for name in rivals:
                    if _parts(file_name)[-len(_parts(name)) :] != _parts(name):
                        found[name] = f"{file_name} could as well be {some([each for each in rivals if each != name])}"
        return found

    def load(self, name: str, file: Found) -> Image:
        if isinstance(file, str):
            return Image(name=printable(name), problem=printable(file))
        try:
            if (key := str(file) if isinstance(file, Path) else file.name) not in self._loaded:
                self._loaded[key] = self._take(file)
            image = self.spool.image(self._loaded[key]) or Image()
        except InvalidInputError as error:
            image = Image(problem=printable(str(error)))
        image.name = printable(name)
        return image

    def _take(self, file: Path | Member) -> str:
        if (file.stat().st_size if isinstance(file, Path) else file.size) > limits.MAX_IMAGE_BYTES:
            raise InvalidInputError(f"it is larger than {limits.MAX_IMAGE_BYTES >> 20} MiB")
        if isinstance(file, Member) and file.name != str(file.on_disk):  # Its zip will be closed.
            return self.spool.take(file.read())
        read = partial(read_bytes, file) if isinstance(file, Path) else file.read
        return self.spool.take(read(), read)

    def _exact(self, name: str, folder: str) -> Found | None:
        """A file at that very path. The materials come first, since the user has named them."""
        for root, inner in ((self._materials, ""), (self._bank, folder), (self._bank, "")):
            if root and not root.is_dir():
                wanted = os.path.normpath(PurePosixPath(inner, name.replace("\\", "/")))
                if member := self._in_zips.get((root, wanted)):
                    return member
        for file in self._places(name.replace("\\", "/"), folder):
            if os.path.isfile(file):  # noqa: PTH113
                return file
            endings = () if ENDING.search(name) else _ENDINGS
            if fits := [Path(f"{file}{each}") for each in endings if os.path.isfile(f"{file}{each}")]:  # noqa: PTH113
                return fits[0] if len(fits) == 1 else f"it could be any of {some([each.name for each in fits])}"
        return None

    def _places(self, name: str, folder: str) -> Iterator[Path]:
        for start, root in self._starts(folder):
            file = Path(os.path.normpath(start / name))
            if root is None or file.is_relative_to(root):
                yield file

    def _starts(self, folder: str) -> Iterator[tuple[Path, Path | None]]:
        """The folders that a path may start from, each with the one that it must stay in."""
        materials, bank = self._folders
        if materials:
            yield materials, materials
        if self._bank is None:
            yield Path.cwd(), None
        elif bank:
            yield from ((start, bank) for start in dict.fromkeys((bank / folder, bank)))
            if materials:  # As in ../images/1.png
                yield bank / folder, materials

    @cached_property
    def _folders(self) -> tuple[Path | None, Path | None]:
        bank = self._bank.parent if self._bank and self._bank.is_file() and not is_set(self._bank) else self._bank
        return _folder(self._materials), _folder(bank)

    def _by_ending(self, name: str, of_others: set[str]) -> Found:
        """The one file whose path ends with this one, or with which this one ends, outside other tasks' folders."""
        wanted = _parts(name)
        for files in self._by_name if wanted else ():
            fits = [file for file in files.get(wanted[-1], ()) if _agree(wanted, _parts(file.path))]
            fits = [file for file in fits if of_others.isdisjoint(_parts(file.path)[: -len(wanted)])]
            most = max((min(len(wanted), len(_parts(file.path))) for file in fits), default=0)
            if len(fits := [file for file in fits if min(len(wanted), len(_parts(file.path))) == most]) == 1:
                return fits[0]
            if fits:
                return f"it could be any of {some([file.path for file in fits])}"
        return NOT_FOUND

    @cached_property
    def _listings(self) -> list[tuple[Path, list[Member]]]:
        """The materials, and the bank's own folder or zip. Beside a lone file, only the folders named for images."""
        roots = [self._materials] if self._materials else []
        if self._bank and is_set(self._bank):
            roots.append(self._bank)
        listings = [(root, self._resources.enter_context(open_files(root))) for root in roots]
        if self._bank and self._bank not in roots and (beside := self._folders[1]):
            members = []
            for folder in sorted(
                each for each in beside.iterdir() if _IMAGE_FOLDER.search(each.name) and each.is_dir()
            ):
                inside = self._resources.enter_context(open_files(folder))
                members += [each._replace(path=f"{folder.name}/{each.path}") for each in inside]
            listings.append((beside, members))
        return listings

    @cached_property
    def _in_zips(self) -> dict[tuple[Path, str], Member]:
        return {(root, file.path): file for root, files in self._listings if not root.is_dir() for file in files}

    @cached_property
    def _by_name(self) -> list[dict[str, list[Member]]]:
        """Each file by its name, and an image also by its name without the ending."""
        listed = []
        for _, files in self._listings:
            listed.append(by_name := defaultdict[str, list[Member]](list))
            for file in files:
                for name in {(own := PurePosixPath(file.path).name), ENDING.sub("", own)}:
                    by_name[unicodedata.normalize("NFC", name)].append(file)
        return list(listed)


def _folder(path: Path | None) -> Path | None:
    """Links are not resolved, since a cache such as Hugging Face's is made of them."""
    return Path(os.path.normpath(path.absolute())) if path and path.is_dir() else None


def _own_folders(bank_file: str) -> set[str]:
    """The folders that hold a file of questions, and the one that would be named for it."""
    return {*_parts(bank_file)[:-1], PurePosixPath(bank_file).name.partition(".")[0]}


def _parts(path: str) -> tuple[str, ...]:
    return tuple(part for part in re.split(r"[/\\]", unicodedata.normalize("NFC", path)) if part not in ("", ".", ".."))


def _agree(wanted: tuple[str, ...], file: tuple[str, ...]) -> bool:
    """Whether their folders agree as far as both have any. 7/image.png is no match for a plain image.png."""
    if len(wanted) == 1 < len(file) and not re.search(r"[0-9]", wanted[0]) and re.search(r"[0-9]\Z", file[-2]):
        return False
    return all(ours == theirs for ours, theirs in zip(wanted[-2::-1], file[-2::-1], strict=False))
