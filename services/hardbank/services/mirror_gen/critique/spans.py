"""Records a critique in the audit trail."""

from hardbank.services.mirror_gen.critique.draft import Draft
from hardbank.shared.domain.critiques import PASS_MARK, shortfall
from hardbank.shared.telemetry import metrics
from hardbank.shared.telemetry.audit import Audit
from hardbank.v1 import decision_pb2 as decisions
from hardbank.v1.decision_pb2 import Decision
from hardbank.v1.verdict_pb2 import CRITIQUE_RESULT_NEEDS_REVIEW, CRITIQUE_RESULT_PASSED, Critique


def note_critique(audit: Audit, trail: list[Decision], draft: Draft, critique: Critique, *, revised: bool) -> None:
    given = {"question": draft.question.question, "options": list(draft.question.options), "try": critique.tries}
    with audit.decision("critique", decisions.DECISION_KIND_CRITIQUE, trail, **given) as note:
        note.output["modules"] = [
            {"module": each.module, "score": each.score, "by": each.checked_by, "problems": list(each.problems)}
            for each in critique.modules
        ]
        if critique.result == CRITIQUE_RESULT_PASSED:
            note.say(f"Draft {critique.tries} passed its critique, with {critique.score:.2f}.")
            return
        note.say(f"Draft {critique.tries} {shortfall(critique)}.")
        if revised:
            note.status = decisions.DECISION_STATUS_RETRY
            for module in {each.module for each in critique.modules if each.score < PASS_MARK}:
                metrics.CRITIQUE_RETRIES.add(module)
        elif critique.result == CRITIQUE_RESULT_NEEDS_REVIEW and draft.original is None:
            note.status = decisions.DECISION_STATUS_HUMAN_REVIEW
        else:
            note.status = decisions.DECISION_STATUS_RETRY_EXHAUSTED
