"""The forms that start a campaign or a schedule. They name uploads and profiles, and never a path."""

import secrets
from pathlib import Path
from typing import Any, Literal, cast

from fastapi import APIRouter
from starlette.responses import Response

from hardbank.clients import demo
from hardbank.clients.console.pages import start_models
from hardbank.clients.console.pages.banks import stored_choices
from hardbank.clients.console.services import ignore
from hardbank.clients.console.web.forms import FieldError, upload_cap
from hardbank.clients.console.web.links import link
from hardbank.clients.console.web.request_context import Get, Post, RequestContext, Uploading
from hardbank.clients.console.web.uploads import Uploads, uploads_of
from hardbank.clients.sdk import CalibrateOptions, Client, EvaluateOptions, HardenOptions
from hardbank.shared.config.bank_mapping import from_flags
from hardbank.shared.config.profiles import LOCAL, NONE
from hardbank.shared.config.settings import Config
from hardbank.shared.models.registry import MODEL_SPECS
from hardbank.v1 import orchestrator_pb2 as pb
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.question_pb2 import Bank

router = APIRouter()


@router.get("/campaigns/new")
def form(context: Get, kind: Literal["harden", "calibrate", "evaluate", "schedule"] = "harden") -> Response:
    context.require("CreateCampaign")
    return context.page(
        "start.html",
        model_specs=MODEL_SPECS,
        stored=stored_choices(context.services),
        kind=kind,
        cap=upload_cap(),
        profiles=_profiles(context),
        request_id=secrets.token_hex(16),
    )


@router.post("/campaigns/harden")
def harden(context: Uploading) -> Response:
    with uploads_of(context.form) as uploads, _client(context, uploads) as client:
        bank = _bank(context, uploads)
        if context.form.text("check"):
            found = client.check(bank, **_file_options(context, uploads))
            for problem in found["problems"]:
                problem.update({name: uploads.without_folder(problem[name]) for name in ("file", "message")})
            return context.page("upload_check.html", found=found)
        options = _harden_options(context, uploads)
        if context.form.text("estimate"):
            return _estimate_page(context, client.estimate(bank, **options), uploads, "Round 1")
        return _go_to_campaign(context, client.start(bank, **options), uploads.warnings)


@router.post("/campaigns/calibrate")
def calibrate(context: Uploading) -> Response:
    with uploads_of(context.form) as uploads, _client(context, uploads) as client:
        bank, options = _bank(context, uploads), _calibrate_options(context, uploads)
        if context.form.text("estimate"):
            return _estimate_page(context, client.calibrations.estimate(bank, **options), uploads, "The calibration")
        return _go_to_campaign(context, client.calibrations.start(bank, **options), uploads.warnings)


@router.post("/campaigns/evaluate")
def evaluate(context: Uploading) -> Response:
    with uploads_of(context.form) as uploads, _client(context, uploads) as client:
        options = _evaluate_options(context, uploads)
        if context.form.text("estimate"):
            return _precision(context, client, uploads, options)
        campaign = client.evaluations.start(_bank(context, uploads), target=context.form.text("target"), **options)
    return _go_to_campaign(context, campaign, uploads.warnings)


@router.post("/campaigns/schedule")
def schedule(context: Uploading) -> Response:
    target, cron, time_zone = map(context.form.text, ("target", "cron", "time_zone"))
    with uploads_of(context.form) as uploads, _client(context, uploads) as client:
        options = _evaluate_options(context, uploads)
        if context.form.text("estimate"):
            return _precision(context, client, uploads, options)
        client.evaluations.schedule(_bank(context, uploads), target=target, cron=cron, time_zone=time_zone, **options)
    return context.go_to("/admin/schedules", "The schedule is added.", *uploads.warnings)


@router.post("/campaigns/demo")
def start_demo(context: Post) -> Response:
    context.require("CreateCampaign")
    with context.new_client(Config.load(demo.CONFIG, {}, ignore)) as client:
        request_id = context.form.text("request_id")
        campaign = demo.start_demo(client, preset="strict", request_id=request_id, continue_matching=False)
    return _go_to_campaign(context, campaign, [])


def _precision(context: RequestContext, client: Client, uploads: Uploads, options: EvaluateOptions) -> Response:
    estimate = client.evaluations.estimate(_bank(context, uploads), target=context.form.text("target"), **options)
    return _estimate_page(context, estimate, uploads, "It")


def _estimate_page(context: RequestContext, found: pb.EstimateCampaignResponse, uploads: Uploads, who: str) -> Response:
    warnings = [*uploads.warnings, *found.warnings]
    return context.page("estimate.html", estimate=found, warnings=warnings, asker=who)


def _go_to_campaign(context: RequestContext, campaign: Campaign, warnings: list[str]) -> Response:
    notices = ["The files are uploaded.", *warnings] if warnings else []
    return context.go_to(link("campaigns", campaign.campaign_id), *notices)


def _client(context: RequestContext, uploads: Uploads) -> Client:
    """A client without the console's own profiles and default models, which can name files on its machine."""
    unnamed = dict.fromkeys(("checker", "holdout", "captioner", "transcriber"))
    ours = context.config.hardbank.model_copy(update={"home": uploads.folder, "profiles": {}, **unnamed})
    return context.new_client(context.config.model_copy(update={"hardbank": ours}), uploads.warn)


def _file_options(context: RequestContext, uploads: Uploads) -> dict[str, Any]:
    form = context.form
    mapping = from_flags(
        form.lines("fields"), form.text("key_format") or None, uploads.file("evidence"), form.text("sheet") or None
    )
    return {
        "materials": uploads.files("materials"),
        "bank_format": mapping,
        "encoding": form.text("encoding") or None,
        "video_patterns": form.lines("video_patterns") or None,
        "frame_rate": form.number("frame_rate"),
        "allow_text_only": bool(form.text("allow_text_only")) or None,
    }


def _common_options(context: RequestContext, uploads: Uploads) -> dict[str, Any]:
    form = context.form
    return {
        **_file_options(context, uploads),
        "bank_name": form.text("name"),
        "transcriber": form.choice("transcriber", ["", *(each.name for each in _profiles(context) if each.is_model)]),
        "ask_anyway": bool(form.text("ask_anyway")),
        "prediction_format": form.lines("prediction_format"),
        "concurrency": form.count("concurrency"),
        "pilot": form.count("pilot"),
        "max_calls": form.count("max_calls"),
        "max_tokens": form.count("max_tokens"),
        "max_cost": form.number("max_cost"),
        "batch": bool(form.text("batch")),
        # Nobody would acknowledge its result. The form's own id keeps a second click from starting another.
        "continue_matching": False,
        "request_id": form.text("request_id"),
    }


def _harden_options(context: RequestContext, uploads: Uploads) -> HardenOptions:
    form, profiles = context.form, _profiles(context)
    anything = [LOCAL, *(profile.name for profile in profiles)]
    models = [profile.name for profile in profiles if profile.is_model]
    calibrated = form.text("preset") == "calibrated"
    options = HardenOptions(
        solver=(start_models.panel if calibrated else start_models.solver)(context, uploads, anything),
        writer=form.choice("writer", [LOCAL, *models]),
        checker=start_models.checker(context, uploads, anything),
        holdout=start_models.holdouts(context, uploads, anything),
        target_accuracy=form.share("target_accuracy") if calibrated else None,
        review_share=form.share("review_share") if calibrated else None,
        captioner=form.choice("captioner", ["", *models]),
        preset=form.choice("preset", ["basic", "strict", "calibrated"]),
        prune_shortcuts=bool(form.text("prune_shortcuts")),
        repair=bool(form.text("repair")),
        task_types=form.lines("task_types"),
        rounds=form.count("rounds"),
        target_size=form.count("target_size"),
        limit=form.count("limit"),
        fresh=bool(form.text("fresh")),
    )
    return cast(HardenOptions, _common_options(context, uploads) | options)


def _calibrate_options(context: RequestContext, uploads: Uploads) -> CalibrateOptions:
    options = CalibrateOptions(
        solver=start_models.panel(context, uploads, [LOCAL, *(profile.name for profile in _profiles(context))]),
        review=context.form.count("review"),
        fresh=bool(context.form.text("fresh")),
    )
    return cast(CalibrateOptions, _common_options(context, uploads) | options)


def _evaluate_options(context: RequestContext, uploads: Uploads) -> EvaluateOptions:
    form, profiles = context.form, _profiles(context)
    options = EvaluateOptions(
        solver=start_models.solver(context, uploads, [LOCAL, *(profile.name for profile in profiles)]),
        analyst=form.choice("analyst", ["", LOCAL, NONE, *(each.name for each in profiles if each.is_model)]),
        plan=uploads.file("plan"),
        line=form.text("line"),
        min_availability=form.number("min_availability"),
        sample=form.count("sample"),
    )
    return cast(EvaluateOptions, _common_options(context, uploads) | options)


def _bank(context: RequestContext, uploads: Uploads) -> Path | Bank:
    file, stored = uploads.file("bank"), context.form.text("stored_bank")
    if file and stored:
        raise FieldError("stored_bank", "choose a bank to upload or name a stored one, not both")
    if not (file or stored):
        raise FieldError("bank", "choose a bank to upload, or name a stored one")
    return file or Bank(bank_id=stored)  # Unlike text, a Bank is never taken for a path.


def _profiles(context: RequestContext) -> list[pb.Profile]:
    return list(context.services.stubs.orchestrator.ListProfiles(pb.ListProfilesRequest()).profiles)
