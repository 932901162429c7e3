"""The cheat gate: drops a question that is answered rightly with its material."""

from collections.abc import Mapping
from functools import partial
from typing import ClassVar

from hardbank.shared.domain.campaigns import is_calibrated
from hardbank.shared.domain.questions import key_text
from hardbank.shared.domain.thresholds import most_tries
from hardbank.shared.domain.verdicts import Label, decided
from hardbank.shared.gates import races
from hardbank.shared.gates.gate import Gate, Ruling, Workload
from hardbank.shared.gates.question_run import QuestionRun, Respondent, Series, ask_until
from hardbank.v1 import verdict_pb2 as pb
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.model_pb2 import Forecast
from hardbank.v1.report_pb2 import Report


class CheatGate(Gate):
    name = "cheat_gate"
    labels: ClassVar = {"filtered_too_easy": Label("Too easy", "the solver got it right")}

    def applies(self, run: QuestionRun) -> bool:
        return not run.verdict.HasField("panel")

    def inputs(self, run: QuestionRun) -> Mapping[str, object]:
        return {"question_hash": run.entry.question_hash}

    async def judge(self, run: QuestionRun) -> Ruling:
        """A miss is `passed` unless a later gate objects. The grade is that of the first solver's first try."""
        question, key = run.entry.question, key_text(run.entry.question)

        async def ask(solver: Respondent) -> Series:
            rule = partial(races.race, run.policy.thresholds.cheat, key)
            request = await solver.request(question, "full")
            return await ask_until(rule, solver, request, no_answer_is_a_miss=run.policy.count_no_answer_as_wrong)

        run.full, answered = await run.poll([partial(ask, solver) for solver in run.panel])
        picks = {"picks": [each.picks for each in run.full]}
        if first := run.full[0].picks:
            run.verdict.grade = pb.GRADE_RIGHT if first[0] == key else pb.GRADE_WRONG
        if answered is None:
            return Ruling(run.cut_short(run.full), details=picks)
        agreeing = [each for each in run.full if each.vote == answered]
        reason = " ".join(_describe(each, key) for each in agreeing)
        run.verdict.pick = key if answered else races.favourite(key, agreeing[0].picks, ())[0]
        if answered:
            return Ruling(decided(pb.VERDICT_KIND_FILTERED_TOO_EASY, reason, run.verdict), details=picks)
        if (agrees := races.agree_against(key, [each.picks for each in run.full])) is not None:
            run.verdict.panel_agrees = agrees
        if not run.entry.HasField("axis"):
            return Ruling(decided(pb.VERDICT_KIND_PASSED, f"{reason} It has no flip axis.", run.verdict), details=picks)
        summary = f"{reason} It goes on to the flip gate, on the axis {run.entry.axis.name}."
        missed = decided(pb.VERDICT_KIND_PASSED, reason, run.verdict)
        return Ruling(missed, summary, {**picks, "pick": missed.pick})

    def forecast(self, workload: Workload) -> Mapping[str, Forecast]:
        race, asked = workload.campaign.harden.settings.thresholds.cheat, workload.questions * workload.unasked
        return {"first round": workload.asking(workload.solvers, race, asked, asked)}

    def tested(self, campaign: Campaign, entry: pb.Entry) -> bool:
        return bool(entry.verdict.grade) or super().tested(campaign, entry)

    def checks(self, report: Report) -> list[str]:
        campaign = report.campaign
        solvers = ", ".join(each.name for each in (campaign.solver, *campaign.panel))
        race = races.describe(campaign.harden.settings.thresholds.cheat)
        return [] if is_calibrated(campaign) else [f"Too easy: {race}, with the material, by {solvers}."]

    def caveats(self, report: Report) -> list[str]:
        if is_calibrated(report.campaign) or most_tries(report.campaign.harden.settings.thresholds.cheat) != 1:
            return []
        return [
            "Each gate gave the solver one try, so a guess can drop a hard question: "
            "one time in four, with four options."
        ]


def _describe(series: Series, key: str) -> str:
    if len(series.picks) > 1:
        return f"{series.score(key)}."
    if not series.picks[0]:
        return f"{series.who} gave no answer ({series.last.detail}), which this campaign counts as a miss."
    return f'{series.who} picked "{series.picks[0]}", which is {"the key" if series.vote else "wrong"}.'


GATE = CheatGate()
