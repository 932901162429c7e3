"""The blind gate: drops a question that is answered reliably with no material."""

from collections.abc import Mapping
from functools import partial
from typing import ClassVar

from hardbank.shared.domain.campaigns import is_calibrated
from hardbank.shared.domain.questions import has_material, key_text
from hardbank.shared.domain.verdicts import Label, decided
from hardbank.shared.gates import races
from hardbank.shared.gates.gate import Gate, Ruling, Workload
from hardbank.shared.gates.question_run import QuestionRun, Respondent, Series, ask_until
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.model_pb2 import Forecast
from hardbank.v1.report_pb2 import Report
from hardbank.v1.verdict_pb2 import VERDICT_KIND_FILTERED_BLIND, Entry

_ENDS_EARLY = 0.7  # Most blind races are lost, which takes fewer tries than winning.


class BlindGate(Gate):
    name = "blind_gate"
    labels: ClassVar = {"filtered_blind": Label("Answered blind", "answered with no material")}

    def applies(self, run: QuestionRun) -> bool:
        # With no material, a solver that has no source of its own is blind at the cheat gate too.
        sees_more = has_material(run.entry.question) or not any(solver.needs_materials for solver in run.panel)
        return run.policy.thresholds.HasField("blind") and bool(sees_more)

    async def judge(self, run: QuestionRun) -> Ruling:
        question, key = run.entry.question, key_text(run.entry.question)

        async def ask(solver: Respondent) -> Series:
            rule = partial(races.race, run.policy.thresholds.blind, key)
            series = await ask_until(rule, solver, await solver.request(question, "blind"))
            if series.vote is None and not series.failed:
                series.vote = False  # A sound solver declines when it has nothing to go on.
            return series

        run.blind, answered = await run.poll([partial(ask, solver) for solver in run.panel])
        picks = {"picks": [each.picks for each in run.blind]}
        if answered is None:
            return Ruling(run.cut_short(run.blind, "with no material"), details=picks)
        if not answered:
            return Ruling(summary="It was not answered reliably with no material.", details=picks)
        reason = " ".join(f"{each.score(key)} with no material." for each in run.blind if each.vote)
        return Ruling(decided(VERDICT_KIND_FILTERED_BLIND, reason, run.verdict), details=picks)

    def forecast(self, workload: Workload) -> Mapping[str, Forecast]:
        rules = workload.campaign.harden.settings.thresholds
        cost = workload.asking(workload.blind_solvers, rules.blind, workload.likely * _ENDS_EARLY, workload.most)
        return {"blind gate": cost} if rules.HasField("blind") else {}

    def tested(self, campaign: Campaign, entry: Entry) -> bool:
        if entry.verdict.kind == VERDICT_KIND_FILTERED_BLIND:
            return True
        asked = [each for each in (campaign.solver, *campaign.panel) if not each.predictions_id]
        sees_more = has_material(entry.question) or not any(each.needs_materials for each in asked)
        # Under the calibrated preset, only what the panel lets through comes to the gates.
        came = entry.verdict.HasField("panel") if is_calibrated(campaign) else True
        return bool(asked and sees_more and came and entry.verdict.grade)

    def checks(self, report: Report) -> list[str]:
        rules = report.campaign.harden.settings.thresholds
        return [f"Answerable without the material: {races.describe(rules.blind)}."] if rules.HasField("blind") else []

    def caveats(self, report: Report) -> list[str]:
        caveat = "No question was asked without its material, so some may not need it."
        return [caveat] if self.tested_none(report) else []


GATE = BlindGate()
