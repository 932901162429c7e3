"""The last gate of the calibrated preset: holds for a person a question that the panel's answers make suspect."""

from hardbank.shared.domain.campaigns import LEAST_TO_FIND_BAD_KEYS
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
        return entry.verdict.HasField("panel") and 1 + len(campaign.panel) >= LEAST_TO_FIND_BAD_KEYS

    def checks(self, report: Report) -> list[str]:
        campaign = report.campaign
        return (
            [f"Suspect keys: {campaign.cut.suspects:,} were set aside for a person."]
            if campaign.HasField("cut")
            else []
        )

    def caveats(self, report: Report) -> list[str]:
        return []


GATE = SuspectGate()
