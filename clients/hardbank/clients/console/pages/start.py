"""The forms that start a campaign or a schedule. They name uploads and profiles, and never a path."""

import secrets
from functools import partial
from pathlib import Path
from typing import Literal

from fastapi import APIRouter
from starlette.responses import Response

from hardbank.clients import demo
from hardbank.clients.cli import bank_options
from hardbank.clients.console.web.links import link
from hardbank.clients.console.web.request_context import Get, Post, RequestContext, Uploading
from hardbank.clients.console.web.uploads import Uploads, uploads_of
from hardbank.clients.sdk import EvaluateOptions, HardenOptions
from hardbank.clients.sdk._evaluation import EvaluationSubmission
from hardbank.clients.sdk._request import Submission
from hardbank.shared.access import Role
from hardbank.shared.config.profiles import LOCAL, NONE, OPENAI, RECORDED
from hardbank.shared.config.settings import Config
from hardbank.shared.errors import InvalidInputError, NotAllowedError
from hardbank.v1 import orchestrator_pb2 as pb
from hardbank.v1.evaluation_pb2 import Schedule

router = APIRouter()

# The solver's two choices that are no profile.
_PREDICTIONS, _INLINE = "upload:", "inline:"
_INLINE_KINDS = ("http://", "https://", "grpc://", OPENAI)


@router.get("/campaigns/new")
def form(context: Get, kind: Literal["harden", "evaluate", "schedule"] = "harden") -> Response:
    context.require("CreateCampaign")
    return context.page("start.html", kind=kind, profiles=_profiles(context), request_id=secrets.token_hex(16))


@router.post("/campaigns/harden")
def harden(context: Uploading) -> Response:
    with uploads_of(context.form) as uploads:
        submission = _submission(context, uploads, _bank(uploads), _harden_options(context, uploads), None)
        if not context.form.text("estimate"):
            return _start(context, submission, uploads.warnings)
        with context.services.calls() as stubs:
            asked = pb.EstimateCampaignRequest(harden=submission.upload(stubs).harden)
            estimate = stubs.orchestrator.EstimateCampaign(asked)
    return context.page("estimate.html", estimate=estimate, warnings=[*uploads.warnings, *estimate.warnings])


@router.post("/campaigns/evaluate")
def evaluate(context: Uploading) -> Response:
    with uploads_of(context.form) as uploads:
        return _start(context, _evaluation(context, uploads), uploads.warnings)


@router.post("/campaigns/schedule")
def schedule(context: Uploading) -> Response:
    with uploads_of(context.form) as uploads, context.services.calls() as stubs:
        each = _evaluation(context, uploads).upload(stubs)
        when = {name: context.form.text(name) for name in ("cron", "time_zone")}
        new = Schedule(**when, evaluate=each.evaluate, limits=each.limits)  # type: ignore[arg-type]
        stubs.orchestrator.CreateSchedule(
            pb.CreateScheduleRequest(schedule=new, request_id=context.form.text("request_id"))
        )
    return context.go_to("/admin/schedules", "The schedule is added.", *uploads.warnings)


@router.post("/campaigns/demo")
def start_demo(context: Post) -> Response:
    context.require("CreateCampaign")
    folder = Path(demo.__file__).parent
    config = Config.load(folder / "hardbank.yaml", {}, _ignore)
    options = HardenOptions(materials=folder / "timelines", preset="strict", checker=LOCAL)
    return _start(context, Submission(folder / "sample.json", options, config, _ignore, _ignore), [])


def _start(context: RequestContext, submission: Submission | EvaluationSubmission, warnings: list[str]) -> Response:
    with context.services.calls() as stubs:
        request = submission.upload(stubs)
        # Nobody would acknowledge its result. The form's own id keeps a second click from starting another.
        request.continue_matching, request.request_id = False, context.form.text("request_id")
        campaign_id = stubs.orchestrator.CreateCampaign(request).campaign.campaign_id
    return context.go_to(link("campaigns", campaign_id), *(["The files are uploaded.", *warnings] if warnings else []))


def _submission(
    context: RequestContext, uploads: Uploads, bank: Path, options: HardenOptions, name: str | None
) -> Submission:
    """The form names every model, so the console's own profiles and defaults, which can name files, play no part."""
    unnamed = dict.fromkeys(("checker", "holdout", "captioner"))
    ours = context.config.hardbank.model_copy(update={"home": uploads.folder, "profiles": {}, **unnamed})
    config = context.config.model_copy(update={"hardbank": ours})
    form = context.form
    options |= {
        "bank_format": bank_options.mapping(
            form.lines("fields"), form.text("key_format") or None, uploads.file("evidence"), form.text("sheet") or None
        ),
        "encoding": form.text("encoding") or None,
        "concurrency": form.count("concurrency"),
        "max_calls": form.count("max_calls"),
        "max_tokens": form.count("max_tokens"),
        "max_cost": form.number("max_cost"),
    }
    return Submission(bank, options, config, _ignore, uploads.warn, name=form.text("name") or name)


def _harden_options(context: RequestContext, uploads: Uploads) -> HardenOptions:
    form, profiles = context.form, _profiles(context)
    anything = [LOCAL, *(profile.name for profile in profiles)]
    models = [profile.name for profile in profiles if profile.is_model]
    return HardenOptions(
        materials=uploads.files("materials"),
        solver=_solver(context, uploads, anything),
        writer=form.choice("writer", [LOCAL, *models]),
        checker=form.choice("checker", ["", NONE, *anything]),
        holdout=form.choice("holdout", ["", *anything]),
        captioner=form.choice("captioner", ["", *models]),
        preset=form.choice("preset", ["basic", "strict"]),
        task_types=form.lines("task_types"),
        rounds=form.count("rounds"),
        target_size=form.count("target_size"),
        limit=form.count("limit"),
        fresh=bool(form.text("fresh")),
    )


def _evaluation(context: RequestContext, uploads: Uploads) -> EvaluationSubmission:
    form, profiles = context.form, _profiles(context)
    options = EvaluateOptions(
        materials=uploads.files("materials"),
        solver=_solver(context, uploads, [LOCAL, *(profile.name for profile in profiles)]),
        analyst=form.choice("analyst", ["", LOCAL, NONE, *(each.name for each in profiles if each.is_model)]),
        plan=uploads.file("plan"),
        line=form.text("line"),
    )
    return EvaluationSubmission(partial(_submission, context, uploads), _bank(uploads), form.text("target"), options)


def _bank(uploads: Uploads) -> Path:
    if bank := uploads.file("bank"):
        return bank
    raise InvalidInputError("choose a bank to upload")


def _solver(context: RequestContext, uploads: Uploads, known: list[str]) -> str:
    chosen = context.form.text("solver")
    if chosen == _PREDICTIONS:
        if predictions := uploads.file("predictions"):
            return f"{RECORDED}{predictions}"
        raise InvalidInputError("choose a file of predictions to upload")
    if chosen != _INLINE:
        return context.form.choice("solver", known)
    if context.caller.role < Role.ADMIN:
        raise NotAllowedError("only an admin may give a solver's address. Pick a profile", reason="INLINE_MODEL")
    if not (address := context.form.text("address")).startswith(_INLINE_KINDS):
        raise InvalidInputError(f"a solver's address starts with one of {', '.join(_INLINE_KINDS)}")
    return address


def _profiles(context: RequestContext) -> list[pb.Profile]:
    with context.services.calls() as stubs:
        return list(stubs.orchestrator.ListProfiles(pb.ListProfilesRequest()).profiles)


def _ignore(note: str) -> None:
    """What each field of a bank was taken to mean is for `hardbank bank check` to tell."""
