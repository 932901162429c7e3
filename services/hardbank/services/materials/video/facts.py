"""What is learnt from a video file once, and stored. Times are whole microseconds, so that they compare exactly."""

from typing import NamedTuple

from pydantic import BaseModel

from hardbank.v1.materials_pb2 import Cue

MICROSECONDS = 1_000_000
CHECKS = 2  # Raise it with any new reason to refuse a file, so that stored files are checked again.


class BadVideoError(Exception):
    """Why a file cannot be used, worded to follow its name."""


class Orientation(NamedTuple):
    """The steps that put a picture upright, in their order."""

    transpose: bool = False
    mirror: bool = False
    flip: bool = False


class Facts(BaseModel):
    origin: int  # On the file's own clock. All other times count from here, as a player's do.
    duration: int = 0
    seek_points: list[int] = []  # Keyframes.
    subtitles: list[list[tuple[int, int, str]]] = []  # For each text track: start, end, text.
    pixel_aspect: float = 1
    orientation: Orientation = Orientation()
    content_type: str = ""
    checks: int = 0

    @property
    def seconds(self) -> float:
        return self.duration / MICROSECONDS

    def tracks(self) -> list[list[Cue]]:
        return [
            [Cue(start=start / MICROSECONDS, end=end / MICROSECONDS, text=text) for start, end, text in track]
            for track in self.subtitles
        ]
