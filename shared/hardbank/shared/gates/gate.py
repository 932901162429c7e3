"""The gate protocol: a gate's rule, forecast, caveats and labels."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from hardbank.shared.calls.spending import scaled
from hardbank.shared.domain.thresholds import most_tries
from hardbank.shared.domain.verdicts import PASSED_THE_GATES, Label
from hardbank.shared.gates.question_run import QuestionRun
from hardbank.shared.names import VERDICTS
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.gates_pb2 import Race
from hardbank.v1.model_pb2 import Forecast
from hardbank.v1.report_pb2 import Report
from hardbank.v1.verdict_pb2 import Entry, Verdict

MISSED = 0.5  # The share of questions that a forecast expects the solver to miss.


@dataclass(frozen=True)
class Ruling:
    """What one gate decided about one question."""

    verdict: Verdict | None = None  # None leaves the verdict so far as it is.
    summary: str = ""  # For the audit trail, when the question goes on. By default, the verdict's reason.
    details: Mapping[str, object] = field(default_factory=dict)  # More for the audit trail.


@dataclass(frozen=True)
class Workload:
    """What a campaign would put through the gates. Each forecast but the last is for one try at the whole sample."""

    campaign: Campaign
    sample: Sequence[Entry]
    questions: int  # In the input.
    unasked: float  # The share of those that have no stored attempt.
    ungated: float  # The share that has probably not been through the other gates.
    likely: float  # How many questions will probably be asked, new ones included.
    most: float
    solvers: Forecast
    blind_solvers: Forecast
    checker: Forecast
    per_draft: Forecast

    @property
    def share_to_mirror(self) -> float:
        """The share of the questions that would get a written mirror if the solver missed them."""
        if self.campaign.solver.predictions_id:
            return 0
        unmirrored = [each for each in self.sample if each.HasField("axis") and not each.question.HasField("mirror")]
        with_source = sum(
            bool(each.material_id or each.question.images or each.question.passage) for each in unmirrored
        )
        return with_source / len(self.sample)

    def asking(self, models: Forecast, race: Race, likely: float, most: float) -> Forecast:
        """The cost of a race on so many questions. A race probably lasts `right` tries."""
        return scaled(models, race.right * likely / len(self.sample), most_tries(race) * most / len(self.sample))


class Gate(ABC):
    name: ClassVar[str]  # Of its span in the audit trail.
    labels: ClassVar[Mapping[str, Label]] = {}  # For the verdicts that only this gate gives, by name.

    def applies(self, run: QuestionRun) -> bool:
        return True

    def inputs(self, run: QuestionRun) -> Mapping[str, object]:
        """What the audit trail records that the gate was given."""
        return {}

    @abstractmethod
    async def judge(self, run: QuestionRun) -> Ruling:
        """The gate's rule. A verdict that does not keep the question is final."""

    def forecast(self, workload: Workload) -> Mapping[str, Forecast]:
        """The gate's lines in the estimate of `--dry-run`."""
        return {}

    def tested(self, campaign: Campaign, entry: Entry) -> bool:
        """Whether the gate really tested this question, for the count in the report.

        By default, those that it dropped and those that passed every gate. A gate that passes some untested says so.
        """
        return entry.verdict.kind in PASSED_THE_GATES or VERDICTS[entry.verdict.kind] in self.labels

    @abstractmethod
    def checks(self, report: Report) -> Sequence[str]:
        """What the gate checks in a campaign. The report adds how many questions it tested."""

    @abstractmethod
    def caveats(self, report: Report) -> Sequence[str]:
        """What the gate left unchecked in a campaign, for its report."""

    def tested_none(self, report: Report) -> bool:
        """Whether the campaign lacks the gate, or the gate is known to have tested no question."""
        return all(
            each.HasField("questions") and not each.questions for each in report.coverage if each.name == self.name
        )
