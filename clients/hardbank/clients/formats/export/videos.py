"""The videos and timed text of a dataset folder, and what its tasks cannot show."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import NamedTuple

from hardbank.clients.formats.containers.file_sets import CHUNK_BYTES, Member, open_files
from hardbank.clients.formats.containers.values import located
from hardbank.clients.formats.materials import frames
from hardbank.clients.formats.materials.reader import read_materials
from hardbank.clients.formats.materials.settings import MaterialSettings
from hardbank.clients.formats.materials.timed_text import walk
from hardbank.shared.domain.material_ids import listed_id
from hardbank.shared.domain.needs import unmet_needs
from hardbank.shared.hashing import digest
from hardbank.shared.names import counted, some
from hardbank.v1.question_pb2 import Question

MANIFEST = "videos.manifest"  # JSON, under a name that no reader takes for a part of the bank.
Chunks = Callable[[], Iterable[bytes]]


class Video(NamedTuple):
    """What an export has for one video id. The file is read only as it is written."""

    chunks: Chunks | None = None
    suffix: str = ""
    text: Sequence[tuple[float, float, str]] = ()
    problem: str = ""


@contextmanager
def from_files(
    path: Path,
    questions: Sequence[Question],
    warn: Callable[[str], None],
    encoding: str | None,
    settings: MaterialSettings,
) -> Iterator[dict[str, Video]]:
    """The videos in a folder or zip, matched as for a campaign. They can be read until the context ends."""
    found = list(read_materials(path, questions, warn, encoding, settings))
    with open_files(path) as members:
        files = {member.path: member for member in members}
        videos = {}
        for each in found:
            video = Video(
                text=[(cue.start, cue.end, cue.text) for cue in walk(each.cues) if cue.text], problem=each.problem
            )
            if each.frames:
                pictures, rate = [files[name] for name in each.frames], settings.frame_rate or frames.DEFAULT_RATE
                video = video._replace(chunks=partial(_packed, pictures, rate), suffix=".mov")
            elif each.file:
                suffix = PurePosixPath(each.file).suffix.lower()
                video = video._replace(chunks=partial(files[each.file].chunks, CHUNK_BYTES), suffix=suffix)
            videos[each.video_id] = video
        yield videos


def _packed(pictures: Sequence[Member], rate: float) -> Iterator[bytes]:
    with TemporaryDirectory(prefix="hardbank-frames-") as scratch:
        with located(pictures[0].name.rpartition("/")[0]):
            frames.pack(pictures, rate, Path(scratch, "frames.mov"))
        with open_files(Path(scratch)) as (packed,):
            yield from packed.chunks(CHUNK_BYTES)


def video_files(questions: Sequence[Question], videos: Mapping[str, Video]) -> dict[str, bytes | Chunks]:
    """The files by their paths, with the manifest that tells the tasks what each question has and lacks."""
    own = {each.question_id: listed_id(each, videos) for each in questions if each.video_id}
    files: dict[str, bytes | Chunks] = {}
    entries = {}
    for name in sorted(videos.keys() & set(own.values())):
        video = videos[name]
        path = f"videos/{digest(name)[:16]}{video.suffix}"  # An id need not be a safe name for a file.
        entries[name] = {"file": video.chunks and path, "text": video.text, "problem": video.problem}
        if video.chunks:
            files[path] = video.chunks
    manifest = {"questions": own, "videos": entries, "unshown": _unshown(questions)}
    return files | {MANIFEST: json.dumps(manifest, ensure_ascii=False).encode()}


def _unshown(questions: Iterable[Question]) -> dict[str, str]:
    """By the question's id, a kind of material that it plainly needs and that hardbank did not read."""
    kinds = ((each, [need.kind for need in unmet_needs(each) if need.is_plain]) for each in questions)
    return {question.question_id: min(own) for question, own in kinds if own}


def not_shown(questions: Sequence[Question], videos: Mapping[str, Video] | None = None) -> list[str]:
    """A sentence for each thing that questions need and that the dataset's tasks cannot show.

    Without `videos`, it does not look for missing ones.
    """
    found = (
        {}
        if videos is None
        else {each.question_id: videos.get(listed_id(each, videos)) for each in questions if each.video_id}
    )
    lacking = [name for name, video in found.items() if not video or video.problem]
    notes = []
    if lacking:
        cause = next((f" ({video.problem})" for video in found.values() if video and video.problem), "")
        notes.append(
            f"The dataset lacks the video of {counted(len(lacking), 'question')}, such as {some(lacking[:3])}{cause}. "
            "Its tasks for Inspect, lmms-eval and VLMEvalKit stop until HARDBANK_VIDEOS names a folder that has them. "
            "--materials or --with-videos copies them in."
        )
    if pictured := sum(bool(each.video_id or each.images) for each in questions):
        notes.append(
            f"The tasks for lm-eval show only text, and a video or an image belongs to {counted(pictured, 'question')}."
        )
    needs = Counter(_unshown(questions).values())
    notes += [
        f"No task can show the {kind} that is named in {counted(count, 'question')}. "
        "A check of the bank says how to supply it."
        for kind, count in sorted(needs.items())
    ]
    return notes
