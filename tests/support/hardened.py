"""A stopped campaign, read whole."""


class Hardened:
    def __init__(self, client, report):
        self.report, self.campaign, self.calls = report, report.campaign, report.calls
        self.id = report.campaign.campaign_id
        self.entries = {entry.question.question_id: entry for entry in client.entries(self.id)}
        self.counts = {name: count for name, count in report.overall.verdicts.items() if count}
        published = report.campaign.output_bank.bank_id
        self.final = list(client.questions(published)) if published else []
        self.written = [entry for entry in self.entries.values() if entry.round > 1]
        assert sum(self.counts.values()) == len(self.entries)
        assert all(entry.verdict.reason for entry in self.entries.values())
