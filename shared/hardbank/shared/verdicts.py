"""Which verdicts keep a question."""

from hardbank.v1 import verdict_pb2 as pb
from hardbank.v1.verdict_pb2 import Verdict, VerdictKind

KEPT = (pb.VERDICT_KIND_PASSED, pb.VERDICT_KIND_FLIP_SKIPPED)
FILLS_THE_BANK = (*KEPT, pb.VERDICT_KIND_PENDING_REVIEW)  # No refill makes up for these.


def decided(kind: VerdictKind.ValueType, reason: str, so_far: Verdict | None = None) -> Verdict:
    """A verdict that carries on the picks and grade of `so_far`."""
    verdict = Verdict()
    if so_far is not None:
        verdict.CopyFrom(so_far)
    verdict.kind, verdict.reason, verdict.kept = kind, reason, kind in KEPT
    return verdict
