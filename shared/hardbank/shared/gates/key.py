"""The key check: a checker, which is not shown the key, answers from the evidence."""

from collections.abc import Mapping, Sequence
from functools import partial

from hardbank.shared.domain.campaigns import checks_all_keys, is_calibrated
from hardbank.shared.domain.questions import key_text
from hardbank.shared.domain.verdicts import decided
from hardbank.shared.gates import races
from hardbank.shared.gates.gate import MISSED, Gate, Ruling, Workload
from hardbank.shared.gates.question_run import QuestionRun, Series, ask_until
from hardbank.shared.names import counted
from hardbank.shared.wording import either
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.findings_pb2 import Suspects
from hardbank.v1.gates_pb2 import Race
from hardbank.v1.model_pb2 import Forecast
from hardbank.v1.question_pb2 import Evidence, Mirror, Question
from hardbank.v1.report_pb2 import Report
from hardbank.v1.verdict_pb2 import ORIGIN_GENERATED, VERDICT_KIND_PENDING_REVIEW, Entry, Verdict

_ONE_TRY = Race(right=1, wrong=1)
_DOUBTED = "The checker did not confirm the key"


class KeyCheck(Gate):
    name = "key_check"

    def applies(self, run: QuestionRun) -> bool:
        return run.checker is not None and not is_unedited_repair(run.entry)

    async def judge(self, run: QuestionRun) -> Ruling:
        """A key that is not confirmed goes to a person, sooner the more models agree on another option."""
        question, kept = run.entry.question, run.verdict
        if run.checker and run.checker.recorded and (run.entry.edits or run.entry.origin == ORIGIN_GENERATED):
            return Ruling(_never_recorded(run))
        checked, key = await ask_checker(run, question, question.evidence), key_text(question)
        if checked.vote is None:
            verdict = run.failed(f"The key could not be checked: {checked.last.detail}.")
        elif checked.vote:
            verdict = decided(kept.kind, f"{kept.reason} The checker confirmed the key.", kept)
            verdict.confirmed_by = run.checker.name if run.checker else ""
        else:
            favourites = [races.favourite(key, each.picks, ()) for each in (checked, *run.full)]
            rivals = [text for text, score in favourites if score > 0]
            rival = max(rivals, key=rivals.count, default="")
            reason = f'{_DOUBTED}, "{key}": {doubt(checked, key)}.'
            verdict = decided(VERDICT_KIND_PENDING_REVIEW, reason, kept)
            verdict.review_priority = rivals.count(rival)
            if verdict.review_priority > 1:
                verdict.reason += f' {verdict.review_priority} models agree on "{rival}".'
        return Ruling(verdict, details={"picks": checked.picks})

    def forecast(self, workload: Workload) -> Mapping[str, Forecast]:
        race = workload.campaign.harden.settings.thresholds.key
        keys = 1 + workload.share_to_mirror  # Mirrors have keys too.
        cost = workload.asking(workload.checker, race, workload.likely * MISSED * keys, 2 * workload.most)
        return {"key check": cost} if workload.campaign.checker.metered and checks_all_keys(workload.campaign) else {}

    def tested(self, campaign: Campaign, entry: Entry) -> bool:
        return super().tested(campaign, entry) or entry.verdict.reason.startswith(_DOUBTED)

    def checks(self, report: Report) -> list[str]:
        campaign, race = report.campaign, races.describe(report.campaign.harden.settings.thresholds.key)
        race = "one try" if campaign.checker.predictions_id else race
        check = f"The keys of the missed questions, by {campaign.checker.name} or by a person: {race}."
        return [check] if checks_all_keys(campaign) else []

    def caveats(self, report: Report) -> list[str]:
        if keys_go_unchecked(report.campaign):
            return [" ".join(unchecked_keys(report.campaign))]
        caveat = "No checker confirmed the keys, so a wrong key that the panel does not give away is still kept."
        return [] if self.checks(report) else [caveat]


def is_unedited_repair(entry: Entry) -> bool:
    """Such a question gets the repair check, which includes this one."""
    return entry.HasField("repair") and not entry.edits


def keys_go_unchecked(campaign: Campaign) -> bool:
    """Whether nothing in the campaign looks for wrong keys."""
    return not checks_all_keys(campaign) and not is_calibrated(campaign)


def unchecked_keys(campaign: Campaign) -> list[str]:
    """The sentences that close such a campaign's summary."""
    return [
        "The keys were not checked. A question with a wrong key always looks hard, so wrong keys pile up among the "
        "misses that were kept.",
        *_suspects(campaign.findings.suspects),
        either(
            "To find them, run again with --checker SPEC, or give `hardbank calibrate` three or more models' answers.",
            "To find them, harden it again with a checker, or calibrate it on three or more models' answers.",
        ),
    ]


def _suspects(found: Suspects) -> list[str]:
    if not (kept := found.by_calibration + found.by_panel + found.by_text):
        return []
    judged = {
        "by the bank's calibration": found.by_calibration,
        "by whether the panel agreed on one other option, and by signs in the text": found.by_panel,
        "only by signs in the text, such as a missing passage": found.by_text,
    }
    bases = "; ".join(basis if count == kept else f"{count:,} {basis}" for basis, count in judged.items() if count)
    looks = "looks" if found.count == 1 else "look"
    sentences = [f"{found.count:,} of the {counted(kept, 'kept question')} {looks} suspect, judged {bases}."]
    if found.by_text:
        sentences.append(
            "One solver's miss cannot tell a wrong key from a hard question, so the true number is unknown."
        )
    return sentences


async def ask_checker(run: QuestionRun, wording: Question | Mirror, cited: Sequence[Evidence]) -> Series:
    """The checker's tries. Saying none, several or that it cannot tell all count against the key."""
    assert run.checker is not None
    race, view = (_ONE_TRY, "full") if run.checker.recorded else (run.policy.thresholds.key, "evidence")
    rule = partial(races.race, race, key_text(wording))
    request = await run.checker.request(wording, view, cited)
    return await ask_until(rule, run.checker, request, no_answer_is_a_miss=True)


def _never_recorded(run: QuestionRun) -> Verdict:
    """A recording answers by id, so it says nothing of a question that was written or edited since."""
    if run.entry.edits:
        return decided(run.verdict.kind, f"{run.verdict.reason} A person gave it this key.", run.verdict)
    return decided(VERDICT_KIND_PENDING_REVIEW, "A recorded checker cannot check a new question's key.", run.verdict)


def doubt(checked: Series, key: str) -> str:
    """What the checker said instead of the key."""
    other, _ = races.favourite(key, checked.picks, ())
    return f'it picked "{other}"' if other else checked.last.detail


GATE = KeyCheck()
