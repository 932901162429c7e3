"""Comparisons: when one may be written, writing its narrative, and computing its figures on each read.

Events are published before the comparison is stored. After a crash it is written again, and the ids make that a repeat.
"""

import asyncio

from hardbank.services.comparison import metrics, paired, refusals, store
from hardbank.services.comparison.analysts.registry import Analysts
from hardbank.services.comparison.baselines import Baselines
from hardbank.services.comparison.generation_jobs import Analyses, GenerationJobs
from hardbank.services.comparison.record import Record
from hardbank.shared import names
from hardbank.shared.database.engine import LazyDatabase
from hardbank.shared.domain.campaigns import is_finished
from hardbank.shared.durable.engine import Engine
from hardbank.shared.rpc import events
from hardbank.v1.analysis_pb2 import GENERATION_STATUS_NONE, TRIGGER_AUTO, Analysis, Comparison, Generation
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.comparison_pb2 import GenerateComparisonRequest
from hardbank.v1.event_pb2 import EVENT_TYPE_COMPARISON_COMPLETED, EVENT_TYPE_REGRESSION_FOUND


class Comparisons(GenerationJobs[Comparison]):
    _table, _kind = store.comparisons, Comparison

    def __init__(
        self, engine: Engine, db: LazyDatabase, record: Record, analysts: Analysts, analyses: Analyses
    ) -> None:
        super().__init__(engine, db, record, analysts)
        self.baselines = Baselines(db, record, analyses)
        self._analyses = analyses

    async def read(self, campaign: Campaign, named_id: str = "", *, wait: bool = False) -> Comparison:
        """A narrative is shown only beside the figures of the baseline that it was written about."""
        comparison = await self.get(campaign.campaign_id, wait=wait)
        stored_id = comparison.baseline_campaign_id
        baseline = await self.baselines.if_still_usable(stored_id) if stored_id else None
        if baseline is None or named_id not in ("", stored_id):
            comparison = Comparison(
                campaign_id=campaign.campaign_id, generation=Generation(status=GENERATION_STATUS_NONE)
            )
            if named_id:
                baseline = await self.baselines.named(campaign, named_id)
            else:
                if stored_id:
                    comparison.notes.append(
                        f"Its earlier baseline, {stored_id}, was deleted or had its analysis reset."
                    )
                baseline = await self.baselines.automatic(campaign)
        if baseline is not None:
            await self._add_figures(comparison, baseline, campaign)
        return comparison

    async def _prepare(self, item: Comparison, campaign: Campaign, request: GenerateComparisonRequest) -> None:
        if request.baseline_campaign_id:
            baseline = await self.baselines.named(campaign, request.baseline_campaign_id)
        elif automatic := await self.baselines.automatic(campaign):
            baseline = automatic
        else:
            raise refusals.no_baseline(campaign)
        item.baseline_campaign_id = baseline.campaign_id
        # A drop is reported even when a failed analysis stops the chain here.
        if request.triggered_by == TRIGGER_AUTO and (await self._analyses.get(campaign.campaign_id)).generation.error:
            await self._measure(campaign, baseline)
        await self._both_analyses(item)

    async def _write(self, comparison: Comparison) -> None:
        """Every comparison completes here, however it was asked for. It is stored when this returns."""
        campaign = await self._record.campaign(comparison.campaign_id)
        async with self._analysts.writing("write_comparison", campaign, comparison.generation) as (analyst, job, note):
            figures = await self._measure(campaign, await self._record.campaign(comparison.baseline_campaign_id))
            comparison.narrative.CopyFrom(await analyst.narrate(job, *await self._both_analyses(comparison), figures))
            note.say(
                f"Against {comparison.baseline_campaign_id}, {analyst.info.name} calls the trend "
                f"{names.TRENDS[comparison.narrative.trend]}.",
                baseline_campaign_id=comparison.baseline_campaign_id,
                regression=figures.paired.regression,
            )
        event_id, data = comparison.generation.generation_id, _event_data(campaign, figures, "was compared with")
        await events.publish(self._record.peers, EVENT_TYPE_COMPARISON_COMPLETED, event_id, data)

    async def _measure(self, campaign: Campaign, baseline: Campaign) -> Comparison:
        """Gives the figures, and tells the webhooks if they show a regression."""
        await self._add_figures(figures := Comparison(), baseline, campaign)
        if figures.paired.regression:  # Told once for a pair of campaigns, and whether or not the analyst then fails.
            pair, data = f"{campaign.campaign_id}/{baseline.campaign_id}", _event_data(campaign, figures, "fell below")
            await events.publish(self._record.peers, EVENT_TYPE_REGRESSION_FOUND, pair, data)
        return figures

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


def _event_data(campaign: Campaign, figures: Comparison, verb: str) -> dict[str, object]:
    """What the webhooks are told. The narrative stays out, since a model's prose can quote a key."""
    change, target = figures.paired.overall, campaign.evaluate.target
    whose = f' of "{target}"' if target else ""
    return {
        "summary": f"Campaign {campaign.campaign_id}{whose} {verb} {figures.baseline_campaign_id}: it gained "
        f"{change.gained:,} and lost {change.lost:,} of {names.counted(change.n, 'paired question')}.",
        "campaign_id": campaign.campaign_id,
        "baseline_campaign_id": figures.baseline_campaign_id,
        "target": target or None,
        "regression": figures.paired.regression,
        **{name: getattr(change, name) for name in ("n", "gained", "lost")},
        **{name: getattr(change, name) if change.n else None for name in ("delta", "ci_low", "ci_high", "p_value")},
    }
