"""The JSON documents of evaluations, analyses, comparisons, histories and schedules."""

from collections.abc import Sequence
from typing import Any

from hardbank.shared import names
from hardbank.shared.plain import plain
from hardbank.v1.analysis_pb2 import Analysis, Comparison, Generation, Narrative, PeriodGate
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.comparison_pb2 import Period
from hardbank.v1.evaluation_pb2 import Schedule
from hardbank.v1.metrics_pb2 import Metrics, Paired
from hardbank.v1.report_pb2 import Report


def evaluation_fields(report: Report) -> dict[str, Any]:
    """What an evaluation's report has in place of the funnels."""
    campaign = report.campaign
    return {
        **_setting(campaign),
        "plan": plain(campaign.evaluate.plan),
        **plain(report.metrics),
        "gate": _gate_of(report.comparison),
        "analysis": analysis_document(report.analysis),
        "comparison": comparison_document(report.comparison),
    }


def analysis_document(analysis: Analysis) -> dict[str, Any]:
    document = plain(analysis)
    del document["generation"]
    document |= {"conclusion": analysis.conclusion or None, "failed_rewrite": _failed_rewrite(analysis)}
    return document | _generation(analysis.generation)


def comparison_document(comparison: Comparison) -> dict[str, Any]:
    return {
        "campaign_id": comparison.campaign_id,
        **_generation(comparison.generation),
        "baseline_campaign_id": comparison.baseline_campaign_id or None,
        "bank": comparison.bank or None,
        "baseline_bank": comparison.baseline_bank or None,
        "baseline_is_later": comparison.baseline_is_later,
        "automatic_baseline_campaign_id": comparison.automatic_baseline_campaign_id or None,
        "metric_diff": plain(comparison.metric_diff) if comparison.HasField("metric_diff") else None,
        "paired": _paired(comparison.paired) if comparison.HasField("paired") else None,
        "measured_trend": names.TRENDS.get(comparison.measured_trend),
        "narrative": _narrative(comparison.narrative) if comparison.HasField("narrative") else None,
        "trend_contradicted": comparison.trend_contradicted,
        "notes": list(comparison.notes),
        "failed_rewrite": _failed_rewrite(comparison),
        "gate": _gate_of(comparison),
    }


def gate_document(gate: PeriodGate) -> dict[str, Any]:
    return plain(gate) | {name: getattr(gate, name) or None for name in ("baseline_campaign_id", "baseline_bank")}


def measured_analysis_document(analysis: Analysis, metrics: Metrics) -> dict[str, Any]:
    return analysis_document(analysis) | plain(metrics)


def history_document(target: str, oldest_first: Sequence[Period]) -> dict[str, Any]:
    return {"target": target, "periods": [_period(period) for period in oldest_first]}


def _period(period: Period) -> dict[str, Any]:
    campaign, comparison = period.campaign, period.comparison
    change = plain(comparison.paired.overall) if comparison.HasField("paired") else None
    return {
        "campaign_id": campaign.campaign_id,
        "created": campaign.create_time.ToJsonString(),
        **_setting(campaign),
        "bank": campaign.input_bank.name,
        "bank_version": campaign.input_bank.version,
        "solver": campaign.solver.name,
        "pinned": period.pinned,
        **plain(period.metrics),
        "baseline_campaign_id": comparison.baseline_campaign_id or None,
        "baseline_bank": comparison.baseline_bank or None,
        "baseline_is_later": comparison.baseline_is_later,
        "gate": _gate_of(comparison),
        "paired": change,
        "measured_trend": names.TRENDS.get(comparison.measured_trend),
        "regression": comparison.paired.regression,
    }


def schedule_document(schedule: Schedule) -> dict[str, Any]:
    return {
        "schedule_id": schedule.schedule_id,
        "target": schedule.evaluate.target.strip(),
        "cron": schedule.cron,
        "time_zone": schedule.time_zone,
        "next": schedule.due_time.ToJsonString(),
        "bank_id": schedule.evaluate.bank_id,
        "bank": schedule.bank,
        "solver": schedule.solver_name,
        "sample": schedule.evaluate.sample or None,
        "last_campaign_id": schedule.last_campaign_id or None,
        "last_problem": schedule.last_problem or None,
    }


def _setting(campaign: Campaign) -> dict[str, Any]:
    return {
        "target": campaign.evaluate.target,
        "line": names.LINES[campaign.evaluate.line],
        "plan_fingerprint": campaign.evaluation.plan_fingerprint,
        "schedule_id": campaign.evaluation.schedule_id or None,
        "sample": _sample(campaign) if campaign.evaluate.sample else None,
    }


def _sample(campaign: Campaign) -> dict[str, Any]:
    sample = campaign.evaluation.sample
    return {
        "size": campaign.evaluate.sample,
        "calibrated": sample.calibrated,
        "earlier_campaign_id": sample.earlier_campaign_id or None,
        "carried_over": sample.carried_over,
    }


def _generation(generation: Generation) -> dict[str, Any]:
    document = plain(generation)
    shown = ("status", "error", "model", "triggered_by", "start_time", "end_time")
    return {name: document[name] or None for name in shown}


def _failed_rewrite(written: Analysis | Comparison) -> dict[str, Any] | None:
    return _generation(written.failed_rewrite) if written.HasField("failed_rewrite") else None


def _gate_of(comparison: Comparison) -> dict[str, Any] | None:
    return gate_document(comparison.gate) if comparison.HasField("gate") else None


def _paired(paired: Paired) -> dict[str, Any]:
    document = plain(paired)
    del document["overall"]
    return plain(paired.overall) | document


def _narrative(narrative: Narrative) -> dict[str, Any]:
    document = plain(narrative)
    problems = [{"status": each["status"], **each["problem"]} for each in document["problem_evolution"]]
    return document | {"problem_evolution": problems}
