"""Sorts the files of a folder or zip into videos, timed text and the rest."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hardbank.clients.formats.containers.file_sets import Member
from hardbank.clients.formats.materials.timed_text import SUFFIXES

VIDEO_SUFFIX = re.compile(
    r"\.(?:mp4|m4v|mov|3g[p2]|mkv|webm|avi|flv|f4v|wmv|asf|mpe?g|vob|ts|m2?ts|og[gv]|gif|mxf|nut|rm(?:vb)?|dv|ivf|y4m)\Z",
    re.IGNORECASE,
)
_PICTURES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff")
_INNER_NAMES = ("video", "frames")
_NUMBERED = re.compile(r"[0-9][^/]*\.[^./]+\Z")

Parts = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Source:
    """A video file, or a folder of numbered pictures."""

    path: str
    parts: Parts  # Its folders and its name, less the extension.
    files: Sequence[Member]
    is_frames: bool = False

    @property
    def extension(self) -> str:
        return extension_of(self.path)

    @property
    def outer_parts(self) -> Parts:
        """Those of the folder that names it, as in ID/video.mp4 and ID/frames/. Otherwise its own."""
        return self.parts[:-1] if len(self.parts) > 1 and self.parts[-1].lower() in _INNER_NAMES else self.parts


class Listing:
    def __init__(self, path: Path, members: Sequence[Member]) -> None:
        whole = path.resolve()
        # The name of the folder that the paths start in, which may be the last folder of an id.
        self.root = _normal(
            whole.stem if path.suffix.lower() == ".zip" else (whole if path.is_dir() else whole.parent).name
        )
        self.videos: list[Source] = []
        self.texts: list[Member] = []
        self.others: list[Member] = []
        frames = defaultdict(list)
        for member in members:
            if VIDEO_SUFFIX.search(member.path):
                self.videos.append(Source(member.path, parts_of(member.path), [member]))
            elif member.path.lower().endswith(SUFFIXES):
                self.texts.append(member)
            elif not member.path.lower().endswith(_PICTURES):
                self.others.append(member)
            elif _NUMBERED.search(member.path) and parts_of(folder := member.path.rpartition("/")[0]):
                frames[folder].append(member)
        self.frame_folders = [Source(path, parts_of(path), files, True) for path, files in frames.items()]
        self.sources = [*self.videos, *self.frame_folders]
        self._counts = Counter(source.parts[:-1] for source in self.sources)

    def is_alone(self, source: Source) -> bool:
        """Whether its folder holds no other video."""
        return self._counts[source.parts[:-1]] == 1


def parts_of(path: str) -> Parts:
    """The folders and the name of a path or a video id, without a video's extension."""
    return tuple(part for part in _normal(VIDEO_SUFFIX.sub("", path.strip())).split("/") if part not in ("", ".", ".."))


def extension_of(path: str) -> str:
    return found[0].lower() if (found := VIDEO_SUFFIX.search(path.strip())) else ""


def _normal(path: str) -> str:
    """macOS stores accents apart from their letters."""
    return unicodedata.normalize("NFC", path).replace("\\", "/")
