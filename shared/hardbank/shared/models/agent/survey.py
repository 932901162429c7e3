"""What a model has been shown of a clip, and what is left before it has seen the whole."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence

from hardbank.shared.config.settings import Profile
from hardbank.shared.domain.whole_clip import Worded, is_about_speech, needs_whole_clip
from hardbank.shared.models.footage import Footage, line_tokens, seconds
from hardbank.shared.names import counted
from hardbank.v1.materials_pb2 import NODE_KIND_CLIP, Node

# A short clip is surveyed more closely than `survey_seconds`: in this many frames, but at most one a second.
_FRAMES_OF_A_SHORT_CLIP = 24
_ROUNDING = 1e-6


class Survey:
    """The whole clip is all of its text, and frames no more than `spacing` seconds apart."""

    def __init__(self, footage: Footage, profile: Profile) -> None:
        self._footage = footage
        self._span = span = footage.span
        self._with_frames = profile.sees_frames and footage.material.has_video
        self._read: set[str] = set()
        self.spacing = min(profile.survey_seconds, max((span.end - span.start) / _FRAMES_OF_A_SHORT_CLIP, 1))
        self.frame_times: list[float] = []
        self.forgotten = False  # Something left the model's context that it had no note of.

    def add(self, times: Iterable[float], lines: Iterable[Node]) -> None:
        """Only for what was in a request that the model replied to."""
        self.frame_times = sorted({*self.frame_times, *times})
        self._read.update(node.node_id for node in lines)

    def times_left(self, after: Sequence[float] = ()) -> list[float]:
        """The fewest further frames that close every gap, once those at the times `after` have been shown too."""
        span, seen, left = self._span, sorted([*self.frame_times, *after]), []
        reached = span.start - self.spacing / 2
        while self._with_frames and reached + self.spacing / 2 < span.end - _ROUNDING:
            at = bisect_right(seen, reached + self.spacing + _ROUNDING)
            if at and seen[at - 1] > reached:
                reached = seen[at - 1]
            else:
                reached = min(reached + self.spacing, span.end)
                left.append(reached)
        return left

    def pages_left(self, tokens: int) -> list[list[Node]]:
        """The unread lines, in pages of so many tokens."""
        pages: list[list[Node]] = []
        free = 0
        for node in self._lines_left():
            if line_tokens(node) > free:
                pages.append([])
                free = tokens
            pages[-1].append(node)
            free -= line_tokens(node)
        return pages

    def left(self) -> str:
        """What could still be shown, in words. Empty when nothing."""
        frames, lines = len(self.times_left()), len(self._lines_left())
        parts = [f"{counted(frames, 'frame')} {seconds(self.spacing)} s apart"] if frames else []
        return " and ".join(parts + ([f"{counted(lines, 'line')} of text"] if lines else []))

    def out_of_reach(self, asked: Worded) -> str:
        """Why no further step would let the question's key stand, or ""."""
        if not needs_whole_clip(asked):
            return ""
        if self.forgotten:
            return "its notes did not fit in its context; raise context_tokens"
        if self._with_frames or not self._footage.material.has_video or is_about_speech(asked):
            return ""
        lines = self._footage.lines
        untold = sum(node.end - node.start for node in self._footage.nodes if _is_untold(node, lines))
        if untold > self.spacing:
            return f"the model has no vision, and {untold:.0f} s of the video have no text; add a captioner"
        return ""

    def _lines_left(self) -> list[Node]:
        return [node for node in self._footage.lines if node.node_id not in self._read]


def _is_untold(node: Node, lines: Sequence[Node]) -> bool:
    return (
        node.kind == NODE_KIND_CLIP
        and not node.text
        and not any(line.start <= node.start and node.end <= line.end for line in lines)
    )
