"""Writes a campaign's analysis."""

from functools import partial

from hardbank.services.comparison import store
from hardbank.services.comparison.analysts.base import Findings
from hardbank.services.comparison.generation_jobs import GenerationJobs
from hardbank.shared import names
from hardbank.v1.analysis_pb2 import Analysis


class Analyses(GenerationJobs[Analysis]):
    _table, _kind = store.analyses, Analysis

    async def _write(self, analysis: Analysis) -> None:
        campaign = await self._record.campaign(analysis.campaign_id)
        async with self._analysts.writing("write_analysis", campaign, analysis.generation) as (analyst, job, note):
            question = partial(self._record.question, campaign.campaign_id)
            findings = Findings(await self._record.metrics(campaign), await self._record.trials(campaign), question)
            analysis.MergeFrom(await analyst.analyse(job, findings))
            note.say(f"{analyst.info.name} found {names.counted(len(analysis.problems), 'problem')}.")
