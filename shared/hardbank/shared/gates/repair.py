"""The repair check: the checker must confirm a repair's key, and find every distractor wrong.

A solver misses a broken question too, so nothing else tells a second right option from a good distractor.
"""

from typing import NamedTuple

from hardbank.shared.domain.questions import LETTERS, key_text
from hardbank.shared.domain.repairs import compares_its_options
from hardbank.shared.domain.reuse import NONE_RIGHT, SEVERAL_RIGHT
from hardbank.shared.domain.verdicts import PASSED_THE_GATES, decided
from hardbank.shared.gates import races
from hardbank.shared.gates.gate import Gate, Ruling
from hardbank.shared.gates.key import is_unedited_repair
from hardbank.shared.gates.question_run import QuestionRun, Respondent
from hardbank.v1 import verdict_pb2 as pb
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.question_pb2 import Mirror, Question
from hardbank.v1.report_pb2 import Report
from hardbank.v1.verdict_pb2 import Entry, Verdict

NOT_LISTED = "The right answer is not listed here"
_RIVAL = 'Compare with one more option, which is not listed: "{}". If a listed one answers as well or better, pick it.'
_FAULTY = "The checker found the repair faulty"


class _Test(NamedTuple):
    """A wording that the checker must answer with its key."""

    when: str  # Starts a sentence about it.
    wording: Question | Mirror


class RepairCheck(Gate):
    name = "repair_check"

    def applies(self, run: QuestionRun) -> bool:
        return is_unedited_repair(run.entry)

    async def judge(self, run: QuestionRun) -> Ruling:
        """One objection drops the repair. One that the checker cannot judge goes to a person."""
        was_habit = run.entry.repair.verdict == pb.VERDICT_KIND_FILTERED_NO_FLIP
        if was_habit and run.verdict.kind == pb.VERDICT_KIND_FLIP_SKIPPED:
            reason = f"Its parent was answered by habit, and no mirror showed that it is not. {run.verdict.reason}"
            return Ruling(decided(pb.VERDICT_KIND_LOW_CONFIDENCE, reason, run.verdict))
        if run.checker is None or run.checker.recorded:
            why = "there is no checker" if run.checker is None else "a recorded checker cannot answer it"
            return Ruling(_for_a_person(run, why))
        for test in tests(run.entry.question):
            if verdict := await _objection(run, run.checker, test):
                return Ruling(verdict, details={"options": list(test.wording.options)})
        reason = f"{run.verdict.reason} The checker confirmed the key, and found each distractor wrong."
        verdict = decided(run.verdict.kind, reason, run.verdict)
        verdict.confirmed_by = run.checker.name
        return Ruling(verdict)

    def tested(self, campaign: Campaign, entry: Entry) -> bool:
        verdict = entry.verdict
        passed = verdict.kind in PASSED_THE_GATES and bool(verdict.confirmed_by or entry.review_ids)
        return entry.HasField("repair") and (passed or verdict.reason.startswith(_FAULTY))

    def checks(self, report: Report) -> list[str]:
        campaign = report.campaign
        who = f"{campaign.checker.name} or by a person" if campaign.HasField("checker") else "a person"
        return [f"The key and each distractor of a repair, by {who}."] if campaign.harden.settings.repair else []

    def caveats(self, report: Report) -> list[str]:
        kept = report.campaign.findings.repairs.survived
        caveat = f"{kept:,} of the kept questions were rewritten against this solver, so others may find them easier."
        return [caveat] if kept else []


def tests(question: Question) -> list[_Test]:
    """The repair itself, and then its distractors without the key.

    With the key in view, a checker may pick it and overlook a second right option. That may be an old distractor,
    since no checker saw the parent.
    """
    found = [_Test("With all its options", question), _Test("Without the key", _without_key(question))]
    if question.HasField("mirror"):
        found.append(_Test("On its mirror, without the key", _without_key(question.mirror)))
    return found


def _without_key(wording: Question | Mirror) -> Mirror:
    """Where the options are compared, the runner-up would become right, so the key stays in the comparison."""
    asked, key = wording.question, key_text(wording)
    if compares_its_options(asked):
        asked += "\n" + _RIVAL.format(key)
    others = [option for option in wording.options if option != key]
    return Mirror(question=asked, options=[*others, NOT_LISTED], answer=LETTERS[len(others)])


async def _objection(run: QuestionRun, checker: Respondent, test: _Test) -> Verdict | None:
    """The verdict on a repair that does not pass the test in every try, each with the options rotated."""
    key = key_text(test.wording)
    request = await checker.request(test.wording, "evidence", run.entry.question.evidence)
    for turn in range(run.policy.thresholds.key.right):
        request.options[:] = races.rotated(test.wording.options, turn)
        attempt = await checker.ask(request, turn)
        if attempt.outcome == pb.OUTCOME_ERROR:
            return run.failed(f"The repair could not be checked: {attempt.detail}.")
        if attempt.outcome == pb.OUTCOME_ANSWERED:
            if (pick := request.options[attempt.choice]) != key:
                return _dropped(run, test, f'it picked "{pick}"')
        elif attempt.detail not in (NONE_RIGHT, SEVERAL_RIGHT):
            return _for_a_person(run, f"the checker gave no answer ({attempt.detail})")
        elif (attempt.detail, key) != (NONE_RIGHT, NOT_LISTED):
            return _dropped(run, test, attempt.detail)
    return None


def _dropped(run: QuestionRun, test: _Test, why: str) -> Verdict:
    return decided(pb.VERDICT_KIND_LOW_CONFIDENCE, f"{_FAULTY}. {test.when}, {why}.", run.verdict)


def _for_a_person(run: QuestionRun, why: str) -> Verdict:
    reason = f"A person must confirm that the key is the repair's only right option, since {why}."
    return decided(pb.VERDICT_KIND_PENDING_REVIEW, reason, run.verdict)


GATE = RepairCheck()
