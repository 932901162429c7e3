"""Analyses: when one may be written, and writing it."""

from functools import partial

from hardbank.services.comparison import refusals, store
from hardbank.services.comparison.analysts.base import Findings
from hardbank.services.comparison.analysts.registry import Analysts
from hardbank.services.comparison.generation_jobs import GenerationJobs, is_repeat
from hardbank.services.comparison.record import Record
from hardbank.services.comparison.store import Store
from hardbank.shared import names
from hardbank.shared.database.idempotency import Request
from hardbank.shared.durable.engine import Engine
from hardbank.shared.hashing import digest
from hardbank.v1.analysis_pb2 import Analysis
from hardbank.v1.comparison_pb2 import GenerateAnalysisRequest


class Analyses:
    def __init__(self, engine: Engine, db: Store, record: Record, analysts: Analysts) -> None:
        self.jobs = GenerationJobs(engine, db, store.analyses, Analysis, self._write)
        self._record = record
        self._analysts = analysts

    async def generate(self, request: GenerateAnalysisRequest) -> Analysis:
        once = Request(request.request_id, digest(request), Analysis)
        if (earlier := await self.jobs.earlier(once)) is not None:
            return earlier
        campaign = await self._record.campaign(request.campaign_id)
        if is_repeat((held := await self.jobs.get(campaign.campaign_id)).generation, request.triggered_by):
            return held
        refusals.require_finished(campaign)
        generation = self._analysts.choose(campaign, request.analyst, request.triggered_by)
        return await self.jobs.begin(Analysis(campaign_id=campaign.campaign_id, generation=generation), once)

    async def _write(self, analysis: Analysis) -> None:
        campaign = await self._record.campaign(analysis.campaign_id)
        async with self._analysts.writing("write_analysis", campaign, analysis.generation) as (analyst, job, note):
            question = partial(self._record.question, campaign.campaign_id)
            findings = Findings(await self._record.metrics(campaign), await self._record.trials(campaign), question)
            analysis.MergeFrom(await analyst.analyse(job, findings))
            note.say(f"{analyst.info.name} found {names.counted(len(analysis.problems), 'problem')}.")
