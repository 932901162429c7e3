"""Turns files and options into an evaluation, to start now or on a schedule."""

import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any, Unpack, cast

from hardbank.clients.banks.versions import BankLike
from hardbank.clients.sdk._arguments import checked
from hardbank.clients.sdk._connection import Connection, Stubs, number_of, pages
from hardbank.clients.sdk._functions import Model, has_function
from hardbank.clients.sdk._request import HardenOptions, StartOptions, Submission
from hardbank.shared import names
from hardbank.shared.config.profiles import LEADERBOARD
from hardbank.shared.config.settings import Config, Profile
from hardbank.shared.documents.answers import answer_records
from hardbank.shared.errors import InvalidInputError
from hardbank.v1 import orchestrator_pb2 as pb
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.comparison_pb2 import ListAnswersRequest
from hardbank.v1.evaluation_pb2 import EvaluateSpec, Schedule
from hardbank.v1.model_pb2 import ModelSpec


class EvaluateOptions(StartOptions, total=False):
    """The flags of `hardbank evaluate`. `plan` is a file, or the same content as a mapping."""

    solver: Model | Sequence[Model] | None  # A list of several is refused.
    analyst: str | None
    plan: str | Path | Mapping[str, Any] | None
    line: str | None
    sample: int | None
    min_availability: float | None
    recent_only: bool  # As with --fail-on-regression: an unfinished evaluation from over 12 hours ago is left alone.


class EvaluationSubmission:
    """An evaluation's files and request. It reads the files at once, to refuse a bad one before a service starts."""

    def __init__(
        self, submit: Callable[..., Submission], bank: BankLike, target: str, options: EvaluateOptions
    ) -> None:
        line = number_of("line", options.get("line") or "official", names.LINES)
        if not (target + (options.get("bank_name") or "")).isprintable():
            raise InvalidInputError("the target and the bank's name must be printable text", reason="BAD_SETTING")
        self._spec = EvaluateSpec(target=target, line=line, analyst=ModelSpec(spec=options.get("analyst") or ""))
        if (sample := options.get("sample")) is not None:
            if isinstance(sample, bool) or not isinstance(sample, Integral) or not 0 < int(sample) < 2**31:
                raise InvalidInputError(
                    f"the sample is a number of questions, from 1, and not {sample!r}", reason="BAD_SETTING"
                )
            self._spec.sample = int(sample)
        if (least := options.get("min_availability")) is not None:
            if not 0 <= least <= 1:
                raise InvalidInputError("the least availability must be from 0 to 1, such as 0.9", reason="BAD_SETTING")
            self._spec.min_availability = least
        self._spec.recent_only = bool(options.get("recent_only"))
        self._files = submit(bank, cast(HardenOptions, options))
        if (plan := options.get("plan")) is not None:
            from hardbank.clients.sdk._plans import read_plan

            self._spec.plan.CopyFrom(read_plan(plan, self._files.read_text))

    def upload(self, stubs: Stubs, *, follows: bool = False) -> pb.CreateCampaignRequest:
        """Uploads the files as a hardening does, and gives the request."""
        request, spec = self._files.upload(stubs, self._spec.target, follows=follows), self._spec
        spec.bank_id, spec.material_set_id = request.harden.bank_id, request.harden.material_set_id
        spec.solver.CopyFrom(request.harden.solver)
        if request.harden.HasField("transcriber"):
            spec.transcriber.CopyFrom(request.harden.transcriber)
        spec.ask_without[:] = request.harden.ask_without
        spec.agent_max_steps = request.harden.settings.agent_max_steps
        request.evaluate.CopyFrom(spec)
        return request


def _require_one_solver(solver: Model | Sequence[Model], profiles: Mapping[str, Profile]) -> None:
    named = solver if isinstance(solver, list | tuple) else [solver]
    specs = [profiles[each].spec if each in profiles else each for each in named if isinstance(each, str)]
    if len(named) > 1:
        cause = f"{len(named)} were named"
    elif any(spec.startswith(LEADERBOARD) for spec in specs):
        cause = "a leaderboard names several"
    else:
        return
    raise InvalidInputError(
        f"an evaluation measures one solver, and {cause}. To rank them on a bank, use `hardbank calibrate`. "
        "To follow them over time, evaluate each under its own target",
        reason="SEVERAL_SOLVERS",
    )


@checked
class Evaluations:
    def __init__(
        self, connection: Connection, config: Config, note: Callable[[str], None], warn: Callable[[str], None]
    ) -> None:
        self._connection = connection
        self._warn = warn
        self._config = config.hardbank
        self._submit = partial(Submission, config=config, note=note, warn=warn, connection=connection)

    def start(self, bank: BankLike, *, target: str, **options: Unpack[EvaluateOptions]) -> Campaign:
        """Uploads the files and starts an evaluation, or goes on with the same one if that is not yet acknowledged."""
        evaluation = self._submission(bank, target, options)
        stubs = self._connection.stubs(for_work=True)
        campaign = stubs.orchestrator.CreateCampaign(evaluation.upload(stubs)).campaign
        if campaign.evaluation.HasField("measured_time"):
            self._warn(
                f"This is the result of campaign {campaign.campaign_id}, which began at "
                f"{campaign.create_time.ToDatetime():%Y-%m-%d %H:%M:%S} UTC, finished asking at "
                f"{campaign.evaluation.measured_time.ToDatetime():%Y-%m-%d %H:%M:%S} UTC and was not collected. "
                "The solver is not asked again. For a new period, evaluate once more."
            )
        return campaign

    def estimate(
        self, bank: BankLike, *, target: str, **options: Unpack[EvaluateOptions]
    ) -> pb.EstimateCampaignResponse:
        """Checks all that `start` would, and says what it would use and how exact a sample is. It calls no model."""
        evaluation, stubs = self._submission(bank, target, options), self._connection.stubs()
        asked = evaluation.upload(stubs)
        request = pb.EstimateCampaignRequest(evaluate=asked.evaluate, batch=asked.limits.batch)
        self._connection.functions.release(self._connection.functions.used_by(request))
        return stubs.orchestrator.EstimateCampaign(request)

    def answers(
        self, campaign_id: str, *, only: str | None = None, baseline: str | None = None
    ) -> Iterator[dict[str, Any]]:
        """A plain record for each time that a question was asked, as in answers.jsonl.

        `only` is "lost", "gained", "wrong" or "unanswered". `baseline` defaults to that of the campaign's comparison.
        """
        wanted = number_of("filter", only, names.ANSWER_FILTERS, "BAD_SETTING")
        request = ListAnswersRequest(campaign_id=campaign_id, baseline_campaign_id=baseline or "", only=wanted)
        return self._answers(request)

    def _answers(self, request: ListAnswersRequest) -> Iterator[dict[str, Any]]:
        stubs = self._connection.stubs()
        # "latest" could be another campaign by the next page.
        named = pb.GetCampaignRequest(campaign_id=request.campaign_id)
        request.campaign_id = stubs.orchestrator.GetCampaign(named).campaign.campaign_id
        for page in pages(stubs.comparison.ListAnswers, request):
            yield from answer_records(page)

    def schedule(
        self, bank: BankLike, *, target: str, cron: str, time_zone: str = "UTC", **options: Unpack[EvaluateOptions]
    ) -> Schedule:
        """Has a server evaluate the bank at each tick: as it is now, or for NAME@latest as it is then."""
        if has_function(options):
            raise InvalidInputError(
                "a schedule outlives this process, so its solver cannot be a function. "
                "Serve it with serve_solver(function), and name its address",
                reason="UNREACHABLE_FUNCTION",
            )
        evaluation = self._submission(bank, target, options)
        stubs = self._connection.stubs()
        each = evaluation.upload(stubs, follows=True)
        schedule = Schedule(cron=cron, time_zone=time_zone, evaluate=each.evaluate, limits=each.limits)
        request = pb.CreateScheduleRequest(schedule=schedule, request_id=each.request_id)
        return stubs.orchestrator.CreateSchedule(request).schedule

    def schedules(self) -> Iterator[Schedule]:
        """Lists the schedules, the oldest first."""
        for page in pages(self._connection.stubs().orchestrator.ListSchedules, pb.ListSchedulesRequest()):
            yield from page.schedules

    def unschedule(self, schedule_id: str) -> None:
        request = pb.DeleteScheduleRequest(schedule_id=schedule_id, request_id=uuid.uuid4().hex)
        self._connection.stubs().orchestrator.DeleteSchedule(request)

    def _submission(self, bank: BankLike, target: str, options: EvaluateOptions) -> EvaluationSubmission:
        _require_one_solver(options.get("solver") or self._config.solver, self._config.profiles)
        return EvaluationSubmission(self._submit, bank, target, options)
