"""Comparisons: when one may be written, writing its narrative, and computing its figures on each read."""

import asyncio

from hardbank.services.comparison import metrics, paired, refusals, store
from hardbank.services.comparison.analysts.registry import Analysts
from hardbank.services.comparison.baselines import Baselines
from hardbank.services.comparison.events import Events
from hardbank.services.comparison.generation_jobs import GenerationJobs, is_repeat
from hardbank.services.comparison.record import Record
from hardbank.services.comparison.store import Store
from hardbank.shared import names
from hardbank.shared.database.idempotency import Request
from hardbank.shared.domain.campaigns import is_finished
from hardbank.shared.durable.engine import Engine
from hardbank.shared.hashing import digest
from hardbank.v1.analysis_pb2 import GENERATION_STATUS_NONE, TRIGGER_AUTO, Analysis, Comparison, Generation
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.comparison_pb2 import GenerateComparisonRequest


class Comparisons:
    def __init__(
        self,
        engine: Engine,
        db: Store,
        record: Record,
        analysts: Analysts,
        analyses: GenerationJobs[Analysis],
        baselines: Baselines,
        events: Events,
    ) -> None:
        self.jobs = GenerationJobs(engine, db, store.comparisons, Comparison, self._write)
        self._record = record
        self._analysts = analysts
        self._analyses = analyses
        self._baselines = baselines
        self._events = events

    async def generate(self, request: GenerateComparisonRequest) -> Comparison:
        once = Request(request.request_id, digest(request), Comparison)
        if (earlier := await self.jobs.earlier(once)) is not None:
            return earlier
        campaign = await self._record.campaign(request.campaign_id)
        if is_repeat((held := await self.jobs.get(campaign.campaign_id)).generation, request.triggered_by):
            return held
        refusals.require_finished(campaign)
        generation = self._analysts.choose(campaign, request.analyst, request.triggered_by)
        if request.baseline_campaign_id:
            baseline_id = (await self._baselines.named(campaign, request.baseline_campaign_id)).campaign_id
        elif automatic := await self._baselines.automatic(campaign):
            baseline_id = automatic.campaign_id
        else:
            raise refusals.no_baseline(campaign)
        item = Comparison(campaign_id=campaign.campaign_id, baseline_campaign_id=baseline_id, generation=generation)
        # A drop is reported even when a failed analysis stops the chain here.
        if request.triggered_by == TRIGGER_AUTO and (await self._analyses.get(campaign.campaign_id)).generation.error:
            figures = Comparison()
            await self._add_figures(figures, await self._record.campaign(baseline_id), campaign)
            await self._events.measured(campaign, figures)
        await self._both_analyses(item)
        return await self.jobs.begin(item, once)

    async def read(self, campaign: Campaign, named_id: str = "", *, wait: bool = False) -> Comparison:
        """A narrative is shown only beside the figures of the baseline that it was written about."""
        comparison = await self.jobs.get(campaign.campaign_id, wait=wait)
        stored_id = comparison.baseline_campaign_id
        baseline = await self._baselines.surviving(stored_id) if stored_id else None
        if baseline is None or named_id not in ("", stored_id):
            comparison = Comparison(
                campaign_id=campaign.campaign_id, generation=Generation(status=GENERATION_STATUS_NONE)
            )
            if named_id:
                baseline = await self._baselines.named(campaign, named_id)
            else:
                if stored_id:
                    comparison.notes.append(
                        f"Its earlier baseline, {stored_id}, was deleted or had its analysis reset."
                    )
                baseline = await self._baselines.automatic(campaign)
        if baseline is not None:
            await self._add_figures(comparison, baseline, campaign)
        return comparison

    async def _write(self, comparison: Comparison) -> None:
        """Every comparison completes here, however it was asked for. It is stored when this returns."""
        campaign = await self._record.campaign(comparison.campaign_id)
        async with self._analysts.writing("write_comparison", campaign, comparison.generation) as (analyst, job, note):
            figures = Comparison()
            await self._add_figures(figures, await self._record.campaign(comparison.baseline_campaign_id), campaign)
            await self._events.measured(campaign, figures)
            comparison.narrative.CopyFrom(await analyst.narrate(job, *await self._both_analyses(comparison), figures))
            note.say(
                f"Against {comparison.baseline_campaign_id}, {analyst.info.name} calls the trend "
                f"{names.TRENDS[comparison.narrative.trend]}.",
                baseline_campaign_id=comparison.baseline_campaign_id,
                regression=figures.paired.regression,
            )
        await self._events.completed(campaign, figures, comparison.generation.generation_id)

    async def _both_analyses(self, comparison: Comparison) -> tuple[Analysis, Analysis]:
        before = await self._analyses.get(comparison.baseline_campaign_id)
        after = await self._analyses.get(comparison.campaign_id)
        refusals.require_completed(after)
        refusals.require_completed(before, "NO_BASELINE_ANALYSIS")
        return before, after

    async def _add_figures(self, comparison: Comparison, baseline: Campaign, campaign: Campaign) -> None:
        comparison.baseline_campaign_id = baseline.campaign_id
        measured = await self._record.metrics(baseline), await self._record.metrics(campaign)
        comparison.metric_diff.CopyFrom(metrics.diff(*measured))
        if baseline.evaluation.plan_fingerprint != campaign.evaluation.plan_fingerprint:
            comparison.notes.append("The baseline has another target, bank name or plan.")
        if not is_finished(campaign):
            comparison.notes.append("The campaign is unfinished, so its figures are partial and are not tested.")
            return
        trials = await self._record.trials(baseline), await self._record.trials(campaign)
        comparison.paired.CopyFrom(await asyncio.to_thread(paired.pair, *trials))
        overall = comparison.paired.overall
        comparison.measured_trend = paired.measured_trend(overall)
        if comparison.HasField("narrative"):
            comparison.trend_contradicted = paired.contradicts(overall, comparison.narrative.trend)
        if not overall.n:
            comparison.notes.append("No question is unchanged and answered in both, so no change can be measured.")
