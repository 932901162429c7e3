"""Which times a request for frames means, and how its frames are labelled. Times are microseconds."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from hardbank.services.materials.video.facts import MICROSECONDS
from hardbank.shared.domain.questions import is_stretch
from hardbank.shared.errors import InvalidInputError, PreconditionError
from hardbank.v1.materials_pb2 import Frame, GetFramesRequest

_MAX_FRAMES = 256
_DEFAULT_SIDE = 512
_MIN_SIDE = 16
_MAX_SIDE = 4096
# Pictures often start a moment after the sound, and a player shows the first one meanwhile.
_LEAD_IN_SECONDS = 0.25


def check_request(request: GetFramesRequest) -> None:
    fault = None
    if bool(request.times) == bool(request.count) or not 0 < (request.count or len(request.times)) <= _MAX_FRAMES:
        fault = f"give either 1 to {_MAX_FRAMES} times, or a count from 1 to {_MAX_FRAMES}"
    elif not all(map(math.isfinite, request.times)):
        fault = "a time must be a finite number of seconds"
    elif request.max_side and not _MIN_SIDE <= request.max_side <= _MAX_SIDE:
        fault = f"max_side must be from {_MIN_SIDE} to {_MAX_SIDE}"
    elif not is_stretch(request.clip.start, request.clip.end):
        fault = f"the clip from {request.clip.start:g} s to {request.clip.end:g} s is no stretch of time"
    if fault:
        raise InvalidInputError(fault, reason="BAD_FRAME_REQUEST")


def media_error(name: str, cause: object) -> PreconditionError:
    return PreconditionError(f"{name}: {cause}", reason="MEDIA_ERROR")


@dataclass(frozen=True)
class Sampling:
    request: GetFramesRequest
    name: str
    duration: float

    @property
    def max_side(self) -> int:
        return self.request.max_side or _DEFAULT_SIDE

    def times(self) -> list[int]:
        start, end = self._bounds()
        count = self.request.count
        wanted = self.request.times or [start + (end - start) * (part + 0.5) / count for part in range(count)]
        first = round(start * MICROSECONDS)
        last = max(round(end * MICROSECONDS) - 1, first)  # A frame that starts as the clip ends is not in it.
        return [min(round(min(max(time, start), end) * MICROSECONDS), last) for time in wanted]

    def arrange(self, found: Mapping[int, Frame]) -> list[Frame]:
        """Takes the frame for each of `times`."""
        start, end = self._bounds()
        frames = [found[time] for time in self.times()]
        if self.request.count:
            frames = list({frame.time: frame for frame in frames}.values())
        for frame in frames:
            if frame.time > end + _LEAD_IN_SECONDS:
                raise media_error(self.name, f"its pictures start at {frame.time:g} s, after the clip ends")
            frame.time = min(max(frame.time, start), end)
        return frames

    def _bounds(self) -> tuple[float, float]:
        if not self.request.HasField("clip"):
            return 0, self.duration
        clip = self.request.clip
        if clip.start > self.duration:
            raise media_error(self.name, f"it ends at {self.duration:g} s, before the clip starts at {clip.start:g} s")
        return clip.start, min(clip.end, self.duration)
