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

    def __init__(self, video_index: int) -> None:
        self._video_index = video_index
        self._first = self._last = self._frames = 0
        self._jump = (0, 0)  # The longest step between two frames, and the time before it.
        self._read_to = 0

    def take(self, packet: "av.Packet[Any]") -> None:
        self._read_to = max(self._read_to, (packet.pos or self._read_to) + packet.size)
        if packet.stream_index != self._video_index or packet.dts is None:
            return
        time = microseconds(packet.dts, packet.time_base)
        if not self._frames:
            self._first = self._last = time
        if time < self._last - _BACK:
            raise BadVideoError(f"its clock goes back {self._after(self._last)}, {_REMEDY}")
        self._jump = max(self._jump, (time - self._last, self._last))
        self._last, self._frames = time, self._frames + 1

    def finish(self, transport_bytes: int) -> None:
        """Takes the size of an MPEG-TS file, whose later parts can come as new tracks, or else 0."""
        step, time = self._jump
        usual = (self._last - self._first - step) / max(self._frames - 2, 1)
        if step > max(_FORWARD, _USUAL_STEPS * usual) and usual:
            raise BadVideoError(f"its clock jumps {step / MICROSECONDS:,.0f} s {self._after(time)}, {_REMEDY}")
        if transport_bytes - self._read_to > max(_UNREAD_SHARE * transport_bytes, _UNREAD_BYTES):
            raise BadVideoError(
                f"its video track ends {self._after(self._last)}, long before the file does, as when recordings with "
                "different tracks are joined end to end. Encode the recordings again as one"
            )

    def _after(self, time: int) -> str:
        return f"after {(time - self._first) / MICROSECONDS:.1f} s"
