"""The last gate of the calibrated preset: holds for a person a question that the panel's answers make suspect."""

from hardbank.shared.domain.campaigns import checks_all_keys
from hardbank.shared.domain.reviews import priority_of
from hardbank.shared.domain.verdicts import decided
from hardbank.shared.gates.gate import Gate, Ruling
from hardbank.shared.gates.question_run import QuestionRun
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.report_pb2 import Report
from hardbank.v1.verdict_pb2 import VERDICT_KIND_PENDING_REVIEW, Entry


class SuspectGate(Gate):
    name = "suspect_gate"

    def applies(self, run: QuestionRun) -> bool:
        return bool(run.verdict.panel.doubt)

    async def judge(self, run: QuestionRun) -> Ruling:
        finding = run.verdict.panel
        verdict = decided(VERDICT_KIND_PENDING_REVIEW, finding.doubt, run.verdict)
        verdict.review_priority = priority_of(finding.suspicion)
        return Ruling(verdict, details={"suspicion": finding.suspicion})

    def tested(self, campaign: Campaign, entry: Entry) -> bool:
        finding = entry.verdict.panel
        return bool(finding.doubt or (finding.suspicion and campaign.harden.settings.review_share))

    def checks(self, report: Report) -> list[str]:
        check = f"Suspect keys, by three or more models' answers: {report.campaign.cut.suspects:,} chosen for review."
        return [check] if report.campaign.HasField("cut") else []

    def caveats(self, report: Report) -> list[str]:
        campaign = report.campaign
        if not campaign.HasField("cut") or checks_all_keys(campaign) or not self.tested_none(report):
            return []
        why = "too few models answered the hard questions"
        if not campaign.harden.settings.review_share:
            why = "the review share is 0"
        caveat = f"Nothing held back wrong keys, since {why}. They always look hard, so they pile up among the kept."
        return [caveat] if report.overall.kept else []


GATE = SuspectGate()
