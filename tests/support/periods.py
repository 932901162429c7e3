"""Evaluations of one target on the server with the scripted model, whose profile "agent" serves as an analyst."""

import uuid

from hardbank.shared import names
from tests.support import banks

ANALYSIS = {
    "conclusion": "It is weak.",
    "problems": [{"title": "Misreads", "detail": "Often.", "scenario_ids": ["odd"]}],
    "suggestions": [{"text": "Read twice.", "problem": "Misreads"}],
}
NARRATIVE = {"trend": "stable", "summary": "Much the same."}


def typed(count):
    """The key is always A. Questions q0, q2 and so on are of the type "even"."""
    return [
        record | {"answer": "A", "task_type": ("even", "odd")[number % 2]}
        for number, record in enumerate(banks.plain(count))
    ]


def analyst(narrative=NARRATIVE, analysis=ANALYSIS):
    return lambda request: narrative if "baseline_analysis" in request.text else analysis


def status(written):
    return names.GENERATION_STATUSES[written.generation.status]


class Periods:
    def __init__(self, modelled, agent):
        self.client, self.model, self.agent = modelled.client, modelled.model, agent
        self.target = uuid.uuid4().hex
        self.model.script = analyst()
        self._folder = modelled.folder

    def start(self, records=None, **given):
        bank = banks.write(self._folder / "bank.json", records or typed(4))
        options = {"target": self.target, "solver": self.agent.url, **given}
        return self.client.evaluations.start(bank, **options).campaign_id

    def finish(self, campaign_id):
        report = self.client.follow(campaign_id)
        self.client.acknowledge(campaign_id)
        assert names.STATES[report.campaign.state] == "completed", report.campaign.state_reason
        return report

    def report(self, records=None, **given):
        return self.finish(self.start(records, **given))

    def run(self, records=None, **given):
        return self.report(records, **given).campaign.campaign_id

    def baseline_of(self, campaign_id):
        return self.client.comparisons.get(campaign_id).baseline_campaign_id
