"""One question on its way through the gates, and the models that a gate can put it to."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from hardbank.shared.domain.verdicts import decided
from hardbank.shared.gates import races
from hardbank.v1 import verdict_pb2 as pb
from hardbank.v1.gates_pb2 import PanelRule, Thresholds
from hardbank.v1.question_pb2 import Evidence, Mirror, Question
from hardbank.v1.solver_pb2 import AnswerRequest
from hardbank.v1.verdict_pb2 import Attempt, Entry, MirrorDraft, Verdict


class Respondent(Protocol):
    """A solver or the checker, for one question."""

    who: str  # Its name in a sentence, such as "The solver".
    name: str  # Of its model.
    needs_materials: bool
    recorded: bool  # It has one answer, to the question as the bank has it.

    async def request(self, wording: Question | Mirror, view: str, cited: Sequence[Evidence] = ()) -> AnswerRequest:
        """What it is shown in the view "full", "blind" or "evidence". That never includes the key."""

    async def ask(self, request: AnswerRequest, turn: int) -> Attempt:
        """The stored attempt at this turn, or else a new one."""

    async def refuses_mirror(self, *, as_written: bool) -> str | None:
        """Why the question's mirror cannot be put to it. `as_written`: it is the bank's own, in its own order."""


class WriterFailedError(Exception):
    """The writer failed on this one question."""


@dataclass(frozen=True)
class Policy:
    thresholds: Thresholds
    panel_rule: PanelRule.ValueType
    count_no_answer_as_wrong: bool = False
    give_up: bool = False


@dataclass
class Series:
    """One model's tries at one wording. `vote` is its rule's result, or None when an attempt cut the tries short."""

    who: str
    picks: list[str] = field(default_factory=list)  # Empty text stands for no answer that counted as a miss.
    vote: bool | None = None
    last: Attempt = field(default_factory=Attempt)

    @property
    def failed(self) -> bool:
        return self.last.outcome == pb.OUTCOME_ERROR

    def score(self, key: str) -> str:
        return f"{self.who} picked the key on {races.hits(self.picks, key)} of {len(self.picks)} tries"


@dataclass
class QuestionRun:
    entry: Entry
    policy: Policy
    panel: Sequence[Respondent]
    checker: Respondent | None
    write_mirror: Callable[[], Awaitable[MirrorDraft]]  # May raise WriterFailedError.
    verdict: Verdict = field(default_factory=lambda: Verdict(kept=True))  # So far.
    blind: Sequence[Series] = ()  # In the panel's order, for as many solvers as were asked.
    full: Sequence[Series] = ()

    def __post_init__(self) -> None:
        if (earlier := self.entry.verdict).HasField("panel"):  # It must outlast a failed call.
            self.verdict.MergeFrom(Verdict(panel=earlier.panel, grade=earlier.grade))

    async def poll(self, voters: Sequence[Callable[[], Awaitable[Series]]]) -> tuple[list[Series], bool | None]:
        """Asks the solvers in turn, and no more of them than the panel's rule needs. None means that it is open."""
        asked: list[Series] = []
        for voter in voters:
            asked.append(await voter())
            if (result := races.panel(self.policy.panel_rule, len(voters), [each.vote for each in asked])) is not None:
                return asked, result
        return asked, None

    def failed(self, reason: str) -> Verdict:
        """The verdict after a failed call, which is never a wrong answer."""
        if self.policy.give_up:
            return decided(pb.VERDICT_KIND_UNANSWERED, f"{reason} The campaign gave up on it.", self.verdict)
        return decided(pb.VERDICT_KIND_UNDECIDED, reason, self.verdict)

    def cut_short(self, asked: Sequence[Series], when: str = "") -> Verdict:
        """The verdict after a poll that stayed open."""
        if broken := next((each for each in asked if each.failed), None):
            return self.failed(f"{broken.who} failed {when}".strip() + f": {broken.last.detail}.")
        silent = next(each for each in asked if each.vote is None)
        return decided(pb.VERDICT_KIND_UNANSWERED, f"{silent.who} gave no answer: {silent.last.detail}.", self.verdict)


async def ask_until(
    rule: Callable[[Sequence[str]], bool | None],
    model: Respondent,
    request: AnswerRequest,
    *,
    no_answer_is_a_miss: bool = False,
) -> Series:
    """Asks until the rule is sure of the picks, with the options rotated one place further each time."""
    series, options = Series(model.who), list(request.options)
    while (vote := rule(series.picks)) is None:
        turn = len(series.picks)
        request.options[:] = races.rotated(options, turn)
        series.last = await model.ask(request, turn)
        if series.last.outcome == pb.OUTCOME_ANSWERED:
            series.picks.append(request.options[series.last.choice])
        elif series.last.outcome == pb.OUTCOME_NO_ANSWER and no_answer_is_a_miss:
            series.picks.append("")
        else:
            break
    series.vote = vote
    return series
