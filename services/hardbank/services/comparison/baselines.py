"""Which campaign another is compared with."""

import sqlalchemy as sa

from hardbank.services.comparison import refusals
from hardbank.services.comparison.generation_jobs import Analyses
from hardbank.services.comparison.record import Record
from hardbank.services.comparison.store import pins
from hardbank.shared.database.engine import LazyDatabase
from hardbank.shared.domain.campaigns import is_finished
from hardbank.shared.errors import InvalidInputError, PreconditionError
from hardbank.v1.analysis_pb2 import GENERATION_STATUS_COMPLETED, GENERATION_STATUS_NONE
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.evaluation_pb2 import LINE_OFFICIAL


class Baselines:
    def __init__(self, db: LazyDatabase, record: Record, analyses: Analyses) -> None:
        self._db = db
        self._record = record
        self._analyses = analyses

    async def automatic(self, campaign: Campaign) -> Campaign | None:
        """The pinned campaign if it can serve, or else the latest one that can."""
        if not campaign.HasField("evaluate"):
            return None
        if (pinned_id := await self.pinned_for(campaign)) and (pinned := await self._record.campaign_if_any(pinned_id)):
            earlier = pinned.create_time.ToNanoseconds() < campaign.create_time.ToNanoseconds()
            if earlier and await self._can_serve(pinned):
                return pinned
        async for candidate in self._record.earlier_with_its_plan(campaign):
            if await self._can_serve(candidate):
                return candidate
        return None

    async def named(self, campaign: Campaign, baseline_id: str) -> Campaign:
        if baseline_id == campaign.campaign_id:
            raise InvalidInputError("a campaign cannot be its own baseline. Name another", reason="OWN_BASELINE")
        if (baseline := await self._record.campaign_if_any(baseline_id)) is None:
            raise PreconditionError(
                f'there is no campaign "{baseline_id}" to be the baseline. Name another', reason="NO_BASELINE"
            )
        refusals.require_finished(baseline, "BASELINE_UNFINISHED")
        return baseline

    async def if_still_usable(self, baseline_id: str) -> Campaign | None:
        """A stored comparison's baseline, unless it was deleted or its analysis was reset."""
        if (await self._analyses.get(baseline_id)).generation.status == GENERATION_STATUS_NONE:
            return None
        return await self._record.campaign_if_any(baseline_id)

    async def pinned_for(self, campaign: Campaign) -> str | None:
        query = sa.select(pins.c.campaign_id).where(pins.c.plan_fingerprint == campaign.evaluation.plan_fingerprint)
        pinned: str | None = await self._db.read(lambda db: db.scalar(query))
        return pinned

    async def pin(self, campaign: Campaign) -> None:
        if campaign.evaluate.line != LINE_OFFICIAL:
            raise PreconditionError(
                f"only an official evaluation can be pinned. To compare with {campaign.campaign_id}, use --baseline",
                reason="NOT_OFFICIAL",
            )
        refusals.require_finished(campaign)
        refusals.require_completed(await self._analyses.get(campaign.campaign_id))
        plan = campaign.evaluation.plan_fingerprint

        def replace(db: sa.Connection) -> None:
            db.execute(pins.delete().where(pins.c.plan_fingerprint == plan))
            row = {"plan_fingerprint": plan, "target": campaign.evaluate.target, "campaign_id": campaign.campaign_id}
            db.execute(pins.insert(), row)

        await self._db.write(replace)

    async def unpin(self, **which: str) -> list[str]:
        """Removes the pins of a `target` or a `campaign_id`, and gives their campaigns."""
        query = pins.delete().filter_by(**which).returning(pins.c.campaign_id)
        return await self._db.write(lambda db: list(db.scalars(query)))

    async def _can_serve(self, candidate: Campaign) -> bool:
        if not (candidate.evaluate.line == LINE_OFFICIAL and is_finished(candidate)):
            return False
        return (await self._analyses.get(candidate.campaign_id)).generation.status == GENERATION_STATUS_COMPLETED
