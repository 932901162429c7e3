"""The videos and timed text of a dataset folder, and what its tasks cannot show."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from hardbank.clients.formats.materials.columns import needs_of
from hardbank.shared import wording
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
    manifest = {"questions": own, "videos": entries, "unshown": _unshown(questions, videos)}
    return files | {MANIFEST: json.dumps(manifest, ensure_ascii=False).encode()}


def _unshown(questions: Iterable[Question], videos: Mapping[str, Video] | None) -> dict[str, str]:
    """By the question's id, a kind of material that it plainly needs and that hardbank did not read."""
    found = {}
    for question in questions:
        kinds = [need.kind for need in unmet_needs(question) if need.is_plain]
        is_unlisted = videos is not None and listed_id(question, videos) not in videos
        if is_unlisted and any(needs.text_files for needs in needs_of([question]).values()):
            kinds.append("timed text")
        if kinds:
            found[question.question_id] = min(kinds)
    return found


def not_shown(questions: Sequence[Question], videos: Mapping[str, Video] | None = None) -> list[str]:
    """A sentence for each thing that questions need and that the dataset's tasks cannot show.

    Without `videos`, it does not look for missing ones.
    """
    found = (
        {}
        if videos is None
        else {each.question_id: videos.get(listed_id(each, videos)) for each in questions if each.video_id}
    )
    notes = []
    if lacking := [name for name, video in found.items() if not video]:
        notes.append(
            f"The dataset lacks the video of {counted(len(lacking), 'question')}, such as {some(lacking[:3])}. "
            "Its tasks for Inspect, lmms-eval and VLMEvalKit stop until HARDBANK_VIDEOS names a folder that has them. "
            f"{wording.either('--materials or --with-videos', 'A download with videos')} copies them in, "
            "with their timed text."
        )
    if faulty := {name: video.problem for name, video in found.items() if video and video.problem}:
        name, problem = next(iter(faulty.items()))
        notes.append(
            f"The video of {counted(len(faulty), 'question')} cannot be used, so the tasks for Inspect, lmms-eval and "
            f"VLMEvalKit stop. Mend the materials and export again. For {name}: {problem}."
        )
    if pictured := sum(_has_pictures(each, found.get(each.question_id)) for each in questions):
        notes.append(
            f"The tasks for lm-eval show only text, and a video or an image belongs to {counted(pictured, 'question')}."
        )
    needs = Counter(_unshown(questions, videos).values())
    with_text = wording.either("Export with --materials.", "Download it with videos.")
    notes += [
        f"No task can show the {kind} that is named in {counted(count, 'question')}. "
        + (with_text if kind == "timed text" else "A check of the bank says how to supply it.")
        for kind, count in sorted(needs.items())
    ]
    return notes


def _has_pictures(question: Question, video: Video | None) -> bool:
    is_text_alone = video is not None and not video.chunks and not video.problem
    return bool(question.images or (question.video_id and not is_text_alone))
