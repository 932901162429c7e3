"""Which verdicts keep a question, and what a verdict holds for."""

from hardbank.shared.hashing import digest
from hardbank.v1 import verdict_pb2 as pb
from hardbank.v1.verdict_pb2 import Entry, Verdict, VerdictKind

KEPT = (pb.VERDICT_KIND_PASSED, pb.VERDICT_KIND_FLIP_SKIPPED)
FILLS_THE_BANK = (*KEPT, pb.VERDICT_KIND_PENDING_REVIEW)  # No refill makes up for these.


def decided(kind: VerdictKind.ValueType, reason: str, so_far: Verdict | None = None) -> Verdict:
    """A verdict that carries on the picks and grade of `so_far`."""
    verdict = Verdict()
    if so_far is not None:
        verdict.CopyFrom(so_far)
    verdict.kind, verdict.reason, verdict.kept = kind, reason, kind in KEPT
    return verdict


def question_hash(entry: Entry) -> str:
    question = entry.question
    asked = (question.question, question.options, question.answer, question.video_id, question.clip)
    return digest(*asked, entry.material_id, entry.axis, question.mirror)
