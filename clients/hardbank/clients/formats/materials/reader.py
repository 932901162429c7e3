"""Finds each video's file and timed text in a folder or a zip."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from hardbank.clients.formats.containers.counts import check_cues
from hardbank.clients.formats.containers.file_sets import CHUNK_BYTES, Member, open_files
from hardbank.clients.formats.containers.reader import File
from hardbank.clients.formats.containers.values import BadValueError
from hardbank.clients.formats.materials import frames
from hardbank.clients.formats.materials.columns import Needs, needs_of
from hardbank.clients.formats.materials.json_text import StrayFileError
from hardbank.clients.formats.materials.listing import Listing, Source, extension_of, parts_of
from hardbank.clients.formats.materials.matching import Use, VideoMatcher, names_in
from hardbank.clients.formats.materials.patterns import loose
from hardbank.clients.formats.materials.settings import DEFAULTS, MaterialSettings
from hardbank.clients.formats.materials.text_matching import TextMatcher
from hardbank.clients.formats.materials.timed_text import read_timed_file, walk
from hardbank.shared import limits, wording
from hardbank.shared.domain.material_ids import typed_id
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.text_files import Decoder, within_memory
from hardbank.v1.materials_pb2 import Cue
from hardbank.v1.question_pb2 import Question


class Video(NamedTuple):
    video_id: str  # With its task type, where that decides which video it is.
    cues: Sequence[Cue] = ()
    file: str = ""  # The path of its video file or folder of frames. Empty for timed text alone.
    frames: Sequence[str] = ()  # Their paths, in order.
    is_excerpt: bool = False  # Its cues are those of a longer video.
    problem: str = ""  # Why it cannot be used.


class _Plan(NamedTuple):
    """What one use of a video id gets."""

    source: Source | None = None
    texts: tuple[tuple[Member, float | None], ...] = ()  # Each with its offset.
    problem: str = ""
    is_missing: bool = False
    named: tuple[Member, ...] = ()  # The texts that the bank names.


def read_materials(
    path: Path,
    asked: Iterable[Question | str],
    warn: Callable[[str], None],
    encoding: str | None = None,
    settings: MaterialSettings = DEFAULTS,
    whole_bank: Callable[[], Iterable[Question]] = tuple,
) -> Iterator[Video]:
    """The videos of the questions or ids, in id order. Raises InvalidInputError while it is iterated.

    One that nothing in the materials resembles is left out. `whole_bank` gives the questions that are not asked too:
    without the id `v1_cap`, the file `v1_cap.srt` belongs to `v1`.
    """
    needs = needs_of(Question(video_id=each) if isinstance(each, str) else each for each in asked)
    with within_memory(path), open_files(path) as members:
        reader = _Reader(path, Listing(path, members), settings, Decoder(encoding))
        yield from reader.videos(reader.plans(needs, whole_bank))
        reader.report(warn)


class _Reader:
    def __init__(self, path: Path, listing: Listing, settings: MaterialSettings, decoder: Decoder) -> None:
        self._path, self._listing, self._settings, self._decoder = path, listing, settings, decoder
        self._notes: dict[str, dict[str, None]] = defaultdict(dict)
        self._strays: dict[Member, StrayFileError] = {}
        self._by_name = defaultdict(list)
        for member in listing.texts:
            self._by_name[parts_of(member.path)[-1]].append(member)
        self._note(
            "skipped {} file(s) that are not video, pictures, JSON, SRT or VTT", *(m.path for m in listing.others)
        )

    def plans(self, needs: dict[Use, Needs], whole_bank: Callable[[], Iterable[Question]]) -> dict[Use, _Plan]:
        self._match(needs)
        if not all(map(self._is_exact, needs)) and (whole := needs_of(whole_bank())).keys() - needs.keys():
            self._match(whole | needs)
        used = {match.source for match in self._matches.values()}
        spare = (each.path for use in needs for each in self._matches[use].passed_over if each not in used)
        self._note("skipped {} video(s), since another fits the same video id better", *spare)
        unclear = (member.path for member in self._texts.unclear if member not in self._named_texts)
        self._note("skipped {} file(s) of timed text that could be another video's", *unclear)
        if self._suffix:
            self._note(f'"{self._suffix}" ends the name of every video, so it is taken to be no part of it', "")
        has_videos = bool(self._listing.videos) or any(used)
        plans = {use: self._plan(use, each, has_videos) for use, each in needs.items()}
        self._note_near_misses({use.video_id for use, plan in plans.items() if not plan.texts})
        return plans

    def videos(self, plans: dict[Use, _Plan]) -> Iterator[Video]:
        texts = {member.path: member.size for plan in plans.values() for member, _ in plan.texts}
        if sum(texts.values()) > limits.MAX_UNPACKED_BYTES:
            limit = limits.MAX_UNPACKED_BYTES // 2**30
            raise InvalidInputError(f"{self._path}: its timed text is larger than {limit} GiB", reason="TOO_LARGE")
        if all(plan.is_missing for plan in plans.values()):
            raise self._nothing_matches(plans)
        found = 0
        for video_id, plan in sorted(_by_listed_id(plans).items()):
            video = self._video(video_id, plan)
            if video.cues or video.file or video.problem:
                found += 1
                yield video
        if self._strays and not found:
            raise next(iter(self._strays.values()))

    def report(self, warn: Callable[[str], None]) -> None:
        self._decoder.report(warn)
        for note, names in self._notes.items():
            examples = "" if "" in names else f": {_some(list(names))}"
            warn(f"{self._path}: {note.replace('{}', f'{len(names):,}')}{examples}")

    def _note(self, note: str, *names: str) -> None:
        for name in names:
            self._notes[note][name] = None

    def _note_near_misses(self, textless: set[str]) -> None:
        names = {loose(name) for video_id in textless for name in parts_of(video_id)[-1:]}
        for member in self._texts.unowned if names else ():
            if member not in self._named_texts and names & names_in(parts_of(member.path)):
                note = "skipped {} file(s) with nearly the name of a video that has no text. Use names like ID.en.srt"
                self._note(note, member.path)

    def _match(self, needs: dict[Use, Needs]) -> None:
        matcher = VideoMatcher(self._listing, needs, self._settings.patterns, _are_copies)
        self._suffix = matcher.suffix
        self._matches = {use: matcher.match(use) for use in needs}
        self._texts = TextMatcher(self._listing, self._matches)
        self._named = {use: self._files_named(each.text_files) for use, each in needs.items() if each.text_files}
        namers = defaultdict(set)
        for use, members in self._named.items():
            for member in members:  # Only excerpts of one video can share a file, and each has an offset.
                namers[member].add(frozenset(needs[use].text_files) if needs[use].offsets else use.video_id)
        self._named = {use: [each for each in found if len(namers[each]) == 1] for use, found in self._named.items()}
        self._named_texts = {member for members in self._named.values() for member in members}

    def _files_named(self, paths: Iterable[str]) -> list[Member]:
        """The files of timed text that the bank names itself, where just one fits."""
        found = []
        for parts in sorted(map(parts_of, paths)):
            alike = {parts_of(member.path): member for member in self._by_name.get(parts[-1], ())}
            fitting = [member for own, member in alike.items() if own[-len(parts) :] == parts[-len(own) :]]
            found += [alike[parts]] if parts in alike else fitting if len(fitting) == 1 else []
        return found

    def _is_exact(self, use: Use) -> bool:
        """Whether the id is the path of all its files, which no other question could then have a better claim to."""
        parts, match = parts_of(use.video_id), self._matches[use]
        paths = [parts_of(member.path.rpartition(".")[0]) for member in self._texts.texts.get(use, ())]
        if match.source is None:
            return not self._listing.sources and len(parts) == 1 and set(paths) <= {parts}
        if use in self._named:
            return False
        is_the_file = extension_of(use.video_id) in ("", match.source.extension)
        return is_the_file and len(parts) == 1 and {match.source.parts, *paths} == {parts}

    def _plan(self, use: Use, needs: Needs, has_videos: bool) -> _Plan:
        match = self._matches[use]
        named = self._named.get(use, [])
        # A file that the bank names is the subtitles of those questions' video, whatever it is called.
        others = [member for member in self._texts.texts.get(use, ()) if member not in self._named_texts]
        if match.is_ambiguous:
            return _Plan(problem=match.problem)
        if not match.source:
            if not (named or others):
                return _Plan(problem=match.problem, is_missing=True)
            if has_videos and not self._settings.allow_text_only:
                cause = match.problem or f'the video "{use.video_id}" is missing'
                advice = wording.turn_on("--allow-text-only")
                return _Plan(problem=f"{cause}. To ask on its timed text alone, {advice}", is_missing=True)
        if needs.fault or len(needs.offsets) > 1:
            cause = needs.fault or "its questions give its subtitles different offsets"
            return _Plan(problem=f'the video "{use.video_id}": {cause}')
        if lacking := sorted(path for path in needs.text_files if set(named).isdisjoint(self._files_named([path]))):
            if not (named or others or self._settings.ask_anyway):
                cause = "no JSON, SRT or VTT file is plainly that"
                return _Plan(problem=_without_text(use.video_id, lacking[0], cause))
            self._note("{} file(s) of timed text that the bank names are missing or unclear", *lacking)
        is_timed = needs.has_times or named or others
        if match.source and match.source.is_frames and is_timed and self._settings.frame_rate is None:
            where = wording.given_with("--frame-rate")
            cause = f"its clips, evidence or timed text are in seconds, so give its frames a second {where}"
            return _Plan(problem=f"{match.source.path} is a folder of frames, and {cause}")
        offset = next(iter(needs.offsets), None)
        texts = [*((member, offset) for member in named), *((member, None if named else offset) for member in others)]
        return _Plan(match.source, tuple(texts), named=tuple(named))

    def _video(self, video_id: str, plan: _Plan) -> Video:
        is_excerpt = any(offset is not None for _, offset in plan.texts)
        video = Video(video_id, self._cues(plan), is_excerpt=is_excerpt, problem=plan.problem)
        if plan.named and not (video.cues or self._settings.ask_anyway) and self._strays.keys() >= {*plan.named}:
            return Video(video_id, problem=_without_text(video_id, plan.named[0].path, "that file holds none"))
        if (source := plan.source) is None:
            return video
        if sum(file.size for file in source.files) > limits.MAX_VIDEO_BYTES:
            message = f"{self._path}: {source.path}: the video is larger than {limits.MAX_VIDEO_BYTES >> 30} GiB"
            raise InvalidInputError(message, reason="TOO_LARGE")
        if not source.is_frames:
            return video._replace(file=source.path)
        try:
            series = frames.in_order(source.files)
        except BadValueError as error:
            return Video(video_id, problem=f"{source.path}: {error}")
        if self._settings.frame_rate is None:
            rate = f"{frames.DEFAULT_RATE:g} frame a second; if that is wrong, set {wording.option('--frame-rate')}"
            self._note(f"{{}} folder(s) of frames are taken to have {rate}", source.path)
        if frames.has_gaps(series):
            self._note("{} folder(s) of frames have gaps in their numbers, which take no time", source.path)
        return video._replace(file=source.path, frames=[frame.path for frame in series])

    def _cues(self, plan: _Plan) -> list[Cue]:
        cues: list[Cue] = []
        ids: Counter[str] = Counter()
        for member, offset in plan.texts:
            try:
                added = read_timed_file(File.of(member, self._decoder))
            except StrayFileError as error:
                self._strays[member] = error
                self._note("skipped {} file(s) that hold no timed text", member.path)
                continue
            ids.update(cue.id for cue in walk(added))
            check_cues(ids.total(), member.name)
            if repeated := [node_id for node_id, uses in ids.items() if node_id and uses > 1]:
                message = f'{member.name}: the id "{repeated[0]}" is used twice in one video'
                raise InvalidInputError(message, reason="REPEATED_ID")
            cues += (moved := _moved_back(added, offset) if offset else added)
            if not added:
                self._note("{} file(s) hold no text", member.path)
            elif not moved:
                self._note("{} file(s) of timed text end before the offset that the bank gives them", member.path)
        return cues

    def _nothing_matches(self, plans: dict[Use, _Plan]) -> InvalidInputError:
        listing = self._listing
        files = [each.path for each in listing.sources] + [each.path for each in listing.texts]
        files = files or [each.path for each in listing.others]
        causes = list(dict.fromkeys(plan.problem for plan in plans.values() if plan.problem))
        return InvalidInputError(
            f"{self._path}: it holds none of the bank's videos. A video's name, less its extension, must be its id. "
            f"Video ids: {_some(sorted({use.video_id for use in plans}))}. Files: {_some(files)}"
            + "".join(f"\n{cause[0].upper()}{cause[1:]}" for cause in causes[:5]),
            reason="NO_MATERIALS",
        )


def _without_text(video_id: str, path: str, cause: str) -> str:
    named = f"the bank names {path} as its timed text, and {cause}"
    return f'the video "{video_id}": {named}. To ask without it, {wording.turn_on("--ask-anyway")}'


def _by_listed_id(plans: dict[Use, _Plan]) -> dict[str, _Plan]:
    """An id has one entry, unless its task types get different files. Then each has its own, and the id has none."""
    by_id: dict[str, dict[str, _Plan]] = defaultdict(dict)
    for use, plan in plans.items():
        by_id[use.video_id][use.task_type] = plan
    listed = {}
    for video_id, by_type in by_id.items():
        if len(set(by_type.values())) == 1:
            listed[video_id] = next(iter(by_type.values()))
        else:
            listed |= {typed_id(video_id, task_type): plan for task_type, plan in by_type.items()}
    return listed


def _are_copies(sources: Sequence[Source]) -> bool:
    def content(source: Source) -> bytes:
        found = hashlib.sha256()
        for chunk in (chunk for file in source.files for chunk in file.chunks(CHUNK_BYTES)):
            found.update(chunk)
        return found.digest()

    sizes = {tuple(file.size for file in source.files) for source in sources}
    return len(sizes) == 1 and len(set(map(content, sources))) == 1


def _moved_back(cues: Iterable[Cue], seconds: float) -> list[Cue]:
    """Without those that are over by then."""
    return [
        Cue(
            start=round(max(cue.start - seconds, 0), 6),
            end=round(cue.end - seconds, 6),
            text=cue.text,
            id=cue.id,
            children=_moved_back(cue.children, seconds),
        )
        for cue in cues
        if cue.end > seconds or cue.start == seconds
    ]


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (", …" if len(names) > 3 else "") or "none"
