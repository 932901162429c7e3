"""The panel gate, which takes the cheat gate's place under the calibrated preset.

The Orchestrator has already dropped what the panel gets right. This records that, and readies the flip gate.
"""

from collections.abc import Mapping
from functools import partial

from hardbank.shared.domain.campaigns import solver_name
from hardbank.shared.domain.questions import key_text
from hardbank.shared.domain.verdicts import decided
from hardbank.shared.gates import races
from hardbank.shared.gates.gate import Gate, Ruling
from hardbank.shared.gates.question_run import QuestionRun, ask_until
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.report_pb2 import Report
from hardbank.v1.verdict_pb2 import VERDICT_KIND_PASSED, Entry


class PanelGate(Gate):
    name = "panel_gate"

    def applies(self, run: QuestionRun) -> bool:
        return run.verdict.HasField("panel")

    def inputs(self, run: QuestionRun) -> Mapping[str, object]:
        return {"question_hash": run.entry.question_hash}

    async def judge(self, run: QuestionRun) -> Ruling:
        """The solvers' answers are stored, so reading them again costs no call."""
        question = run.entry.question
        one_try = partial(races.race, run.policy.thresholds.cheat, key_text(question))
        live = [solver for solver in run.panel if not solver.recorded]
        run.full = [await ask_until(one_try, solver, await solver.request(question, "full")) for solver in live]
        return Ruling(decided(VERDICT_KIND_PASSED, run.verdict.panel.summary, run.verdict))

    def tested(self, campaign: Campaign, entry: Entry) -> bool:
        return bool(entry.verdict.grade)

    def checks(self, report: Report) -> list[str]:
        campaign = report.campaign
        return [f"Too easy: one try, by {solver_name(campaign)}."] if campaign.HasField("cut") else []

    def caveats(self, report: Report) -> list[str]:
        return []


GATE = PanelGate()
