"""Decides which files of timed text belong to which video, so that one video never gets another's subtitles."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from hardbank.clients.formats.banks.names import plain
from hardbank.clients.formats.containers.file_sets import Member
from hardbank.clients.formats.materials.listing import Listing, Parts, Source, parts_of
from hardbank.clients.formats.materials.matching import Match, Use, variant_suffixes
from hardbank.shared import limits

# Folders that say what kind of file they hold, and not which video.
_KIND_OF_FILE = re.compile(r"videos?|clips?|frames|sub(?:title)?s?|captions?|transcripts?|texts?|srt|vtt|json|asr")
_MAX_NAMESAKES = 50
_NUMBER_NEXT = re.compile(r"[._](?:(?:part|clip|seg|segment|scene|chunk|cd|ep)_?)?[0-9]+(?:[._]|\Z)", re.IGNORECASE)
_LANGUAGE = re.compile(r"[a-z]{2}(?:[-_][A-Z][A-Za-z]{1,3})?")


@dataclass(eq=False)
class _Video:
    """A video of the materials, which no id may own, or an id that has none."""

    folders: set[str]  # The names of the folders that it is in, or that its id or task type give.
    needs: str = ""  # The last folder of its id.
    home: Parts | None = None
    key: object = None  # The same for the uses of an id that has no video.
    uses: list[Use] = field(default_factory=list)
    names: set[str] = field(default_factory=set)


class TextMatcher:
    def __init__(self, listing: Listing, matches: Mapping[Use, Match]) -> None:
        self.texts: dict[Use, list[Member]] = defaultdict(list)
        self.unclear: list[Member] = []
        self.unowned: list[Member] = []
        self._named: dict[tuple[str, str], list[_Video]] = defaultdict(list)  # By name, and by a folder or by none.
        self._beside: dict[Parts, list[_Video]] = defaultdict(list)
        self._own_folders: dict[Parts, _Video] = {}  # Such as that of ID/video.mp4, whose files may have any name.
        self._telling = {plain(use.task_type) for use in matches} - {""}
        self._index(listing, matches)
        self._variants = variant_suffixes(name for name, folder in self._named if not folder)
        for member in listing.texts:
            *folders, name = parts_of(member.path)
            owners = self._owners(tuple(folders), name)
            if owners is None:
                self.unclear.append(member)
            elif not owners:
                self.unowned.append(member)
            for video in owners or ():
                for use in video.uses:
                    self.texts[use].append(member)
        for use, members in self.texts.items():
            self.texts[use] = self._without_rivals(members, matches[use].source)

    def _index(self, listing: Listing, matches: Mapping[Use, Match]) -> None:
        owned: dict[Source, list[Use]] = defaultdict(list)
        for use, match in matches.items():
            if match.source:
                owned[match.source].append(use)
            elif parts := parts_of(use.video_id):
                folders = _telling(parts[:-1])
                video = _Video({*folders, plain(use.task_type)}, "".join(folders[-1:]), None, parts, [use])
                self._add(video, {parts[-1]}, folders)
        spare = {each: match.source for match in matches.values() for each in match.passed_over if match.source}
        for source in listing.sources:
            uses, parts = owned.get(source, []), source.parts
            if not parts or (not uses and source in spare and (source.is_frames or spare[source].parts == parts)):
                continue  # It is the same video in another form.
            ids = [parts_of(use.video_id) for use in uses]
            names = {each[-1] for each in ids} or {(source.outer_parts if listing.is_alone(source) else parts)[-1]}
            has_own_folder = parts[-1] not in names and not names.isdisjoint(parts[-2:-1])
            home = parts[: -2 if has_own_folder else -1]
            folders = _telling([*home, *(folder for each in ids for folder in each[:-1])])
            needs = "".join(_telling(ids[0][:-1])[-1:]) if ids else ""
            video = _Video({*folders, *(plain(use.task_type) for use in uses)}, needs, home, source, uses)
            self._beside[parts].append(video)
            if source.is_frames and uses:
                self._own_folders[parts] = video
            if has_own_folder:
                self._beside[parts[:-1]].append(video)
                if listing.is_alone(source):
                    self._own_folders[parts[:-1]] = video
            self._add(video, names if has_own_folder else names | {parts[-1]}, folders)

    def _add(self, video: _Video, names: set[str], folders: list[str]) -> None:
        video.names = names
        self._telling.update(folders)
        for name in names:
            for folder in {"", *video.folders}:
                self._named[name, folder].append(video)

    def _owners(self, folders: Parts, name: str) -> list[_Video] | None:
        """None when the file could be that of more than one video."""
        named = ((stem, suffix) for stem, suffix in _stems(name) if (stem, "") in self._named)
        stem, suffix = next(named, ("", ""))
        if (own := self._own_folders.get(folders)) is not None:
            return [own] if not stem or stem in own.names else None
        if not stem and folders and _names_no_video(name):  # Then its folder does, as in subtitles/ID/en.srt.
            folders, stem = folders[:-1], folders[-1]
        found = (self._beside.get((*folders, stem)) or self._by_folders(folders, stem)) if stem else []
        return None if found and self._names_a_variant(suffix) else found

    def _by_folders(self, folders: Parts, stem: str) -> list[_Video] | None:
        own = _telling(folders)
        telling = {folder for folder in own if folder in self._telling}
        videos = min((self._named.get((stem, folder), []) for folder in telling or [""]), key=len)
        if len(videos) > _MAX_NAMESAKES:  # No folder narrows them down.
            return None
        fitting = [
            video
            for video in videos
            if telling <= video.folders and (not video.needs or video.needs in own or set(own) <= video.folders)
        ]
        if len({video.key for video in fitting}) > 1:  # Then a tree of folders like the videos' own settles it.
            fitting = [video for video in fitting if video.home is not None and _telling(video.home) == own]
            return fitting if len(fitting) == 1 else None
        return fitting

    def _names_a_variant(self, suffix: str) -> bool:
        """Whether it is likely the text of another video, which is not here: walk_3.srt is not that of walk."""
        ends = (mark.start() for mark in re.finditer(r"[._]", suffix))
        return bool(_NUMBER_NEXT.match(suffix)) or any(suffix[:end] in self._variants for end in ends)

    def _without_rivals(self, members: list[Member], source: Source | None) -> list[Member]:
        """Files of one name in several folders are several videos', unless the folders name kinds or languages."""
        places = defaultdict(set)
        for member in members:
            places[parts_of(member.path)[-1]].add(_place(parts_of(member.path)))
        kept: list[Member] = []
        for member in members:
            parts = parts_of(member.path)
            is_own = len(places[parts[-1]]) == 1 or (source and _place(parts) == _place(source.parts))
            (kept if is_own else self.unclear).append(member)
        return kept


def _stems(name: str) -> Iterator[tuple[str, str]]:
    """Each start of a file's name that could be a video's name, the longest first, and the rest."""
    for mark in reversed(list(re.finditer(r"[._]", name[: limits.MAX_ID_LENGTH + 1]))):
        yield name[: mark.start()], name[mark.start() :]


def _names_no_video(name: str) -> bool:
    """Whether a file's name says only its kind or language."""
    return all(_KIND_OF_FILE.fullmatch(word.lower()) or _LANGUAGE.fullmatch(word) for word in re.split(r"[._]", name))


def _telling(folders: Parts | list[str]) -> list[str]:
    return [name for name in (plain(folder) or folder for folder in folders) if not _KIND_OF_FILE.fullmatch(name)]


def _place(parts: Parts) -> Parts:
    return tuple(_telling([part for part in parts[:-1] if not _LANGUAGE.fullmatch(part)]))
