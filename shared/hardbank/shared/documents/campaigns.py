"""The JSON documents of campaigns, their banks, their verdicts and their decisions."""

import json
from collections.abc import Iterable
from typing import Any

from hardbank.shared import names
from hardbank.shared.documents.calibrations import cut_document, model_documents
from hardbank.shared.documents.findings import findings_document, yield_document
from hardbank.shared.documents.native import to_native
from hardbank.shared.documents.periods import evaluation_fields
from hardbank.shared.domain.campaigns import is_calibrated, kind_of, solver_name, spec_of
from hardbank.shared.domain.lineage import STANDINGS
from hardbank.shared.domain.reviews import outcomes
from hardbank.shared.plain import plain, protobuf_json
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.decision_pb2 import Decision
from hardbank.v1.model_pb2 import Forecast, ModelInfo
from hardbank.v1.orchestrator_pb2 import EstimateCampaignResponse, PublishCorrectionsResponse
from hardbank.v1.question_pb2 import Bank
from hardbank.v1.report_pb2 import Funnel, Report
from hardbank.v1.verdict_pb2 import Entry

FORMAT_VERSION = 1


def report_document(report: Report) -> dict[str, Any]:
    campaign = report.campaign
    return {
        "format_version": FORMAT_VERSION,
        "campaign_id": campaign.campaign_id,
        **_state(campaign),
        **_FIELDS[kind_of(campaign)](report),
        "reviews": outcomes(report.reviews),
        "calls": plain(report.calls),
        "tokens": {"input_tokens": report.spend.input_tokens, "output_tokens": report.spend.output_tokens},
        "spend": {
            **plain(report.spend),
            "by_role": {role: plain(report.spend_by_role[role]) for role in sorted(report.spend_by_role)},
        },
        "pilot": plain(campaign.pilot) if campaign.HasField("pilot") else None,
        **findings_document(report),
        "warnings": list(campaign.warnings),
        "checks": list(report.checks),
        "coverage": [plain(check) for check in report.coverage],
        "caveats": list(report.caveats),
        "provenance": _provenance(campaign),
    }


def estimate_document(estimate: EstimateCampaignResponse) -> dict[str, Any]:
    def figures(forecast: Forecast) -> dict[str, Any]:
        cost = forecast.likely.cost if estimate.priced else None
        return {**plain(forecast.likely), "cost": cost, "most_calls": forecast.most_calls}

    return {
        "questions": estimate.questions,
        "reusable": estimate.reusable,
        **figures(estimate.total),
        "parts": {part.name: figures(part.forecast) for part in estimate.parts},
        "precision": [plain(each) for each in estimate.precision],
        "assumptions": list(estimate.assumptions),
        "warnings": list(estimate.warnings),
    }


def campaign_document(campaign: Campaign) -> dict[str, Any]:
    return {
        "campaign_id": campaign.campaign_id,
        **_state(campaign),
        "kind": kind_of(campaign),
        "target": campaign.evaluate.target or None,
        "round": campaign.checkpoint.round,
        "stage": names.STAGES[campaign.checkpoint.stage],
        "bank": campaign.input_bank.name,
        "solver": solver_name(campaign),
        "kept": campaign.output_bank.question_count if campaign.HasField("output_bank") else None,
        "created": campaign.create_time.ToJsonString(),
    }


def bank_document(bank: Bank) -> dict[str, Any]:
    return {
        "bank_id": bank.bank_id,
        "name": bank.name,
        "version": bank.version,
        "questions": bank.question_count,
        "content_hash": bank.content_hash,
        "campaign_id": bank.campaign_id or None,
        "standing": STANDINGS.get(bank.standing),
        "parent_bank_id": bank.parent_bank_id or None,
        "corrected_bank_id": bank.corrected_bank_id or None,
        "corrections": len(bank.corrections),
    }


def corrections_document(response: PublishCorrectionsResponse) -> dict[str, Any]:
    return {
        "before": bank_document(response.before),
        "bank": bank_document(response.bank) if response.HasField("bank") else None,
        "corrections": [plain(each) for each in response.corrections],
        "warnings": list(response.warnings),
    }


def verdict_document(entry: Entry) -> dict[str, Any]:
    verdict = entry.verdict
    document = {
        "question_id": entry.question.question_id,
        "verdict": names.VERDICTS[verdict.kind],
        "reason": verdict.reason,
        "round": entry.round,
        "origin": names.ORIGINS[entry.origin],
        "task_type": entry.question.task_type or None,
        "kept": verdict.kept,
        "pick": verdict.pick or None,
        "question_hash": entry.question_hash,
    }
    if verdict.pair_id:
        document |= {
            "pair_id": verdict.pair_id,
            "mirror": protobuf_json(verdict.mirror),
            "mirror_pick": verdict.mirror_pick or None,
        }
    if entry.HasField("repair"):
        document |= {"repaired_from": entry.question.repaired_from, "repair": protobuf_json(entry.repair)}
    if entry.review_ids:
        document |= {"version": entry.edits + 1, "review_ids": list(entry.review_ids)}
    if entry.HasField("critique"):
        document["critique"] = protobuf_json(entry.critique)
    return document


def decision_document(decision: Decision) -> dict[str, Any]:
    return {
        "order": decision.order,
        "kind": names.DECISION_KINDS.get(decision.kind),
        "service": decision.service,
        "status": names.DECISION_STATUSES.get(decision.status),
        "name": decision.name,
        "summary": decision.summary,
        "question_id": decision.question_id or None,
        "input": json.loads(decision.input_json or "{}"),
        "output": json.loads(decision.output_json or "{}"),
        "start_time": decision.start_time.ToJsonString(),
        "duration_ms": decision.duration.ToMicroseconds() / 1000,
        "trace_id": decision.trace_id,
        "span_id": decision.span_id,
        "parent_span_id": decision.parent_span_id or None,
    }


def explanation_document(
    trace_id: str,
    entry: Entry,
    earlier: Iterable[Entry],
    decisions: Iterable[Decision],
    item: dict[str, Any] | None = None,
) -> dict[str, Any]:
    return {
        "trace_id": trace_id,
        **verdict_document(entry),
        "question": to_native(entry.question),
        "earlier": [{**verdict_document(each), "question": to_native(each.question)} for each in earlier],
        "decisions": [decision_document(decision) for decision in decisions],
    } | ({"calibration": item} if item else {})


def _hardening_fields(report: Report) -> dict[str, Any]:
    campaign, calibrated = report.campaign, is_calibrated(report.campaign)
    return {
        **_funnel(report.overall),
        "target_size": campaign.target_size,
        "rounds": [{"round": number, **_funnel(funnel)} for number, funnel in enumerate(report.rounds, 1)],
        "refills": [plain(refill) for refill in campaign.refills],
        "yield": yield_document(campaign.findings),
        "task_types": {name: _funnel(report.task_types[name]) for name in sorted(report.task_types)},
    } | ({"models": model_documents(report.calibration), "cut": cut_document(campaign)} if calibrated else {})


def _calibration_fields(report: Report) -> dict[str, Any]:
    return {
        "questions": report.overall.questions,
        "invalid": report.overall.verdicts["invalid"],
        "models": model_documents(report.calibration),
    }


_FIELDS = {"harden": _hardening_fields, "evaluate": evaluation_fields, "calibrate": _calibration_fields}


def _state(campaign: Campaign) -> dict[str, Any]:
    return {
        "state": names.STATES[campaign.state],
        "state_reason": campaign.state_reason or None,
        "pause_cause": names.PAUSE_CAUSES.get(campaign.pause_cause),
        "expires": campaign.expire_time.ToJsonString() if campaign.HasField("expire_time") else None,
    }


def _funnel(funnel: Funnel) -> dict[str, Any]:
    verdicts = {name: funnel.verdicts.get(name, 0) for name in names.VERDICTS.values()}
    return {"questions": funnel.questions, "kept": funnel.kept} | plain(funnel) | {"verdicts": verdicts}


def _provenance(campaign: Campaign) -> dict[str, Any]:
    common = {
        "hardbank_version": campaign.hardbank_version,
        "input_bank": bank_document(campaign.input_bank),
        "material_set_id": spec_of(campaign).material_set_id or None,
        "solver": _model(campaign.solver),
        "transcriber": _model(campaign.transcriber) if campaign.HasField("transcriber") else None,
        "trace_id": campaign.trace_id,
        "created": campaign.create_time.ToJsonString(),
        "updated": campaign.update_time.ToJsonString(),
    }
    if campaign.HasField("evaluate"):
        return common
    if campaign.HasField("calibrate"):
        return common | {"panel": [_model(each) for each in campaign.panel], "fresh": campaign.calibrate.fresh}
    return common | {
        "preset": names.PRESETS.get(campaign.harden.settings.preset, "basic"),
        "output_bank": bank_document(campaign.output_bank) if campaign.HasField("output_bank") else None,
        "writer": _model(campaign.writer),
        "panel": [_model(each) for each in campaign.panel],
        "checker": _model(campaign.checker) if campaign.HasField("checker") else None,
        "holdout": _model(campaign.holdout) if campaign.HasField("holdout") else None,
        "more_holdouts": [_model(each) for each in campaign.more_holdouts],
        "captioner": _model(campaign.captioner) if campaign.HasField("captioner") else None,
        "settings": protobuf_json(campaign.harden.settings),
        "fresh": campaign.harden.fresh,
    }


def _model(model: ModelInfo) -> dict[str, Any]:
    settings, sent = json.loads(model.settings_json or "{}"), json.loads(model.sent_json or "{}")
    return {"name": model.name, "fingerprint": model.fingerprint or None, "settings": settings, "sent": sent}
