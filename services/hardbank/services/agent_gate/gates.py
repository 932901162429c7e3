"""What each gate decides, given what the solvers picked."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from hardbank.services.agent_gate import sequential
from hardbank.shared.domain.questions import key_text
from hardbank.shared.domain.verdicts import decided
from hardbank.v1 import verdict_pb2 as pb
from hardbank.v1.gates_pb2 import PanelRule, Thresholds
from hardbank.v1.question_pb2 import Question
from hardbank.v1.verdict_pb2 import Attempt, Critique, Verdict


@dataclass(frozen=True)
class Policy:
    thresholds: Thresholds
    panel_rule: PanelRule.ValueType
    count_no_answer_as_wrong: bool
    give_up: bool


@dataclass
class Series:
    """One solver's tries at one wording. `vote` is its rule's result, or None when an attempt cut the tries short."""

    who: str  # Such as "The solver".
    picks: list[str] = field(default_factory=list)  # Empty text stands for no answer that counted as a miss.
    vote: bool | None = None
    last: Attempt = field(default_factory=Attempt)

    @property
    def failed(self) -> bool:
        return self.last.outcome == pb.OUTCOME_ERROR


def blind_gate(question: Question, heard: Sequence[Series], result: bool | None, policy: Policy) -> Verdict | None:
    """None lets the question go on."""
    if result is None:
        return _cut_short(heard, "with no material", policy, Verdict())
    told = " ".join(_score(each, key_text(question)) + " with no material." for each in heard if each.vote)
    return decided(pb.VERDICT_KIND_FILTERED_BLIND, told) if result else None


def cheat_gate(question: Question, heard: Sequence[Series], result: bool | None, policy: Policy) -> Verdict:
    """A miss gives `passed`, which stands unless a later gate objects. The grade is the first solver's first try."""
    key, first = key_text(question), heard[0].picks[:1]
    so_far = Verdict(grade=pb.GRADE_UNSPECIFIED if not first else pb.GRADE_RIGHT if first == [key] else pb.GRADE_WRONG)
    if result is None:
        return _cut_short(heard, "", policy, so_far)
    agreeing = [each for each in heard if each.vote == result]
    so_far.pick = key if result else sequential.favourite(key, agreeing[0].picks, ())[0]
    kind = pb.VERDICT_KIND_FILTERED_TOO_EASY if result else pb.VERDICT_KIND_PASSED
    return decided(kind, " ".join(_cheat_story(each, key) for each in agreeing), so_far)


def flip_gate(miss: Verdict, heard: Sequence[tuple[str, Series]], result: bool | None, policy: Policy) -> Verdict:
    """`heard` has each solver's favourite wrong option, and its tries at the mirror."""
    if result is None:
        open_series = [series for _, series in heard if series.vote is None]
        if broken := next((series for series in open_series if series.failed), None):
            return failed(f"{broken.who} missed it, and then failed on the mirror: {broken.last.detail}.", policy, miss)
        return flip_skipped(miss, f"it gave no answer to the mirror ({open_series[0].last.detail})")
    pick, series = next(each for each in heard if each[1].vote == result)
    other = next((each for each in series.picks if not sequential.hits([each], pick)), "")
    verdict = decided(pb.VERDICT_KIND_FILTERED_NO_FLIP if result else pb.VERDICT_KIND_PASSED, "", miss)
    verdict.pick, verdict.mirror_pick = pick, pick if result else other
    if result:
        verdict.reason = f'{series.who} picked "{pick}" for both the question and its mirror, so it answers by habit.'
    elif series.picks:
        verdict.reason = f'{series.who} picked "{pick}", which is wrong, and changed to "{other}" on the mirror.'
    else:
        verdict.reason = f"{miss.reason} Its misses show no habit, so no mirror was needed."
    return verdict


def flip_skipped(miss: Verdict, why: str) -> Verdict:
    return decided(pb.VERDICT_KIND_FLIP_SKIPPED, f"The solver missed it. The flip gate was skipped: {why}.", miss)


def held_if_doubted(verdict: Verdict, of_mirror: Critique) -> Verdict:
    """The mirror's writer may ask for a person. That matters only for a question that would be kept."""
    if not (verdict.kept and of_mirror.review_reason):
        return verdict
    reason = f'The writer of its mirror asked for a person: "{of_mirror.review_reason}" {verdict.reason}'
    held = decided(pb.VERDICT_KIND_PENDING_REVIEW, reason, verdict)
    held.review_urgency = of_mirror.review_urgency
    return held


def key_check(question: Question, kept: Verdict, checker: Series, solvers: Sequence[Series], policy: Policy) -> Verdict:
    """A key that is not confirmed goes to a person, sooner the more models agree on another option."""
    if checker.vote is None:
        return failed(f"The key could not be checked: {checker.last.detail}.", policy, kept)
    if checker.vote:
        return decided(kept.kind, f"{kept.reason} The checker confirmed the key.", kept)
    key = key_text(question)
    favourites = [sequential.favourite(key, each.picks, ()) for each in (checker, *solvers)]
    rivals = [text for text, score in favourites if score > 0]
    rival = max(rivals, key=rivals.count, default="")
    verdict = decided(pb.VERDICT_KIND_PENDING_REVIEW, f'The checker did not confirm the key, "{key}": ', kept)
    verdict.reason += doubt(checker, key) + "."
    verdict.review_priority = rivals.count(rival)
    if verdict.review_priority > 1:
        verdict.reason += f' {verdict.review_priority} models agree on "{rival}".'
    return verdict


def doubt(checker: Series, key: str) -> str:
    other, _ = sequential.favourite(key, checker.picks, ())
    return f'it picked "{other}"' if other else checker.last.detail


def failed(reason: str, policy: Policy, so_far: Verdict | None = None) -> Verdict:
    """A failure is never a wrong answer."""
    if policy.give_up:
        return decided(pb.VERDICT_KIND_UNANSWERED, f"{reason} The campaign gave up on it.", so_far)
    return decided(pb.VERDICT_KIND_UNDECIDED, reason, so_far)


def _cut_short(heard: Sequence[Series], when: str, policy: Policy, so_far: Verdict) -> Verdict:
    if broken := next((each for each in heard if each.failed), None):
        return failed(f"{broken.who} failed {when}".strip() + f": {broken.last.detail}.", policy, so_far)
    silent = next(each for each in heard if each.vote is None)
    return decided(pb.VERDICT_KIND_UNANSWERED, f"{silent.who} gave no answer: {silent.last.detail}.", so_far)


def _cheat_story(series: Series, key: str) -> str:
    if len(series.picks) > 1:
        return _score(series, key) + "."
    if not series.picks[0]:
        return f"{series.who} gave no answer ({series.last.detail}), which this campaign counts as a miss."
    return f'{series.who} picked "{series.picks[0]}", which is {"the key" if series.vote else "wrong"}.'


def _score(series: Series, key: str) -> str:
    return f"{series.who} picked the key on {sequential.hits(series.picks, key)} of {len(series.picks)} tries"
