"""What the cheat gate and the flip gate decide, given the solver's attempts."""

from dataclasses import dataclass

from hardbank.shared.questions import comparable, key_index
from hardbank.shared.verdicts import decided
from hardbank.v1 import verdict_pb2 as pb
from hardbank.v1.question_pb2 import Mirror, Question
from hardbank.v1.verdict_pb2 import Attempt, Critique, Verdict


@dataclass(frozen=True)
class Policy:
    count_no_answer_as_wrong: bool = False
    give_up: bool = False


def cheat_gate(question: Question, attempt: Attempt, policy: Policy) -> Verdict:
    """A miss gives `passed`, which stands unless the flip gate has an axis to test."""
    if attempt.outcome == pb.OUTCOME_ERROR:
        return failed(f"The solver failed: {attempt.detail}.", policy)
    if attempt.outcome == pb.OUTCOME_NO_ANSWER:
        if not policy.count_no_answer_as_wrong:
            return decided(pb.VERDICT_KIND_UNANSWERED, f"The solver gave no answer: {attempt.detail}.")
        reason = f"The solver gave no answer ({attempt.detail}), which this campaign counts as a miss."
        return decided(pb.VERDICT_KIND_PASSED, reason, Verdict(grade=pb.GRADE_WRONG))
    pick = question.options[attempt.choice]
    if attempt.choice == key_index(question):
        reason = f'The solver picked "{pick}", which is the key.'
        return decided(pb.VERDICT_KIND_FILTERED_TOO_EASY, reason, Verdict(grade=pb.GRADE_RIGHT, pick=pick))
    reason = f'The solver picked "{pick}", which is wrong.'
    return decided(pb.VERDICT_KIND_PASSED, reason, Verdict(grade=pb.GRADE_WRONG, pick=pick))


def flip_gate(miss: Verdict, mirror: Mirror, pair_id: str, attempt: Attempt, policy: Policy) -> Verdict:
    so_far = Verdict(grade=miss.grade, pick=miss.pick, mirror=mirror, pair_id=pair_id)
    if attempt.outcome == pb.OUTCOME_ERROR:
        return failed(f"The solver missed it, and then failed on the mirror: {attempt.detail}.", policy, so_far)
    if attempt.outcome == pb.OUTCOME_NO_ANSWER:
        return flip_skipped(so_far, f"it gave no answer to the mirror ({attempt.detail})")
    so_far.mirror_pick = mirror.options[attempt.choice]
    if comparable(so_far.mirror_pick) == comparable(miss.pick):
        reason = f'The solver picked "{miss.pick}" for both the question and its mirror, so it answers by habit.'
        return decided(pb.VERDICT_KIND_FILTERED_NO_FLIP, reason, so_far)
    reason = f'The solver picked "{miss.pick}", which is wrong, and changed to "{so_far.mirror_pick}" on the mirror.'
    return decided(pb.VERDICT_KIND_PASSED, reason, so_far)


def flip_skipped(miss: Verdict, why: str) -> Verdict:
    return decided(pb.VERDICT_KIND_FLIP_SKIPPED, f"The solver missed it. The flip gate was skipped: {why}.", miss)


def held_if_doubted(verdict: Verdict, of_mirror: Critique) -> Verdict:
    """The mirror's writer may ask for a person. That matters only for a question that would be kept."""
    if not (verdict.kept and of_mirror.review_reason):
        return verdict
    reason = f'The writer of its mirror asked for a person: "{of_mirror.review_reason}" {verdict.reason}'
    held = decided(pb.VERDICT_KIND_PENDING_REVIEW, reason, verdict)
    held.review_urgency = of_mirror.review_urgency
    return held


def failed(reason: str, policy: Policy, so_far: Verdict | None = None) -> Verdict:
    """A failure is never a wrong answer."""
    if policy.give_up:
        return decided(pb.VERDICT_KIND_UNANSWERED, f"{reason} The campaign gave up on it.", so_far)
    return decided(pb.VERDICT_KIND_UNDECIDED, reason, so_far)
