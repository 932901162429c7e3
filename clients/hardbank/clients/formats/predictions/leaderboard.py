"""Reads many models' answers at once: a folder or zip with a file for each, or one table."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath

from hardbank.clients.formats.containers import reader
from hardbank.clients.formats.containers.file_sets import Member, open_files
from hardbank.clients.formats.containers.reader import File
from hardbank.clients.formats.predictions.logs import helm
from hardbank.clients.formats.predictions.logs.folders import without_side_files
from hardbank.clients.formats.predictions.matching import BankIndex
from hardbank.clients.formats.predictions.model_tables import check_models, read_table
from hardbank.clients.formats.predictions.reader import (
    KeysOnlyError,
    as_recording,
    check_members,
    is_inspect_archive,
    read_members,
    read_path,
)
from hardbank.clients.formats.predictions.recording import Recording
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.names import counted, some
from hardbank.shared.text_files import Decoder, within_memory
from hardbank.v1.question_pb2 import Question

# Only these, so that gpt-3.5-turbo keeps its dot.
_EXTENSIONS = re.compile(r"(?:\.(?:jsonl?|ndjson|[ct]sv|txt|parquet|xls[xm]|eval|zip|gz))+\Z", re.IGNORECASE)
_BESIDE_ANSWERS = re.compile(
    r"config|args|setting|param|meta|info|spec|summary|metric|score|stats|result", re.IGNORECASE
)
_Path = tuple[str, ...]


def read_leaderboard(
    path: Path, bank: Sequence[Question], warn: Callable[[str], None] = lambda _: None, encoding: str | None = None
) -> dict[str, Recording]:
    """Each model's predictions by its name, in the file's order. Raises only InvalidInputError."""
    decoder, index = Decoder(encoding), BankIndex(bank)
    with within_memory(path):
        if is_inspect_archive(path.name) and not path.is_dir():
            models = {model_name(path.name): as_recording(read_path(path, decoder, index), str(path), index, warn)}
        elif reader.is_set(path):
            with open_files(path) as members:
                models = _Folder(path, index, decoder, warn).read(members)
        else:
            file = reader.one_file(path, decoder)
            models = read_table(file, model_name(file.path), index, warn)
    decoder.report(warn)
    return models


def model_name(file_name: str) -> str:
    return _EXTENSIONS.sub("", file_name) or file_name


class _Folder:
    """A file is a model. So is a subfolder, unless its files answer the same questions."""

    def __init__(self, path: Path, bank: BankIndex, decoder: Decoder, warn: Callable[[str], None]) -> None:
        self._path, self._bank, self._decoder, self._warn = path, bank, decoder, warn
        self._members: dict[_Path, Member] = {}
        self._instances: dict[_Path, Member] = {}  # HELM's questions, by their folder.
        self._recordings: dict[_Path, Recording] = {}
        self._passed_over: list[str] = []
        self._notes: list[str] = []

    def read(self, members: list[Member]) -> dict[str, Recording]:
        self._choose(members)
        if len(self._members) == 1 and not self._instances and not _is_zip(only := next(iter(self._members.values()))):
            name = model_name(PurePosixPath(only.path).name)
            models = read_table(File.of(only, self._decoder), name, self._bank, self._warn)
        else:
            self._read_files()
            models = self._by_name()
        if self._passed_over:
            count = counted(len(self._passed_over), "file")
            self._warn(f"{self._path}: passed over {count} with no model's answers: {some(self._passed_over)}.")
        for note in self._notes[:3]:
            self._warn(note)
        if self._notes[3:]:
            self._warn(f"{self._path}: {counted(len(self._notes) - 3, 'more warning')} of the same kinds.")
        return models

    def _choose(self, members: list[Member]) -> None:
        members = without_side_files(members)
        paths = {PurePosixPath(member.path): member for member in members}
        for path, member in paths.items():
            if path.name == helm.INSTANCES and path.with_name(helm.DISPLAY) in paths:
                self._instances[path.parts[:-1]] = member
            elif reader.is_data(member.path) or _is_zip(member) or member.path.lower().endswith(".txt"):
                self._members[path.parts] = member
            else:
                self._passed_over.append(member.path)
        check_members(self._members.values(), self._path)
        if self._members:
            top = _shared_depth(list(self._members))
            check_models(len({parts[top] for parts in self._members}), str(self._path))

    def _read_files(self) -> None:
        faults: dict[_Path, InvalidInputError] = {}
        top = _shared_depth(list(self._members))
        for parts, member in self._members.items():
            try:
                self._recordings[parts] = self._recording([parts], member.name, self._notes.append)
            except InvalidInputError as error:
                if isinstance(error, KeysOnlyError) or member.path.lower().endswith(".txt"):
                    self._passed_over.append(member.path)
                else:
                    faults[parts] = error
        # Harnesses keep their settings and scores beside the answers.
        fitting = {
            parts for parts, each in self._recordings.items() if not self._bank.by_id.keys().isdisjoint(each.ids)
        }
        answered = {parts[: top + 1] for parts in fitting if len(parts) > top + 1}
        for parts, fault in faults.items():
            if parts[: top + 1] not in answered or not _BESIDE_ANSWERS.search(parts[-1]):
                advice = "If it holds no model's answers, move it out of the leaderboard"
                raise InvalidInputError(f"{fault}. {advice}", reason=fault.reason) from fault
            self._passed_over.append(self._members[parts].path)
        for parts in [each for each in self._recordings if each not in fitting and each[: top + 1] in answered]:
            self._passed_over.append(self._members[parts].path)
            del self._recordings[parts]
        if not self._recordings:
            found = f"only {some(self._passed_over)}" if self._passed_over else "it is empty"
            raise InvalidInputError(f"{self._path}: it holds no file of predictions; {found}", reason="UNKNOWN_LAYOUT")

    def _by_name(self) -> dict[str, Recording]:
        paths = list(self._recordings)
        top = _shared_depth(paths)
        if top and len(paths) > 1 and self._are_parts(paths):
            top -= 1  # The one folder is a model, and not a wrapping of several.
        groups = self._groups(paths, top)
        check_models(len(groups), str(self._path))
        models: dict[str, Recording] = {}
        first: dict[str, _Path] = {}
        for place, group in groups:
            name = "/".join(place[top:])
            name = model_name(name) if place in self._members else name
            if first.setdefault(name, place) != place:
                both = f"{'/'.join(first[name])} and {'/'.join(place)}"
                raise InvalidInputError(f'{self._path}: {both} are both the model "{name}"', reason="BAD_FILE")
            whole = str(self._path.joinpath(*place))
            models[name] = self._recording(group, whole, lambda _: None) if group[1:] else self._recordings[group[0]]
        return models

    def _groups(self, paths: list[_Path], depth: int) -> list[tuple[_Path, list[_Path]]]:
        """Each model's file or folder, with the files that hold its answers."""
        children = defaultdict(list)
        for parts in paths:
            children[parts[: depth + 1]].append(parts)
        groups = []
        for place, inside in children.items():
            if place in self._members:
                groups.append((place, inside))
            elif self._are_parts(inside):
                groups.append((inside[0][: _shared_depth(inside)], inside))
            else:
                if sum(len(parts) == depth + 2 for parts in inside) > 1:
                    folder = self._path.joinpath(*place)
                    self._notes.append(f"{folder}: its files answer the same questions, so each is taken as a model.")
                groups += self._groups(inside, depth + 1)
        return groups

    def _are_parts(self, paths: list[_Path]) -> bool:
        """Whether the files answer different questions, as one model's do."""
        ids = [self._bank.by_id.keys() & self._recordings[parts].ids for parts in paths]
        total = sum(map(len, ids))
        return total - len(set().union(*ids)) <= (total - max(map(len, ids))) / 2

    def _recording(self, paths: list[_Path], name: str, warn: Callable[[str], None]) -> Recording:
        entries = []
        for parts in paths:
            if not _is_zip(member := self._members[parts]):
                beside = [self._instances[parts[:-1]]] if parts[:-1] in self._instances else []
                entries += read_members([member, *beside], name, self._decoder, self._bank)
            elif member.on_disk == self._path:
                raise InvalidInputError(f"{member.name}: a zip in a zip is not read; unpack one", reason="BAD_FILE")
            else:
                entries += read_path(member.on_disk, self._decoder, self._bank)
        return as_recording(entries, name, self._bank, warn)


def _is_zip(member: Member) -> bool:
    return member.path.lower().endswith(".zip") or is_inspect_archive(member.path)


def _shared_depth(paths: list[_Path]) -> int:
    """How many folders they all lie in. A zip often wraps everything in one."""
    levels = zip(*(parts[:-1] for parts in paths), strict=False)
    depth = 0
    for names in levels:
        if len(set(names)) > 1:
            break
        depth += 1
    return depth
