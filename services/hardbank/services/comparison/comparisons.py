"""Comparisons: when one may be written, writing its narrative, and adding its figures on each read.

Events are published before the comparison is stored. After a crash it is written again, and the ids make that a repeat.
"""

from hardbank.services.comparison import metrics, paired, refusals, store
from hardbank.services.comparison.analysts.registry import Analysts
from hardbank.services.comparison.generation_jobs import Analyses, GenerationJobs
from hardbank.services.comparison.periods import Periods, Target
from hardbank.services.comparison.record import Record
from hardbank.shared import names
from hardbank.shared.database.engine import LazyDatabase
from hardbank.shared.domain.campaigns import is_finished
from hardbank.shared.domain.periods import answered_enough, min_availability, versioned_name
from hardbank.shared.durable.engine import Engine
from hardbank.shared.errors import InvalidInputError, PreconditionError
from hardbank.shared.rpc import events
from hardbank.v1.analysis_pb2 import GENERATION_STATUS_NONE, TRIGGER_AUTO, Analysis, Comparison, Generation
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.comparison_pb2 import GenerateComparisonRequest
from hardbank.v1.event_pb2 import EVENT_TYPE_COMPARISON_COMPLETED, EVENT_TYPE_REGRESSION_FOUND
from hardbank.v1.metrics_pb2 import Metrics


class Comparisons(GenerationJobs[Comparison]):
    _table, _kind = store.comparisons, Comparison

    def __init__(
        self, engine: Engine, db: LazyDatabase, record: Record, analysts: Analysts, analyses: Analyses, periods: Periods
    ) -> None:
        super().__init__(engine, db, record, analysts)
        self._analyses = analyses
        self._periods = periods

    async def read(self, campaign: Campaign, named_id: str = "", *, wait: bool = False) -> Comparison:
        stored = await self.get(campaign.campaign_id, wait=wait)
        target = await self._periods.target(campaign.evaluate.target, campaign)
        return await self._with_figures(stored, campaign, target, named_id, with_ids=True)

    async def baseline_of(self, campaign: Campaign, named_id: str = "") -> Campaign | None:
        """The baseline that `read` gives, without the cost of its figures."""
        target = await self._periods.target(campaign.evaluate.target, campaign)
        return (await self._baseline(await self.get(campaign.campaign_id), campaign, target, named_id))[0]

    async def brief(self, campaign: Campaign, target: Target) -> Comparison:
        """Without the ids of the questions gained and lost, so that no trial has to be read."""
        return await self._with_figures(await self.get(campaign.campaign_id), campaign, target)

    async def _with_figures(
        self, comparison: Comparison, campaign: Campaign, target: Target, named_id: str = "", *, with_ids: bool = False
    ) -> Comparison:
        """A narrative is shown only beside the figures of the baseline that it was written about."""
        stored_id, automatic = comparison.baseline_campaign_id, target.automatic_baseline(campaign)
        baseline, is_stored = await self._baseline(comparison, campaign, target, named_id)
        if not is_stored:
            comparison = Comparison(
                campaign_id=campaign.campaign_id, generation=Generation(status=GENERATION_STATUS_NONE)
            )
            if stored_id and not named_id:
                note = f"Its earlier baseline, {stored_id}, was deleted or reset, or answered too little."
                comparison.notes.append(note)
        comparison.bank = versioned_name(campaign.input_bank)
        comparison.automatic_baseline_campaign_id = automatic.campaign_id if automatic else ""
        if (period := target.stored.get(campaign.campaign_id)) and period.gate is not None:
            comparison.gate.CopyFrom(period.gate)
        if baseline is not None:
            await self._add_figures(comparison, baseline, campaign, target, with_ids=with_ids)
        return comparison

    async def _baseline(
        self, stored: Comparison, campaign: Campaign, target: Target, named_id: str
    ) -> tuple[Campaign | None, bool]:
        """The baseline to show, and whether it is that of the stored comparison."""
        stored_id = stored.baseline_campaign_id
        if stored_id and named_id in ("", stored_id) and (usable := await self._if_still_usable(stored, target)):
            return usable, True
        if named_id:
            return await self._named(campaign, named_id), False
        return target.judged_against(campaign) or target.automatic_baseline(campaign), False

    async def _named(self, campaign: Campaign, baseline_id: str) -> Campaign:
        if baseline_id == campaign.campaign_id:
            raise InvalidInputError("a campaign cannot be its own baseline. Name another", reason="OWN_BASELINE")
        if (baseline := await self._record.campaign_if_any(baseline_id)) is None:
            raise PreconditionError(
                f'there is no campaign "{baseline_id}" to be the baseline. Name another', reason="NO_BASELINE"
            )
        refusals.require_finished(baseline, "BASELINE_UNFINISHED")
        return baseline

    async def _if_still_usable(self, comparison: Comparison, target: Target) -> Campaign | None:
        """A stored comparison's baseline, unless it was deleted or reset, or is an outage that 0.1.0 chose."""
        baseline_id = comparison.baseline_campaign_id
        if baseline_id in target.analysed and (baseline := target.campaigns.get(baseline_id)):
            chosen = comparison.generation.triggered_by != TRIGGER_AUTO
            return baseline if chosen or _answered_enough(baseline, target.stored[baseline_id].metrics) else None
        if (await self._analyses.get(baseline_id)).generation.status == GENERATION_STATUS_NONE:
            return None
        return await self._record.campaign_if_any(baseline_id)

    async def _prepare(self, item: Comparison, campaign: Campaign, request: GenerateComparisonRequest) -> None:
        if request.baseline_campaign_id:
            baseline = await self._named(campaign, request.baseline_campaign_id)
        elif automatic := (await self._periods.target(campaign.evaluate.target, campaign)).automatic_baseline(campaign):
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
                f"{names.TRENDS.get(comparison.narrative.trend, 'unknown')}.",
                baseline_campaign_id=comparison.baseline_campaign_id,
                regression=figures.paired.regression,
            )
        event_id, data = comparison.generation.generation_id, _event_data(campaign, figures, "was compared with")
        await events.publish(self._record.peers, EVENT_TYPE_COMPARISON_COMPLETED, event_id, data)

    async def _measure(self, campaign: Campaign, baseline: Campaign) -> Comparison:
        """Gives the figures, and tells the webhooks if they show a regression."""
        await self._add_figures(figures := Comparison(), baseline, campaign, Target(), with_ids=True)
        if figures.paired.regression:  # Told once for a pair of campaigns, and whether or not the analyst then fails.
            pair, data = f"{campaign.campaign_id}/{baseline.campaign_id}", _event_data(campaign, figures, "fell below")
            await events.publish(self._record.peers, EVENT_TYPE_REGRESSION_FOUND, pair, data)
        return figures

    async def _both_analyses(self, comparison: Comparison) -> tuple[Analysis, Analysis]:
        before = await self._analyses.written(comparison.baseline_campaign_id)
        after = await self._analyses.written(comparison.campaign_id)
        refusals.require_completed(after)
        refusals.require_completed(before, "NO_BASELINE_ANALYSIS")
        return before, after

    async def _add_figures(
        self, comparison: Comparison, baseline: Campaign, campaign: Campaign, target: Target, *, with_ids: bool
    ) -> None:
        comparison.baseline_campaign_id = baseline.campaign_id
        comparison.baseline_bank = versioned_name(baseline.input_bank)
        before, after = await self._periods.metrics(baseline, target), await self._periods.metrics(campaign, target)
        comparison.metric_diff.CopyFrom(metrics.diff(before, after))
        if baseline.evaluation.plan_fingerprint != campaign.evaluation.plan_fingerprint:
            comparison.notes.append("The baseline has another target, bank name or plan.")
        if baseline.create_time.ToNanoseconds() > campaign.create_time.ToNanoseconds():
            comparison.baseline_is_later = True
            comparison.notes.append("The baseline is later than this campaign, so the change runs backwards in time.")
        if not is_finished(campaign):
            comparison.notes.append("The campaign is unfinished, so its figures are partial and are not tested.")
            return
        comparison.paired.CopyFrom(await self._periods.change(baseline, campaign, with_ids=with_ids))
        overall = comparison.paired.overall
        sides = (("The campaign", campaign, after), ("The baseline", baseline, before))
        silent = [
            f"{who} answered {measured.overall.availability:.1%} of its attempts, which is too little for a trend."
            for who, each, measured in sides
            if not _answered_enough(each, measured)
        ]
        comparison.notes.extend(silent)
        if not overall.n:
            comparison.notes.append("No question is unchanged and answered in both, so no change can be measured.")
        elif not silent:
            comparison.measured_trend = paired.measured_trend(comparison.paired)
            if not comparison.measured_trend:
                comparison.notes.append("Too few questions are unchanged and answered in both to call it stable.")
        if comparison.HasField("narrative") and comparison.measured_trend:
            comparison.trend_contradicted = paired.contradicts(overall, comparison.narrative.trend)
        elif comparison.HasField("narrative"):
            comparison.narrative.ClearField("trend")


def _answered_enough(campaign: Campaign, measured: Metrics) -> bool:
    """A hardening campaign has no least availability."""
    return answered_enough(measured.overall, min_availability(campaign) if campaign.HasField("evaluate") else 0)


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
