"""One question before the solvers: their tries, and what waits to be committed with its verdict."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from hardbank.services.agent_gate import sequential
from hardbank.services.agent_gate.attempts import AttemptRunner
from hardbank.services.agent_gate.gates import Series
from hardbank.shared import names
from hardbank.shared.telemetry.audit import Audit, Note
from hardbank.v1.decision_pb2 import DECISION_KIND_GATE, DECISION_STATUS_ERROR, DECISION_STATUS_HUMAN_REVIEW, Decision
from hardbank.v1.gates_pb2 import PanelRule
from hardbank.v1.solver_pb2 import AnswerRequest
from hardbank.v1.verdict_pb2 import (
    OUTCOME_ANSWERED,
    OUTCOME_NO_ANSWER,
    VERDICT_KIND_PENDING_REVIEW,
    VERDICT_KIND_UNDECIDED,
    Critique,
    Entry,
    Verdict,
)
from hardbank.v1.verdict_store_pb2 import RecordRequest

Rule = Callable[[Sequence[str]], bool | None]

_STATUSES = {VERDICT_KIND_UNDECIDED: DECISION_STATUS_ERROR, VERDICT_KIND_PENDING_REVIEW: DECISION_STATUS_HUMAN_REVIEW}


@dataclass
class QuestionRun:
    entry: Entry
    audit: Audit
    pending: RecordRequest = field(default_factory=RecordRequest)
    trail: list[Decision] = field(default_factory=list)
    blind: Sequence[Series] = ()  # In the panel's order, as far as it was heard.
    full: Sequence[Series] = ()
    mirror_critique: Critique = field(default_factory=Critique)

    @contextmanager
    def gate(self, name: str, **given: object) -> Iterator[Note]:
        with self.audit.decision(name, DECISION_KIND_GATE, self.trail, **given) as note:
            yield note

    async def series(
        self, runner: AttemptRunner, request: AnswerRequest, rule: Rule, *, silence_is_a_miss: bool = False
    ) -> Series:
        """Asks with the options turned one place further each time, until the rule is sure."""
        series, options = Series(runner.who), list(request.options)
        while (vote := rule(series.picks)) is None:
            turn = len(series.picks)
            request.options[:] = sequential.rotated(options, turn)
            series.last = await runner.ask(self.entry, request, self.pending, turn)
            if series.last.outcome == OUTCOME_ANSWERED:
                series.picks.append(request.options[series.last.choice])
            elif series.last.outcome == OUTCOME_NO_ANSWER and silence_is_a_miss:
                series.picks.append("")
            else:
                break
        series.vote = vote
        return series


async def poll(
    rule: PanelRule.ValueType, voters: Sequence[Callable[[], Awaitable[Series]]]
) -> tuple[list[Series], bool | None]:
    """Hears the solvers in turn, and no more of them than the rule needs."""
    heard: list[Series] = []
    for voter in voters:
        heard.append(await voter())
        if (result := sequential.panel(rule, len(voters), [each.vote for each in heard])) is not None:
            return heard, result
    return heard, None


def noted(note: Note, verdict: Verdict) -> Verdict:
    note.say(verdict.reason, verdict=names.VERDICTS[verdict.kind], pick=verdict.pick)
    if verdict.pair_id:
        note.output.update(pair_id=verdict.pair_id, mirror_pick=verdict.mirror_pick)
    note.status = _STATUSES.get(verdict.kind, note.status)
    return verdict
