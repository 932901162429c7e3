"""Stretches of time in a video."""

from hardbank.v1.question_pb2 import Clip


def overlaps(start: float, end: float, clip: Clip) -> bool:
    """Touching at an end is no overlap, unless one of the two is a mere instant."""
    if start == end or clip.start == clip.end:
        return start <= clip.end and clip.start <= end
    return start < clip.end and clip.start < end
