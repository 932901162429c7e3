"""The Orchestrator's tables. A campaign's row is its checkpoint."""

import asyncio
import copy
from collections import Counter
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from contextlib import suppress
from datetime import UTC
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa
from google.protobuf.message import Message

from hardbank.services.orchestrator.campaign import expiry, lifecycle, log
from hardbank.shared import names
from hardbank.shared.batching import Batcher
from hardbank.shared.database.engine import Database, Work
from hardbank.shared.database.idempotency import Request, requests_table
from hardbank.shared.database.leases import leases_table
from hardbank.shared.domain.campaigns import ABANDONED, AT_WORK, is_fresh
from hardbank.shared.durable import replicas
from hardbank.shared.errors import HardbankError, NotFoundError, PreconditionError
from hardbank.shared.hashing import digest
from hardbank.shared.maintenance.stores import Store
from hardbank.shared.rpc.paging import Page, matching
from hardbank.shared.telemetry import metrics
from hardbank.v1 import campaign_pb2
from hardbank.v1 import orchestrator_pb2 as pb
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.orchestrator_pb2 import ListCampaignsRequest

T = TypeVar("T")
M = TypeVar("M", bound=Message)
Event = Callable[[Campaign], None]

_CHANGES = "changes"  # In a connection's `info`: each campaign before and after a change that this write made.
_POLL_SECONDS = 1  # For changes that another process made.

metadata = sa.MetaData()
STORE = Store("orchestrator", {"orchestrator": Path(__file__).parent / "migrations"}, [metadata])

requests = requests_table("orchestrator_requests", metadata)
replica_leases = leases_table("orchestrator_leases", metadata)

campaigns = STORE.message_table(
    "campaigns",
    sa.Column("campaign_id", sa.String, nullable=False, unique=True),
    sa.Column("identity", sa.String, nullable=False),
    sa.Column("fresh", sa.Boolean, nullable=False),
    sa.Column("state", sa.Integer, nullable=False),
    sa.Column("awaits_acknowledgement", sa.Boolean, nullable=False),
    sa.Column("target", sa.String, nullable=False),
    sa.Column("plan_fingerprint", sa.String, nullable=False),
    sa.Index("campaigns_by_identity", "identity"),
    sa.Index("campaigns_by_state", "state"),
)
_columns = campaigns.c

schedules = STORE.message_table(
    "schedules",
    sa.Column("schedule_id", sa.String, nullable=False, unique=True),
    sa.Column("due_ns", sa.BigInteger, nullable=False),
)


class Campaigns:
    """The stored campaigns. `on_change` gets each one before and after a change, in the change's own transaction."""

    def __init__(
        self,
        database: Database,
        *,
        on_change: Callable[[sa.Connection, Campaign, Campaign], None],
        after_write: Callable[[], None],
    ) -> None:
        self.database = database
        self.read = database.read
        self.after_write = after_write
        self._on_change = on_change
        # Why a run stopped, where even that could not be stored. Keys are the campaign and the run.
        self.unstored: dict[tuple[str, int], HardbankError] = {}
        self._followed: Batcher[str, Campaign] = Batcher(self._get_all)
        self._changed = asyncio.Event()

    async def get(self, campaign_id: str) -> Campaign:
        return await self.read(lambda db: get(db, campaign_id))

    async def in_states(self, *states: int) -> list[Campaign]:
        return await self.read(lambda db: in_states(db, states))

    async def alive(self) -> set[str]:
        """The ids of the Orchestrator's replicas that hold a lease."""
        return await self.read(lambda db: replicas.alive(db, replica_leases))

    async def update(self, campaign_id: str, event: Event) -> Campaign:
        return await self.write(lambda db: update(db, campaign_id, event))

    async def update_run(self, campaign_id: str, run: int, event: Event) -> Campaign:
        """Changes nothing unless `run` is the campaign's current one."""
        return await self.update(campaign_id, partial(lifecycle.if_current_run, run, event))

    async def write_once(self, request: Any, response_type: type[M], work: Work[M]) -> M:
        """A repeat of a request that has a `request_id` writes nothing, and gets the earlier response."""
        once = Request(requests, request.request_id, digest(request), response_type)
        return await self.write(lambda db: once.once(db, lambda: work(db)))

    async def write(self, work: Work[T]) -> T:
        def write(db: sa.Connection) -> tuple[T, list[tuple[Campaign, Campaign]]]:
            db.info[_CHANGES] = []  # Of a write that is run again, only the last run counts.
            result, changes = work(db), db.info.pop(_CHANGES)
            for before, after in changes:
                self._on_change(db, before, after)
            return result, changes

        result, changes = await self.database.write(write)
        for before, after in changes:
            log.report(before, after)
        self._changed.set()
        self._changed = asyncio.Event()
        self.after_write()
        return result

    async def follow(self, campaign_id: str) -> AsyncIterator[Campaign]:
        """The campaign now, and its latest state whenever it has changed."""
        last = None
        while True:
            changed = self._changed
            campaign = await self._followed.submit(campaign_id)
            if campaign.state in AT_WORK and (error := self.unstored.get((campaign_id, campaign.run))):
                raise copy.copy(error)
            if campaign != last:
                yield (last := campaign)
            with suppress(TimeoutError):
                async with asyncio.timeout(_POLL_SECONDS):
                    await changed.wait()

    async def _get_all(self, wanted: list[str]) -> list[Campaign | Exception]:
        """However many follow a campaign, they share one read."""
        query = sa.select(_columns.campaign_id, _columns.body).where(_columns.campaign_id.in_(set(wanted)))
        rows = await self.read(lambda db: db.execute(query).all())
        found = {campaign_id: Campaign.FromString(body) for campaign_id, body in rows}
        return [found.get(campaign_id) or _missing(campaign_id) for campaign_id in wanted]


def add(connection: sa.Connection, campaign: Campaign, identity: str) -> None:
    campaign.create_time.GetCurrentTime()
    row = {"campaign_id": campaign.campaign_id, "identity": identity, "target": campaign.evaluate.target}
    row["plan_fingerprint"] = campaign.evaluation.plan_fingerprint
    row_flags = {"fresh": is_fresh(campaign), "awaits_acknowledgement": False}
    connection.execute(campaigns.insert().values(**row, **row_flags, **_changing(campaign)))
    connection.info[_CHANGES].append((Campaign(), campaign))


def get(connection: sa.Connection, campaign_id: str) -> Campaign:
    body = connection.scalar(sa.select(_columns.body).where(_columns.campaign_id == campaign_id))
    if body is None:
        raise _missing(campaign_id)
    return Campaign.FromString(body)


def update(connection: sa.Connection, campaign_id: str, event: Event) -> Campaign:
    campaign = get(connection, campaign_id)
    before = copy.copy(campaign)
    event(campaign)
    put(connection, campaign)
    connection.info[_CHANGES].append((before, campaign))
    return campaign


def put(connection: sa.Connection, campaign: Campaign) -> None:
    """Stores the campaign with no log line and no webhook."""
    this = _columns.campaign_id == campaign.campaign_id
    connection.execute(campaigns.update().where(this).values(_changing(campaign)))


def delete(connection: sa.Connection, campaign_id: str) -> pb.DeleteCampaignResponse:
    if get(connection, campaign_id).state in AT_WORK:
        raise PreconditionError(
            f"campaign {campaign_id} is at work. Cancel it, and then delete it", reason="WRONG_STATE"
        )
    connection.execute(campaigns.delete().where(_columns.campaign_id == campaign_id))
    return pb.DeleteCampaignResponse()


def set_awaits_acknowledgement(connection: sa.Connection, campaign_ids: Collection[str], awaits: bool) -> None:
    query = campaigns.update().where(_columns.campaign_id.in_(campaign_ids))
    connection.execute(query.values(awaits_acknowledgement=awaits))


def unfinished(connection: sa.Connection, identity: str | None, *, fresh: bool) -> list[Campaign]:
    """The campaigns that can be continued, latest first, with this identity or any.

    A caller that wants nothing reused goes on only with a campaign that reused nothing.
    """
    query = sa.select(_columns.body).where(
        _columns.identity == identity if identity else sa.true(),
        _columns.fresh if fresh else sa.true(),
        _columns.state.not_in(ABANDONED),
        sa.or_(_columns.state != campaign_pb2.CAMPAIGN_STATE_COMPLETED, _columns.awaits_acknowledgement),
    )
    return [Campaign.FromString(body) for body in connection.scalars(query.order_by(_columns.seq.desc()))]


def is_superseded(connection: sa.Connection, campaign_id: str) -> bool:
    """Whether a later campaign with the same identity has completed."""
    this, later = campaigns.alias().c, _columns
    query = sa.select(later.seq).where(
        this.campaign_id == campaign_id,
        later.identity == this.identity,
        later.seq > this.seq,
        later.state == campaign_pb2.CAMPAIGN_STATE_COMPLETED,
    )
    return connection.scalar(query.limit(1)) is not None


def in_states(connection: sa.Connection, states: Sequence[int]) -> list[Campaign]:
    bodies = connection.scalars(sa.select(_columns.body).where(_columns.state.in_(states)))
    return [Campaign.FromString(body) for body in bodies]


def list_campaigns(connection: sa.Connection, request: ListCampaignsRequest) -> tuple[list[Campaign], str]:
    query = sa.select(_columns.seq, _columns.body).where(*matching(campaigns, request, "target", "plan_fingerprint"))
    if request.before_campaign_id:
        its_place = sa.select(_columns.seq).where(_columns.campaign_id == request.before_campaign_id)
        query = query.where(_columns.seq < its_place.correlate(None).scalar_subquery())
    return Page(request).read(connection, query, _columns.seq, Campaign, newest_first=True)


def count_at_work(connection: sa.Connection) -> int:
    return connection.execute(sa.select(sa.func.count()).where(_columns.state.in_(AT_WORK))).scalar_one()


def _missing(campaign_id: str) -> NotFoundError:
    return NotFoundError(f'there is no campaign "{campaign_id}"', reason="NO_SUCH_CAMPAIGN")


def _changing(campaign: Campaign) -> dict[str, object]:
    campaign.update_time.GetCurrentTime()
    expiry.update_times(campaign, campaign.update_time.ToDatetime(UTC))
    return {"state": campaign.state, "body": campaign.SerializeToString()}


def list_targets(connection: sa.Connection, request: pb.ListTargetsRequest) -> pb.ListTargetsResponse:
    columns, page = _columns, Page(request)
    groups = sa.select(sa.func.max(columns.seq).label("latest"), sa.func.count().label("size"))
    each = groups.where(columns.target != "").group_by(columns.target).subquery()
    query = sa.select(columns.seq, columns.target, each.c.size, columns.body).join(each, each.c.latest == columns.seq)
    found, token = page.cut(
        [
            (seq, pb.Target(name=name, campaign_count=size, latest=Campaign.FromString(body)))
            for seq, name, size, body in connection.execute(page.narrow(query, columns.seq, newest_first=True))
        ]
    )
    return pb.ListTargetsResponse(targets=found, next_page_token=token)


def count_by_state(connection: sa.Connection) -> metrics.Values:
    rows = connection.execute(sa.select(_columns.state, sa.func.count()).group_by(_columns.state))
    return {(names.STATES[state],): count for state, count in rows}


def count_queued_questions(connection: sa.Connection) -> metrics.Values:
    left: Counter[tuple[str, ...]] = Counter()
    for campaign in in_states(connection, [campaign_pb2.CAMPAIGN_STATE_RUNNING]):
        left[names.STAGES[campaign.checkpoint.stage],] += max(campaign.progress.total - campaign.progress.done, 0)
    return left
