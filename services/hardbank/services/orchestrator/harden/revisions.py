"""What a person's decision makes of a question and its verdict."""

from hardbank.services.orchestrator.campaign.settings import axis_table
from hardbank.shared.domain.identity import question_hash, shown
from hardbank.shared.domain.reviews import describe_decision
from hardbank.shared.domain.verdicts import decided
from hardbank.v1 import verdict_pb2 as pb
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.review_pb2 import REVIEW_ACTION_APPROVE, REVIEW_ACTION_REJECT, ReviewDecision
from hardbank.v1.verdict_pb2 import Entry, Verdict


def revised(campaign: Campaign, entry: Entry, decision: ReviewDecision) -> Entry | None:
    """The entry that takes its place, or None when the decision changes nothing."""
    if entry.verdict.kind == pb.VERDICT_KIND_NOT_GATED and not entry.verdict.kept:
        return None
    after = Entry()
    after.CopyFrom(entry)
    if decision.action == REVIEW_ACTION_APPROVE:
        verdict = _approved(entry, decision)
    elif decision.action == REVIEW_ACTION_REJECT:
        again = entry.verdict.kind == pb.VERDICT_KIND_REJECTED
        verdict = None if again else decided(pb.VERDICT_KIND_REJECTED, describe_decision(decision), entry.verdict)
    elif decision.review_id in entry.review_ids:  # A later edit undid this one.
        verdict = None
    else:
        _edit(campaign, after, decision)
        verdict = _modified(campaign, entry, after, decision)
    if verdict is None:
        return None
    after.verdict.CopyFrom(verdict)
    after.review_ids.append(decision.review_id)
    return after


def _approved(entry: Entry, decision: ReviewDecision) -> Verdict | None:
    """Approval says that a question is sound, not that it is hard, so it never skips the gates."""
    verdict = entry.verdict
    if verdict.kind == pb.VERDICT_KIND_PENDING_REVIEW and (verdict.grade or decision.review_id in entry.review_ids):
        return decided(pb.VERDICT_KIND_PASSED, describe_decision(decision), verdict)
    if verdict.kind in (pb.VERDICT_KIND_PENDING_REVIEW, pb.VERDICT_KIND_REJECTED):
        return decided(pb.VERDICT_KIND_UNDECIDED, f"{describe_decision(decision)} It goes through the gates.")
    return verdict if verdict.kept and entry.question.key_unconfirmed and not entry.review_ids else None


def _edit(campaign: Campaign, entry: Entry, decision: ReviewDecision) -> None:
    """The question keeps its id and labels, since the edit may have been made on its twin in another bank."""
    question, edit = entry.question, decision.question
    question.question, question.answer = edit.question, edit.answer
    question.options[:] = edit.options
    question.ClearField("evidence")
    question.evidence.extend(edit.evidence)
    question.ClearField("mirror")
    if edit.HasField("mirror"):
        question.mirror.CopyFrom(edit.mirror)
    entry.ClearField("critique")  # It scored the old version.
    entry.ClearField("axis")
    if axis := axis_table(campaign.harden.settings).axis_of(question):
        entry.axis.CopyFrom(axis)
    entry.question_hash = question_hash(entry)
    entry.edits += 1


def _modified(campaign: Campaign, before: Entry, after: Entry, decision: ReviewDecision) -> Verdict:
    if before.verdict.kind == pb.VERDICT_KIND_NOT_GATED:
        return before.verdict
    recorded = any(solver.predictions_id for solver in (campaign.solver, *campaign.panel))
    if recorded and shown(before.question) != shown(after.question):
        return decided(
            pb.VERDICT_KIND_UNANSWERED,
            f"{describe_decision(decision)} A recorded solver cannot answer the new version.",
        )
    return decided(
        pb.VERDICT_KIND_UNDECIDED, f"{describe_decision(decision)} Version {after.edits + 1} goes through the gates."
    )
