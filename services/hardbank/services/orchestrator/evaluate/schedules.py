"""Schedules: their RPCs, and starting the campaigns of those that are due. A row's due time decides, not the tick."""

import logging
import secrets
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from hardbank.services.orchestrator import store
from hardbank.services.orchestrator.campaign import versions
from hardbank.services.orchestrator.evaluate import admission
from hardbank.services.orchestrator.runtime.timers import SCHEDULES, Crons, Timers
from hardbank.services.orchestrator.store import Campaigns
from hardbank.shared import limits
from hardbank.shared.access.addresses import shown
from hardbank.shared.config.profiles import LOCAL
from hardbank.shared.database import failures
from hardbank.shared.domain.campaigns import AT_WORK
from hardbank.shared.domain.periods import versioned_name
from hardbank.shared.durable.engine import detached
from hardbank.shared.errors import InvalidInputError, NotFoundError, OverloadedError
from hardbank.shared.rpc.paging import Page
from hardbank.shared.rpc.peers import Peers
from hardbank.shared.rpc.status import as_ours
from hardbank.v1 import orchestrator_pb2 as pb
from hardbank.v1.evaluation_pb2 import Schedule
from hardbank.v1.verdict_store_pb2 import GetBankRequest

_log = logging.getLogger(__name__)
_columns = store.schedules.c

Create = Callable[[pb.CreateCampaignRequest, str], Awaitable[pb.CreateCampaignResponse]]


class Schedules:
    def __init__(self, campaigns: Campaigns, peers: Peers, timers: Timers, create: Create) -> None:
        self._campaigns = campaigns
        self._peers = peers
        self._create = create
        self._timers = timers

    async def add(self, request: pb.CreateScheduleRequest) -> pb.CreateScheduleResponse:
        """Checks all that a campaign's start would, so that a mistake shows now and not next week."""
        if (given := request.schedule).limits.HasField("pilot"):
            raise InvalidInputError(
                "a schedule takes no pilot, since each of its campaigns would pause", reason="BAD_SCHEDULE"
            )
        schedule = Schedule(
            schedule_id="s-" + secrets.token_hex(6),
            cron=given.cron.strip(),
            time_zone=given.time_zone or "UTC",
            evaluate=given.evaluate,
            limits=given.limits,
        )
        schedule.create_time.GetCurrentTime()
        _advance(schedule)
        campaign = await admission.admit(self._peers, schedule.evaluate, schedule.limits)
        await versions.keep_input(self._peers, campaign)
        schedule.solver_name = campaign.solver.name
        await self._name_inputs(schedule)

        def insert(db: sa.Connection) -> pb.CreateScheduleResponse:
            db.execute(store.schedules.insert().values(schedule_id=schedule.schedule_id, **_changing(schedule)))
            return pb.CreateScheduleResponse(schedule=schedule)

        response = await self._campaigns.write_once(request, pb.CreateScheduleResponse, insert)
        with suppress(sa.exc.DBAPIError):  # Then a server finds it within a minute.
            await self._timers.run_soon(SCHEDULES)
        return response

    async def listing(self, request: pb.ListSchedulesRequest) -> pb.ListSchedulesResponse:
        query = sa.select(_columns.seq, _columns.body)
        found, token = await self._campaigns.read(lambda db: Page(request).read(db, query, _columns.seq, Schedule))
        for schedule in found:
            if not schedule.bank:  # 0.1.0 stored no names.
                await self._name_inputs(schedule)
        return pb.ListSchedulesResponse(schedules=found, next_page_token=token)

    async def _name_inputs(self, schedule: Schedule) -> None:
        schedule.solver_name = schedule.solver_name or shown(schedule.evaluate.solver.spec) or LOCAL
        schedule.bank = schedule.evaluate.bank_id
        if "@" not in schedule.bank:
            found = await self._peers.verdict_store.GetBank(GetBankRequest(bank_id=schedule.bank))
            schedule.bank = versioned_name(found.bank)

    async def remove(self, request: pb.DeleteScheduleRequest) -> pb.DeleteScheduleResponse:
        def delete(db: sa.Connection) -> pb.DeleteScheduleResponse:
            if not db.execute(store.schedules.delete().where(_columns.schedule_id == request.schedule_id)).rowcount:
                raise NotFoundError(f'there is no schedule "{request.schedule_id}"', reason="NO_SUCH_SCHEDULE")
            return pb.DeleteScheduleResponse()

        return await self._campaigns.write_once(request, pb.DeleteScheduleResponse, delete)

    async def fire_due(self) -> None:
        """Starts one campaign for each due schedule, however many ticks it missed, and updates DBOS's copies."""
        try:
            for schedule in await self._stored(_columns.due_ns <= time.time_ns()):
                await self._fire_and_advance(schedule)
        finally:
            await detached(self._timers.follow(self._crons))

    async def _crons(self) -> Crons:
        return {each.schedule_id: (each.cron, each.time_zone) for each in await self._stored()}

    async def _stored(self, *conditions: sa.ColumnElement[bool]) -> list[Schedule]:
        query = sa.select(_columns.body).where(*conditions).order_by(_columns.due_ns)
        return [Schedule.FromString(body) for body in await self._campaigns.read(lambda db: db.scalars(query).all())]

    async def _fire_and_advance(self, schedule: Schedule) -> None:
        unmoved = _columns.due_ns == schedule.due_time.ToNanoseconds()  # Another replica may be at this tick too.
        schedule.last_problem = await self._fire(schedule)
        _advance(schedule)
        update = store.schedules.update().where(_columns.schedule_id == schedule.schedule_id, unmoved)
        await self._campaigns.write(lambda db: db.execute(update.values(_changing(schedule))))

    async def _fire(self, schedule: Schedule) -> str:
        """Gives why no campaign began. The request id names the tick, so a crash cannot start it twice."""
        tick = schedule.due_time.ToJsonString()
        with suppress(NotFoundError):
            if (await self._campaigns.get(schedule.last_campaign_id)).state in AT_WORK:
                return f"The tick of {tick} was skipped, because {schedule.last_campaign_id} was still at work."
        request = pb.CreateCampaignRequest(
            evaluate=schedule.evaluate, limits=schedule.limits, request_id=f"{schedule.schedule_id}/{tick}"
        )
        try:
            schedule.last_campaign_id = (await self._create(request, schedule.schedule_id)).campaign.campaign_id
        except Exception as error:
            failure = as_ours(error)
            if failure and failure.reason in ("UNREACHABLE", failures.UNREACHABLE, OverloadedError.REASON):
                raise
            _log.error("schedule %s started no campaign: %s", schedule.schedule_id, failure or repr(error))
            return f"The tick of {tick} started no campaign: {failure or repr(error)}"
        return ""


def _advance(schedule: Schedule) -> None:
    schedule.due_time.FromDatetime(next_tick(schedule.cron, schedule.time_zone, datetime.now(UTC)))


def _changing(schedule: Schedule) -> dict[str, object]:
    return {"due_ns": schedule.due_time.ToNanoseconds(), "body": schedule.SerializeToString()}


def next_tick(cron: str, time_zone: str, after: datetime) -> datetime:
    from croniter import croniter

    try:
        zone = ZoneInfo(time_zone)
    except (KeyError, ValueError, OSError):
        raise InvalidInputError(
            f'there is no time zone "{time_zone}". Use a name such as Europe/Paris', reason="BAD_SCHEDULE"
        ) from None
    if len(cron) > limits.MAX_ID_LENGTH:
        raise InvalidInputError(f"cron is longer than {limits.MAX_ID_LENGTH} characters", reason="BAD_SCHEDULE")
    try:
        tick: datetime = croniter(cron, after.astimezone(zone), second_at_beginning=True).get_next(datetime)
    except ValueError as error:
        raise InvalidInputError(
            f'"{cron}" is no cron expression that comes due ({str(error).rstrip(".")}). Mondays at 6 is "0 6 * * 1"',
            reason="BAD_SCHEDULE",
        ) from None
    return tick
