"""Finds where streams were joined end to end, after which a time no longer names one frame."""

from typing import Any

import av

from hardbank.services.materials.video.decoder import microseconds
from hardbank.services.materials.video.facts import MICROSECONDS, BadVideoError

# The demuxers whose files are meant to be joined by copying their bytes, so a part may start between keyframes.
_STREAMS = ("mpegts", "mpeg", "flv", "ogg")
WRAPPING = ("mpegts", "mpeg")  # Their clocks run without a pause, and start again every 26.5 hours.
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
        self._reached = -(2**63)  # By any track. Sound that goes on under a still picture is no jump.
        self._first = self._last = self._frames = 0
        self._jump = (0, 0)  # The longest step of the clock, and the last frame before it.
        self._read_to = 0
        self._keyframe: int | None = None  # When the latest is shown.

    def take(self, packet: "av.Packet[Any]") -> None:
        self._read_to = max(self._read_to, (packet.pos or self._read_to) + packet.size)
        may_be_join = self._starts_again(packet) or self._demuxer in _STREAMS
        if packet.dts is None or packet.is_discard:
            return
        time = microseconds(packet.dts, packet.time_base)
        if self._frames:
            self._jump = max(self._jump, (time - self._reached, self._last))
        self._reached = max(self._reached, time)
        if packet.stream_index != self._video_index:
            return
        if not self._frames:
            self._first = self._last = time
        if may_be_join and time < self._last - _BACK:
            raise BadVideoError(f"its clock goes back {self._after(self._last)}, {_REMEDY}")
        self._last, self._frames = time, self._frames + 1

    def finish(self, size: int) -> None:
        """Takes the size of the file."""
        step, time = self._jump
        usual = max(self._last - self._first - step, 0) / max(self._frames - 2, 1)
        # The other containers store no frames while the picture is still.
        if self._demuxer in WRAPPING and step > max(_FORWARD, _USUAL_STEPS * usual) and usual:
            raise BadVideoError(f"its clock jumps {step / MICROSECONDS:,.0f} s {self._after(time)}, {_REMEDY}")
        if self._demuxer in ("mpegts", "flv") and size - self._read_to > max(_UNREAD_SHARE * size, _UNREAD_BYTES):
            raise BadVideoError(
                f"its video track ends {self._after(self._last)}, long before the file does, as when recordings are "
                "joined end to end. Encode the recordings again as one"
            )

    def _starts_again(self, packet: "av.Packet[Any]") -> bool:
        """Whether it is a keyframe that is no later than the one before. Other frames' times are often just guessed."""
        if packet.stream_index != self._video_index or not packet.is_keyframe or packet.is_discard:
            return False
        earlier, self._keyframe = self._keyframe, packet.pts
        return earlier is not None and packet.pts is not None and packet.pts <= earlier

    def _after(self, time: int) -> str:
        return f"after {(time - self._first) / MICROSECONDS:.1f} s"
