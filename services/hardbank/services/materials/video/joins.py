"""Finds where streams were joined end to end, after which a time no longer names one frame."""

from typing import Any

import av

from hardbank.services.materials.video.decoder import microseconds
from hardbank.services.materials.video.facts import MICROSECONDS, BadVideoError

# The demuxers whose files can be joined by copying their bytes, each part with its own clock.
JOINABLE = ("mpegts", "mpeg", "flv", "ogg")
_BACK = MICROSECONDS // 10  # MPEG-PS stamps only some frames, so the others' times can be a little off.
_FORWARD = 10 * MICROSECONDS
_USUAL_STEPS = 20
_UNREAD_SHARE = 0.2
_UNREAD_BYTES = 2048
_REMEDY = "as when recordings are joined end to end. Encode it again as one, such as with `ffmpeg -i FILE whole.mp4`"


class JoinCheck:
    """Takes a file's packets in order. Raises BadVideoError at a join."""

    def __init__(self, demuxer: str, video_index: int) -> None:
        self._demuxer, self._video_index = demuxer, video_index
        self._reached = 0  # By any track. Sound that goes on under a still picture is no jump.
        self._first = self._last = self._frames = 0
        self._jump = (0, 0)  # The longest step of the clock, and the last frame before it.
        self._read_to = 0

    def take(self, packet: "av.Packet[Any]") -> None:
        self._read_to = max(self._read_to, (packet.pos or self._read_to) + packet.size)
        if packet.dts is None:
            return
        time = microseconds(packet.dts, packet.time_base)
        if self._frames:
            self._jump = max(self._jump, (time - self._reached, self._last))
        self._reached = max(self._reached, time)
        if packet.stream_index != self._video_index:
            return
        if not self._frames:
            self._first = self._last = time
        if time < self._last - _BACK:
            raise BadVideoError(f"its clock goes back {self._after(self._last)}, {_REMEDY}")
        self._last, self._frames = time, self._frames + 1

    def finish(self, size: int) -> None:
        """Takes the size of the file."""
        if self._demuxer not in ("mpegts", "mpeg"):  # The others store no frames while the picture is still.
            return
        step, time = self._jump
        usual = max(self._last - self._first - step, 0) / max(self._frames - 2, 1)
        if step > max(_FORWARD, _USUAL_STEPS * usual) and usual:
            raise BadVideoError(f"its clock jumps {step / MICROSECONDS:,.0f} s {self._after(time)}, {_REMEDY}")
        if self._demuxer == "mpegts" and size - self._read_to > max(_UNREAD_SHARE * size, _UNREAD_BYTES):
            raise BadVideoError(
                f"its video track ends {self._after(self._last)}, long before the file does, as when recordings with "
                "different tracks are joined end to end. Encode the recordings again as one"
            )

    def _after(self, time: int) -> str:
        return f"after {(time - self._first) / MICROSECONDS:.1f} s"
