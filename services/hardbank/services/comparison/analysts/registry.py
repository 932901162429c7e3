"""Chooses a campaign's analyst, and runs it within that campaign's trace."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from hardbank.services.comparison import refusals
from hardbank.services.comparison.analysts import evolution, rules
from hardbank.services.comparison.analysts.base import Analyst, Findings, Job
from hardbank.shared import names
from hardbank.shared.config.profiles import LOCAL, NONE
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.hashing import digest
from hardbank.shared.models.metered import Models
from hardbank.shared.models.registry import MODEL_SPECS, is_model
from hardbank.shared.telemetry.audit import Note
from hardbank.shared.telemetry.context import Subject, about, under
from hardbank.v1.analysis_pb2 import TRIGGER_AUTO, TRIGGER_MANUAL, Analysis, Comparison, Generation, Narrative, Trigger
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.decision_pb2 import DECISION_KIND_GENERATE
from hardbank.v1.model_pb2 import CallLimits, ModelInfo, ModelSpec


class LocalAnalyst:
    """The analyst that needs no model: fixed rules over the figures."""

    def __init__(self) -> None:
        self.info = ModelInfo(name=rules.NAME, fingerprint=digest(rules.NAME))

    async def analyse(self, job: Job, findings: Findings) -> Analysis:
        return await asyncio.to_thread(rules.analyse, findings.metrics, findings.trials)

    async def narrate(self, job: Job, before: Analysis, after: Analysis, figures: Comparison) -> Narrative:
        return evolution.narrate(before, after, figures)


class Analysts:
    def __init__(self, default: str, models: Models) -> None:
        self._default = default
        self._models = models

    def open(self, named: ModelSpec) -> Analyst | None:
        spec = ModelSpec(spec=named.spec or self._default, revision=named.revision)
        if spec.spec == NONE:
            return None
        profile = self._models.resolve(spec, "analyst")
        if profile.spec == LOCAL:
            return LocalAnalyst()
        if is_model(profile.spec):
            from hardbank.services.comparison.analysts.model import ModelAnalyst

            return ModelAnalyst(self._models.open(profile))
        raise InvalidInputError(f"the analyst must be local, none or {MODEL_SPECS}", reason="UNKNOWN_MODEL")

    def choose(self, campaign: Campaign, asked: ModelSpec, trigger: Trigger.ValueType) -> Generation:
        """The request's analyst, else the campaign's, else the default."""
        spec = asked if asked.spec else campaign.evaluate.analyst
        if (analyst := self.open(spec)) is None:
            raise refusals.no_analyst()
        triggered_by = TRIGGER_AUTO if trigger == TRIGGER_AUTO else TRIGGER_MANUAL
        return Generation(analyst=spec, model=analyst.info.name, triggered_by=triggered_by)

    @asynccontextmanager
    async def writing(
        self, name: str, campaign: Campaign, generation: Generation
    ) -> AsyncIterator[tuple[Analyst, Job, Note]]:
        """A campaign's caps hold for its chain. A caller's own request is not bound by them."""
        limits = campaign.limits
        if generation.triggered_by != TRIGGER_AUTO:
            limits = CallLimits(timeout=limits.timeout, max_tries=limits.max_tries)
        given = {"triggered_by": names.TRIGGERS[generation.triggered_by], "generation_id": generation.generation_id}
        try:
            with (
                under(campaign.trace_id, campaign.root_span_id),
                about(Subject(campaign.campaign_id, 1)),
                self._models.audit.decision(name, DECISION_KIND_GENERATE, **given) as note,
            ):
                if (analyst := self.open(generation.analyst)) is None:
                    raise refusals.no_analyst()
                generation.model = analyst.info.name
                yield analyst, Job(campaign.campaign_id, generation.generation_id, limits), note
        finally:
            await self._models.audit.flush()
