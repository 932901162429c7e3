"""Finds each video's file and timed text in a folder or a zip."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from hardbank.clients.formats.containers.file_sets import Member, open_files
from hardbank.clients.formats.materials.timed_text import SUFFIXES, read_timed_text, walk
from hardbank.shared import limits
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.text_files import Decoder
from hardbank.v1.materials_pb2 import Cue

_VIDEO_SUFFIX = re.compile(
    r"\.(?:mp4|m4v|mov|3g[p2]|mkv|webm|avi|flv|f4v|wmv|asf|mpe?g|vob|ts|m2?ts|og[gv]|gif|mxf|nut|rm(?:vb)?|dv|ivf|y4m)\Z",
    re.IGNORECASE,
)


class Video(NamedTuple):
    video_id: str
    cues: list[Cue]
    file: str  # The path of its video file in the folder or zip. Empty for timed text alone.


def read_materials(
    path: Path, video_ids: Collection[str], warn: Callable[[str], None], encoding: str | None = None
) -> Iterator[Video]:
    """Each video that has a file or timed text, in id order. Raises InvalidInputError while it is iterated.

    Give all the ids of the bank: without the id `v1_2`, the file `v1_2.srt` belongs to `v1`.
    """
    decoder = Decoder(encoding)
    with open_files(path) as members:
        if skipped := [member.path for member in members if not _is_material(member)]:
            warn(f"{path}: skipped {len(skipped):,} file(s) that are not video, JSON, SRT or VTT: {_some(skipped)}")
        files = _by_video(members, video_ids, warn)
        if not files:
            raise _nothing_matches(path, members, video_ids)
        texts = {video_id: list(filter(_is_timed_text, group)) for video_id, group in files.items()}
        if sum(member.size for group in texts.values() for member in group) > limits.MAX_UNPACKED_BYTES:
            limit = limits.MAX_UNPACKED_BYTES // 2**30
            raise InvalidInputError(f"{path}: its timed text is larger than {limit} GiB", reason="TOO_LARGE")
        chosen = _video_files(files, warn)
        silent = []
        for video_id in sorted(files):
            if (cues := _cues(texts[video_id], decoder)) or video_id in chosen:
                yield Video(video_id, cues, chosen.get(video_id, ""))
            else:
                silent.append(video_id)
        decoder.report(warn)
        if silent:
            warn(f"{path}: the files of {len(silent):,} video(s) hold no text: {_some(silent)}")


def _is_timed_text(member: Member) -> bool:
    return member.path.lower().endswith(SUFFIXES)


def _is_video(member: Member) -> bool:
    return _VIDEO_SUFFIX.search(member.path) is not None


def _is_material(member: Member) -> bool:
    return _is_timed_text(member) or _is_video(member)


def _video_files(files: dict[str, list[Member]], warn: Callable[[str], None]) -> dict[str, str]:
    chosen = {}
    unused = []
    for video_id, group in files.items():
        if ranked := sorted(filter(_is_video, group), key=partial(_distance, video_id)):
            if ranked[0].size > limits.MAX_VIDEO_BYTES:
                message = f"{ranked[0].name}: the video is larger than {limits.MAX_VIDEO_BYTES >> 30} GiB"
                raise InvalidInputError(message, reason="TOO_LARGE")
            chosen[video_id] = ranked[0].path
            unused += [member.path for member in ranked[1:]]
    if unused:
        warn(f"skipped {len(unused):,} video file(s), since another fits the same video id: {_some(unused)}")
    return chosen


def _distance(video_id: str, member: Member) -> tuple[bool, int, bool]:
    """Puts first the file that the id names in full, then `v1.mp4` before `v1_preview.mp4`, and a GIF last."""
    path = "/" + _normal(member.path)
    stem = _VIDEO_SUFFIX.sub("", path.rpartition("/")[2])
    return not path.endswith("/" + _normal(video_id)), len(stem), path.lower().endswith(".gif")


def _by_video(
    members: Sequence[Member], video_ids: Collection[str], warn: Callable[[str], None]
) -> dict[str, list[Member]]:
    owners = _owners(video_ids)
    files = defaultdict(list)
    unclear = []
    for member in filter(_is_material, members):
        found = next((owners[stem] for stem in _stems(member.path) if stem in owners), [])
        if len(found) == 1:
            files[found[0]].append(member)
        elif found:
            unclear.append(member.path)
    if unclear:
        warn(f"skipped {len(unclear):,} file(s) whose name fits several video ids: {_some(unclear)}")
    return files


def _owners(video_ids: Collection[str]) -> dict[str, list[str]]:
    """The ids that each stem can stand for. "clips/a.mp4" also goes by "clips/a", "a.mp4" and "a"."""
    owners = defaultdict(list)
    paths = {video_id: _normal(video_id) for video_id in video_ids if video_id}
    for video_id, path in paths.items():
        parts = path.split("/")
        tails = {"/".join(parts[start:]) for start in range(len(parts))}
        for stem in tails | {_VIDEO_SUFFIX.sub("", tail) for tail in tails}:
            owners[stem].append(video_id)
    return {**owners, **{path: [video_id] for video_id, path in paths.items()}}


def _stems(path: str) -> Iterator[str]:
    """The starts of the file's name that could be an id, longest first, each with its folders and then without."""
    *folders, name = _normal(path).split("/")
    for mark in reversed(list(re.finditer(r"[._]", name[: limits.MAX_ID_LENGTH + 1]))):
        for start in range(max(0, len(folders) - limits.MAX_TREE_DEPTH), len(folders) + 1):
            yield "/".join([*folders[start:], name[: mark.start()]])


def _normal(path: str) -> str:
    """macOS stores accents apart from their letters."""
    return unicodedata.normalize("NFC", path).replace("\\", "/")


def _cues(members: Sequence[Member], decoder: Decoder) -> list[Cue]:
    cues: list[Cue] = []
    ids: Counter[str] = Counter()
    for member in members:
        added = read_timed_text(decoder.decode(member.read(), member.name), member.name)
        ids.update(cue.id for cue in walk(added))
        if ids.total() > limits.MAX_CUES_PER_VIDEO:
            limit = limits.MAX_CUES_PER_VIDEO
            raise InvalidInputError(f"{member.name}: a video can have {limit:,} cues", reason="TOO_LARGE")
        if repeated := [node_id for node_id, uses in ids.items() if node_id and uses > 1]:
            message = f'{member.name}: the id "{repeated[0]}" is used twice in one video'
            raise InvalidInputError(message, reason="REPEATED_ID")
        cues += added
    return cues


def _nothing_matches(path: Path, members: Sequence[Member], video_ids: Collection[str]) -> InvalidInputError:
    names = [member.path for member in filter(_is_material, members)] or [member.path for member in members]
    return InvalidInputError(
        f'{path}: no video, JSON, SRT or VTT file has a name that starts with a video id and then "." or "_". '
        f"Video ids: {_some(sorted(filter(None, video_ids)))}. Files: {_some(names)}",
        reason="NO_MATERIALS",
    )


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (", …" if len(names) > 3 else "") or "none"
