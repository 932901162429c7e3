"""Which verdicts keep a question."""

from hardbank.v1.verdict_pb2 import VERDICT_KIND_FLIP_SKIPPED, VERDICT_KIND_PASSED, Verdict, VerdictKind

KEPT = (VERDICT_KIND_PASSED, VERDICT_KIND_FLIP_SKIPPED)


def decided(kind: VerdictKind.ValueType, reason: str, so_far: Verdict | None = None) -> Verdict:
    """A verdict that carries on the picks and grade of `so_far`."""
    verdict = Verdict()
    if so_far is not None:
        verdict.CopyFrom(so_far)
    verdict.kind, verdict.reason, verdict.kept = kind, reason, kind in KEPT
    return verdict
