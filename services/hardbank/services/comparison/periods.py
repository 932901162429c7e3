"""The stored figures and verdicts of finished evaluations, and the pins and acceptances that set their baselines.

A period's row is written when it is first read. So one that an older version stored gets its row in the same way.
"""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import takewhile
from typing import NamedTuple

import sqlalchemy as sa

from hardbank.services.comparison import gate, paired, refusals, store
from hardbank.services.comparison.record import Record
from hardbank.services.comparison.series import Judged, Series
from hardbank.shared.database.engine import LazyDatabase, insert_new
from hardbank.shared.domain.campaigns import is_finished
from hardbank.shared.domain.periods import is_outage, min_availability
from hardbank.shared.errors import NotFoundError
from hardbank.v1.analysis_pb2 import GENERATION_STATUS_COMPLETED, PeriodGate
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.comparison_pb2 import AcceptPeriodResponse
from hardbank.v1.evaluation_pb2 import LINE_OFFICIAL
from hardbank.v1.metrics_pb2 import Metrics, Paired

_QUESTIONS_KEPT = 200_000  # Of earlier periods, while several are judged in a row.
_periods, _changes, _pins = store.periods.c, store.period_changes.c, store.pins.c


class Stored(NamedTuple):
    metrics: Metrics
    gate: PeriodGate | None
    withdrawn: bool = False


@dataclass
class Target:
    """A target's finished evaluations, the oldest first, as they were at one moment."""

    campaigns: dict[str, Campaign] = field(default_factory=dict)
    stored: dict[str, Stored] = field(default_factory=dict)
    pins: dict[str, str] = field(default_factory=dict)  # By plan fingerprint.
    analysed: set[str] = field(default_factory=set)

    def before(self, campaign: Campaign) -> list[Campaign]:
        if campaign.campaign_id in self.campaigns:
            return list(takewhile(lambda each: each.campaign_id != campaign.campaign_id, self.campaigns.values()))
        began = campaign.create_time.ToNanoseconds()
        return [each for each in self.campaigns.values() if each.create_time.ToNanoseconds() < began]

    def series_before(self, campaign: Campaign) -> dict[str, Series]:
        """By plan fingerprint, the last used first."""
        found: dict[str, list[Judged]] = {}
        for each in reversed(self.before(campaign)):
            metrics, verdict, withdrawn = self.stored[each.campaign_id]
            if verdict is not None and not withdrawn:
                judged = Judged(each.campaign_id, each.input_bank, metrics.overall.availability, verdict)
                found.setdefault(each.evaluation.plan_fingerprint, []).append(judged)
        return {plan: Series(periods[::-1], self.pins.get(plan, "")) for plan, periods in found.items()}

    def automatic_baseline(self, campaign: Campaign) -> Campaign | None:
        """The gate's choice. A narrative needs two analyses, so a campaign with one prefers a period with one."""
        series = self.series_before(campaign).get(campaign.evaluation.plan_fingerprint, Series())
        baseline = series.baseline(self.analysed if campaign.campaign_id in self.analysed else ())
        return self.campaigns[baseline.campaign_id] if baseline else None

    def judged_against(self, campaign: Campaign) -> Campaign | None:
        """The baseline of its verdict, if that is of its own series and still counts."""
        verdict = stored.gate if (stored := self.stored.get(campaign.campaign_id)) else None
        if verdict is None or (baseline := self.campaigns.get(verdict.baseline_campaign_id)) is None:
            return None
        same_series = baseline.evaluation.plan_fingerprint == campaign.evaluation.plan_fingerprint
        return baseline if same_series and not self.stored[baseline.campaign_id].withdrawn else None


class Periods:
    def __init__(self, db: LazyDatabase, record: Record) -> None:
        self._db = db
        self._record = record
        self._judging = asyncio.Lock()  # A judgement holds a thread while it waits for trials, which need threads too.

    async def target(self, name: str, up_to: Campaign) -> Target:
        """The period `up_to`, if it is finished, and all those before it have their rows when this returns."""
        if not name:
            return Target()
        campaigns = {each.campaign_id: each for each in await self._record.finished_periods(name)}
        target = await self._db.read(partial(_read_target, name, campaigns))
        unstored = campaigns.keys() - target.stored.keys()
        if missing := [each for each in (*target.before(up_to), up_to) if each.campaign_id in unstored]:
            answers_of = self._reader(campaigns)
            for campaign in missing:
                target.stored[campaign.campaign_id] = await self._add(campaign, target, answers_of)
            return await self._db.read(partial(_read_target, name, campaigns))
        return target

    async def gate(self, campaign: Campaign) -> PeriodGate:
        refusals.require_official(campaign, "judged")
        return (await self._stored(campaign)).gate or PeriodGate()

    async def metrics(self, campaign: Campaign, target: Target) -> Metrics:
        stored = target.stored.get(campaign.campaign_id)
        return stored.metrics if stored else await self._record.metrics(campaign)

    async def change(self, baseline: Campaign, campaign: Campaign, *, with_ids: bool) -> Paired:
        """The paired figures of two finished campaigns. Without the questions' ids, they are computed only once."""
        key = {"campaign_id": campaign.campaign_id, "baseline_campaign_id": baseline.campaign_id}
        body = await self._db.read(lambda db: db.scalar(sa.select(_changes.body).filter_by(**key)))
        if body is not None and not with_ids:
            return Paired.FromString(body)
        trials = await self._record.trials(baseline), await self._record.trials(campaign)
        whole = await asyncio.to_thread(paired.pair, *trials)
        brief = Paired()
        brief.CopyFrom(whole)
        del brief.gained_ids[:], brief.lost_ids[:]
        if body is None and baseline.HasField("evaluate") and campaign.HasField("evaluate"):
            row = key | {"body": brief.SerializeToString()}
            await self._db.write(lambda db: insert_new(db, store.period_changes, [row]))
        return whole if with_ids else brief

    async def accept(self, campaign: Campaign) -> AcceptPeriodResponse:
        verdict = await self._fit_for_baseline(campaign, "accepted")
        if not verdict.HasField("accept_time"):
            verdict.accept_time.GetCurrentTime()

        def accept(db: sa.Connection) -> AcceptPeriodResponse:
            _update(db, campaign.campaign_id, gate=verdict.SerializeToString(), withdrawn=False)
            pin = store.pins.update().where(_pins.plan_fingerprint == campaign.evaluation.plan_fingerprint)
            moved = db.execute(pin.values(campaign_id=campaign.campaign_id)).rowcount
            return AcceptPeriodResponse(gate=verdict, pinned=bool(moved))

        return await self._db.write(accept)

    async def pin(self, campaign: Campaign) -> None:
        await self._fit_for_baseline(campaign, "pinned")
        plan = campaign.evaluation.plan_fingerprint

        def replace(db: sa.Connection) -> None:
            db.execute(store.pins.delete().where(_pins.plan_fingerprint == plan))
            row = {"plan_fingerprint": plan, "target": campaign.evaluate.target, "campaign_id": campaign.campaign_id}
            db.execute(store.pins.insert(), row)
            _update(db, campaign.campaign_id, withdrawn=False)

        await self._db.write(replace)

    async def unpin(self, **which: str) -> list[str]:
        """Removes the pins of a `target` or a `campaign_id`, and gives their campaigns."""
        query = store.pins.delete().filter_by(**which).returning(_pins.campaign_id)
        return await self._db.write(lambda db: list(db.scalars(query)))

    async def withdraw(self, campaign: Campaign) -> None:
        """Keeps a period from being a baseline, until it is analysed, pinned or accepted."""
        if campaign.HasField("evaluate") and is_finished(campaign):
            await self._stored(campaign)
            await self._db.write(lambda db: _update(db, campaign.campaign_id, withdrawn=True))

    async def forget(self, campaign_id: str) -> None:
        def forget(db: sa.Connection) -> None:
            either = sa.or_(_changes.campaign_id == campaign_id, _changes.baseline_campaign_id == campaign_id)
            db.execute(store.period_changes.delete().where(either))
            db.execute(store.periods.delete().where(_periods.campaign_id == campaign_id))
            db.execute(store.pins.delete().where(_pins.campaign_id == campaign_id))

        await self._db.write(forget)

    async def _fit_for_baseline(self, campaign: Campaign, done: str) -> PeriodGate:
        """Gives its verdict, or refuses."""
        refusals.require_official(campaign, done)
        metrics, verdict, _ = await self._stored(campaign)
        if verdict is None or is_outage(verdict):
            raise refusals.answered_too_little(campaign, metrics.overall.availability)
        return verdict

    async def _stored(self, campaign: Campaign) -> Stored:
        campaign_id = campaign.campaign_id
        stored = await self._db.read(partial(_read, _periods.campaign_id == campaign_id))
        if campaign_id not in (stored := stored or (await self.target(campaign.evaluate.target, campaign)).stored):
            raise NotFoundError(f"campaign {campaign_id} was deleted or cancelled", reason="NO_SUCH_CAMPAIGN")
        return stored[campaign_id]

    async def _add(self, campaign: Campaign, target: Target, answers_of: Callable[[str], paired.Answers]) -> Stored:
        """Computes and stores a period's row. If another caller was first, theirs stands."""
        campaign_id, metrics = campaign.campaign_id, await self._record.metrics(campaign)
        row = {"campaign_id": campaign_id, "target": campaign.evaluate.target, "withdrawn": False, "gate": None}
        if campaign.evaluate.line == LINE_OFFICIAL:
            others = target.series_before(campaign)
            own = others.pop(campaign.evaluation.plan_fingerprint, Series())

            def judge() -> bytes:
                answers, least = answers_of(campaign_id), min_availability(campaign)
                period = gate.Period(campaign.input_bank, metrics.overall, answers, least)
                return gate.judge(period, own, list(others.values()), answers_of).SerializeToString()

            async with self._judging:
                row["gate"] = await asyncio.to_thread(judge)

        def add(db: sa.Connection) -> Stored:
            insert_new(db, store.periods, [row | {"metrics": metrics.SerializeToString()}])
            return _read(_periods.campaign_id == campaign_id, db)[campaign_id]

        return await self._db.write(add)

    def _reader(self, campaigns: Mapping[str, Campaign]) -> Callable[[str], paired.Answers]:
        """Reads a campaign's answers from another thread. The rule asks only for those that it comes to need."""
        loop = asyncio.get_running_loop()
        largest = max(each.input_bank.question_count for each in campaigns.values())

        @lru_cache(max(_QUESTIONS_KEPT // largest, 1))
        def answers_of(campaign_id: str) -> paired.Answers:
            trials = asyncio.run_coroutine_threadsafe(self._record.trials(campaigns[campaign_id]), loop)
            return paired.by_question(trials.result())

        return answers_of


def _read_target(name: str, campaigns: dict[str, Campaign], connection: sa.Connection) -> Target:
    pins = connection.execute(sa.select(_pins.plan_fingerprint, _pins.campaign_id).where(_pins.target == name))
    target = Target(campaigns, pins={row.plan_fingerprint: row.campaign_id for row in pins})
    analyses = store.analyses.c
    analysed = sa.select(analyses.campaign_id).where(
        analyses.campaign_id.in_(sa.select(_periods.campaign_id).where(_periods.target == name)),
        sa.or_(analyses.status == GENERATION_STATUS_COMPLETED, analyses.kept.is_not(None)),
    )
    target.analysed.update(connection.scalars(analysed))
    for campaign_id, stored in _read(_periods.target == name, connection).items():
        target.stored[campaign_id] = stored._replace(withdrawn=stored.withdrawn and campaign_id not in target.analysed)
    return target


def _read(condition: sa.ColumnElement[bool], connection: sa.Connection) -> dict[str, Stored]:
    query = sa.select(_periods.campaign_id, _periods.metrics, _periods.gate, _periods.withdrawn).where(condition)
    return {
        campaign_id: Stored(
            Metrics.FromString(metrics), None if verdict is None else PeriodGate.FromString(verdict), withdrawn
        )
        for campaign_id, metrics, verdict, withdrawn in connection.execute(query)
    }


def _update(connection: sa.Connection, campaign_id: str, **values: object) -> None:
    connection.execute(store.periods.update().where(_periods.campaign_id == campaign_id).values(values))
