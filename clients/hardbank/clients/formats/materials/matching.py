"""Decides which video belongs to which id. Where that is not certain, the id gets none, and the cause is named."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from hardbank.clients.formats.banks.names import plain
from hardbank.clients.formats.materials.listing import Listing, Parts, Source, extension_of, parts_of
from hardbank.clients.formats.materials.patterns import Pattern, loose
from hardbank.shared import wording

_SEPARATOR = re.compile(r"[_.\- /]")
_ENCODING = re.compile(r"(?:[_.\- ](?:[0-9]{3,4}p|[0-9]{2,4}x[0-9]{2,4}|[hx]26[45]))+", re.IGNORECASE)
_WORD = re.compile(r"[^\W_]+")
_MAX_WORDS = 24


class Use(NamedTuple):
    """A video id as the questions of one task type use it."""

    video_id: str
    task_type: str = ""


class Match(NamedTuple):
    source: Source | None = None
    problem: str = ""  # Empty also when nothing is like the id.
    is_ambiguous: bool = False
    passed_over: Sequence[Source] = ()


class _Claim(NamedTuple):
    source: Source
    parts: Parts  # The source's, without whatever is no part of its name.
    overlap: int  # How many of them the id has too.


class VideoMatcher:
    """Give it all the uses of a bank, since a file that another id names is never a near miss of this one."""

    def __init__(
        self,
        listing: Listing,
        uses: Collection[Use],
        patterns: Sequence[Pattern] = (),
        are_copies: Callable[[Sequence[Source]], bool] = lambda _: False,
    ) -> None:
        self._listing, self._patterns, self._are_copies = listing, patterns, are_copies
        self._parts = {use.video_id: parts for use in uses if (parts := parts_of(use.video_id))}
        self._task_types = {plain(use.task_type) for use in uses} - {""}
        self._ids: dict[Parts, list[str]] = defaultdict(list)
        self._longer: dict[Parts, list[Parts]] = defaultdict(list)  # The ids that end in these parts, and have more.
        for video_id, parts in self._parts.items():
            self._ids[parts].append(video_id)
        for parts in self._ids:
            for start in range(1, len(parts)):
                self._longer[parts[start:]].append(parts)
        self._id_folders = {folder for parts in self._ids for folder in parts[:-1]}
        self._folders = {folder for source in listing.sources for folder in source.parts[:-1]}
        self._claims: dict[str, list[_Claim]] = defaultdict(list)
        self._contested: dict[Parts, tuple[Source, Parts]] = {}
        self._owned: set[Source] = set()
        self._by_pattern: dict[str, list[list[Source]]] = defaultdict(lambda: [[] for _ in patterns])
        self.suffix = ""
        self._claim_all()

    def match(self, use: Use) -> Match:
        claims, accepted = self._claims.get(use.video_id, []), self._by_pattern.get(use.video_id, [])
        named = {source for sources in accepted for source in sources}
        fitting = [claim for claim in claims if claim.source in named or not self._other_type(use, claim.source)]
        if fitting:
            return self._choose(use, fitting, accepted)
        if len({claim.parts for claim in claims}) > 1 and not named:
            return self._ambiguous(use, [claim.source for claim in claims])
        if found := next(filter(None, accepted), None):
            return self._choose(use, [_Claim(source, (), 0) for source in found], [])
        return Match(problem=self._why_missing(use, claims))

    def _claim_all(self) -> None:
        for source in (sources := self._listing.sources):
            owners, overlap = self._owners(source.parts)
            is_outer = self._owners(source.outer_parts)[0] or (self._listing.is_alone(source) and len(sources) > 1)
            is_own_name = owners and (overlap > 1 or not is_outer)
            self._claim(source, source.parts if is_own_name else source.outer_parts)
        if all(source.is_frames for source in self._owned):
            self._claim_without_suffix(self._listing.videos or self._listing.frame_folders)
        if self._patterns:
            self._claim_by_patterns()

    def _free(self) -> list[Source]:
        return [source for source in self._listing.sources if source not in self._owned and source.parts]

    def _claim(self, source: Source, parts: Parts) -> None:
        owners, overlap = self._owners(parts)
        if owners:
            self._owned.add(source)
        if len(owners) > 1:
            self._contested.update({owner: (source, owners[owner == owners[0]]) for owner in owners})
        elif owners:
            ids = self._ids[owners[0]]
            is_named = any(extension_of(each) == source.extension != "" for each in ids)
            for video_id in ids:
                if not is_named or extension_of(video_id) in ("", source.extension):
                    self._claims[video_id].append(_Claim(source, parts, overlap))

    def _owners(self, parts: Parts) -> tuple[list[Parts], int]:
        """The ids that have most in common with a path, of those whose name is its own and whose folders agree."""
        root = self._listing.root
        for whole in (parts, (root, *parts)):
            if whole in self._ids:
                return [whole], len(whole)
        longer = self._longer.get((root, *parts))
        if not longer and root not in self._id_folders:
            # An id may have more folders than the path, unless the materials have such a folder somewhere else.
            longer = [each for each in self._longer.get(parts, ()) if each[-len(parts) - 1] not in self._folders]
        if longer:
            return longer, len(parts)
        tail = next((parts[start:] for start in range(1, len(parts)) if parts[start:] in self._ids), None)
        return ([tail], len(tail)) if tail else ([], 0)

    def _claim_without_suffix(self, sources: Sequence[Source]) -> None:
        paths = ["/".join(source.parts) for source in sources]
        shared = os.path.commonprefix([path[::-1] for path in paths])[::-1]  # noqa: RUF071
        for mark in reversed(list(_SEPARATOR.finditer(shared))):
            suffix = shared[mark.start() :]
            # One file shares every suffix with itself, and one that an id ends in tells videos apart.
            is_shared = len(set(paths)) > 1 or _ENCODING.fullmatch(suffix)
            if not is_shared or any(f"/{'/'.join(parts)}".endswith(suffix) for parts in self._ids):
                continue
            names = [parts_of(path.removesuffix(suffix)) for path in paths]
            if any(self._owners(parts)[0] for parts in names):
                self.suffix = suffix
                for source, parts in zip(sources, names, strict=True):
                    if source not in self._owned:
                        self._claim(source, parts)
                return

    def _claim_by_patterns(self) -> None:
        owners = defaultdict(set)
        for video_id, claims in self._claims.items():
            for claim in claims:
                owners[claim.source].add(video_id)
        for number, pattern in enumerate(self._patterns):
            exact, similar = defaultdict(list), defaultdict(list)
            for parts in self._ids:
                name = parts[-1] if pattern.by_name else "/".join(parts)
                exact[name].append(parts)
                similar[loose(name)].append(parts)
            for source in self._listing.sources:
                found = (exact.get(name) or similar.get(loose(name)) for name in pattern.ids_in("/".join(source.parts)))
                fits = next(filter(None, found), [])
                if len(fits) > 1:  # The one that has the path's folders, if any.
                    tails = (source.parts[start:-1] + fits[0][-1:] for start in range(len(source.parts) - 1))
                    fits = [parts for parts in tails if parts in self._ids][:1]
                for video_id in self._ids[fits[0]] if len(fits) == 1 else ():
                    if source not in self._owned or video_id in owners[source]:
                        self._by_pattern[video_id][number].append(source)
                        owners[source].add(video_id)
            self._owned.update(source for source, ids in owners.items() if ids)

    def _other_type(self, use: Use, source: Source) -> str:
        """The folder that puts a video under another task type than the question's."""
        folders = {plain(folder): folder for folder in source.parts[:-1] if folder not in self._parts[use.video_id]}
        if not use.task_type or plain(use.task_type) in folders:
            return ""
        return next((folder for name, folder in folders.items() if name in self._task_types), "")

    def _choose(self, use: Use, claims: Sequence[_Claim], accepted: Sequence[Sequence[Source]]) -> Match:
        def rank(claim: _Claim) -> tuple[int, ...]:
            source = claim.source
            return (
                bool(use.task_type) and plain(use.task_type) in map(plain, source.parts[:-1]),
                next((len(accepted) - at for at, sources in enumerate(accepted) if source in sources), 0),
                claim.overlap,
                not source.is_frames,
                source.extension == extension_of(use.video_id) != "",
                claim.parts == self._parts[use.video_id],
                claim.parts == source.parts,
            )

        best = max(map(rank, claims))
        tied = sorted((claim.source for claim in claims if rank(claim) == best), key=lambda it: it.extension == ".gif")
        if len({source.parts for source in tied}) > 1 and not self._are_copies(tied):
            return self._ambiguous(use, tied)
        return Match(tied[0], passed_over=[claim.source for claim in claims if claim.source is not tied[0]])

    def _ambiguous(self, use: Use, sources: Sequence[Source]) -> Match:
        paths = ", ".join(source.path for source in sources[:4]) + (", …" if len(sources) > 4 else "")
        flag = _flag(self._pattern_for(use.video_id, sources[0], with_folders=True))
        problem = f'"{use.video_id}" fits several videos: {paths}. Put the folder in its id, or choose with {flag}'
        return Match(problem=problem, is_ambiguous=True)

    def _why_missing(self, use: Use, claims: Sequence[_Claim]) -> str:
        video_id, parts = use.video_id, self._parts.get(use.video_id, ("",))
        missing = f'the video "{video_id}" is missing'
        if claims:
            source = claims[0].source
            flag = _flag(self._pattern_for(video_id, source, with_folders=True))
            return (
                f'{missing}: {source.path} is filed under another task type than "{use.task_type}". {flag} accepts it'
            )
        if parts in self._contested:
            source, other = self._contested[parts]
            return f'{missing}: {source.path} could as well be "{self._ids[other][0]}". Keep each video in its folder'
        if near := self._near_misses.get(loose(parts[-1])):
            flag = _flag(self._pattern_for(video_id, near[0], with_folders=False))
            return f"{missing}. {near[0].path} has a similar name. If it is the same video, add {flag}"
        return ""

    @cached_property
    def _near_misses(self) -> dict[str, list[Source]]:
        """The videos that no id owns, by each id's name that is in their own name or that of their folder."""
        names = {loose(parts[-1]) for parts in self._ids}
        found = defaultdict(list)
        for source in sorted(self._free(), key=lambda source: (source.is_frames, len(source.parts[-1]))):
            for name in names_in(source.parts) & names:
                found[name].append(source)
        return found

    def _pattern_for(self, video_id: str, source: Source, *, with_folders: bool) -> str:
        parts, path = self._parts[video_id], "/".join(source.parts)
        at, name = next((each for each in _stretches(source.parts) if loose(each[1]) == loose(parts[-1])), (0, path))
        before, after = path[:at], path[at + len(name) :]
        if re.search(r"[0-9]", after) and not _ENCODING.fullmatch(after):  # Such as a clip's bounds, which vary.
            after = f"{after[0]}*"
        if len(parts) == 1 and not with_folders:
            before = before.rpartition("/")[2]
        return f"{before}{'{id}' if len(parts) == 1 else '{name}'}{after}"


def variant_suffixes(names: Iterable[str]) -> set[str]:
    """The endings that tell one video from another, as `_reverse` does when there are both 7 and 7_reverse."""
    known = set(names)
    return {
        name[mark.start() :] for name in known for mark in _SEPARATOR.finditer(name) if name[: mark.start()] in known
    }


def names_in(parts: Parts) -> set[str]:
    """The names that a path resembles, in their loose form."""
    return {loose(text) for _, text in _stretches(parts)}


def _stretches(parts: Parts) -> Iterator[tuple[int, str]]:
    """The name of a path, each run of whole words in it, and its folder, with where each starts in the path."""
    start = sum(len(part) + 1 for part in parts[:-1])
    name = parts[-1]
    words = list(_WORD.finditer(name))[:_MAX_WORDS]
    starts = sorted({0, *(word.start() for word in words), *(word.end() + 1 for word in words)})
    ends = sorted({len(name), *(word.end() for word in words), *(word.start() - 1 for word in words)}, reverse=True)
    yield from ((start + first, name[first:end]) for first in starts for end in ends if first < end)
    if len(parts) > 1:
        yield start - len(parts[-2]) - 1, parts[-2]


def _flag(pattern: str) -> str:
    return wording.option("--video-pattern", wording.quoted(pattern))
