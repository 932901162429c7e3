"""The analyst that needs no model: fixed rules over the figures."""

import asyncio

from hardbank.services.comparison.analysts import evolution, rules
from hardbank.services.comparison.analysts.base import Findings, Job
from hardbank.shared.hashing import digest
from hardbank.v1.analysis_pb2 import Analysis, Comparison, Narrative
from hardbank.v1.model_pb2 import ModelInfo


class LocalAnalyst:
    def __init__(self) -> None:
        self.info = ModelInfo(name=rules.NAME, fingerprint=digest(rules.NAME))

    async def analyse(self, job: Job, findings: Findings) -> Analysis:
        return await asyncio.to_thread(rules.analyse, findings.metrics, findings.trials)

    async def narrate(self, job: Job, before: Analysis, after: Analysis, figures: Comparison) -> Narrative:
        return evolution.narrate(before, after, figures)
