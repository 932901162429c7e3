"""Which verdicts keep a question, and how verdicts and a draft's critique are put into words."""

from typing import NamedTuple

from hardbank.v1 import verdict_pb2 as pb
from hardbank.v1.verdict_pb2 import URGENCY_CRITICAL, Critique, Entry, Urgency, Verdict, VerdictKind

KEPT = (pb.VERDICT_KIND_PASSED, pb.VERDICT_KIND_FLIP_SKIPPED)
FILLS_THE_BANK = (*KEPT, pb.VERDICT_KIND_PENDING_REVIEW)  # No refill makes up for these.
PASSED_THE_GATES = (*KEPT, pb.VERDICT_KIND_FILTERED_SHORTCUT)
PASS_MARK = 0.7


class Label(NamedTuple):
    """How the terminal, the report and the console show a verdict."""

    label: str
    meaning: str
    colour: str = "grey"
    icon: str = "minus"


# Of the verdicts that belong to no one gate. `gates.registry.VERDICT_LABELS` has them all.
LABELS = {
    "not_gated": Label("Not gated", "its task type is not gated", icon="ring"),
    "invalid": Label("Invalid", "it cannot be graded", "red", "alert"),
    "low_confidence": Label("Weak draft", "its draft failed its critique, or a repair its check"),
    "filtered_shortcut": Label("Shortcut", "pruned against a rule that understands nothing"),
    "pending_review": Label("In review", "a person must decide", "orange", "person"),
    "rejected": Label("Rejected", "a person rejected it", "red", "cross"),
    "unanswered": Label("Unanswered", "the solver gave no answer"),
    "undecided": Label("Undecided", "still open", "blue", "clock"),
    "passed": Label("Passed", "kept: missed, and not by habit as far as tested", "green", "check"),
}


def decided(kind: VerdictKind.ValueType, reason: str, so_far: Verdict | None = None) -> Verdict:
    """A verdict that carries on the picks and grade of `so_far`."""
    verdict = Verdict()
    if so_far is not None:
        verdict.CopyFrom(so_far)
        verdict.ClearField("unpruned")
    verdict.kind, verdict.reason, verdict.kept = kind, reason, kind in KEPT
    return verdict


def is_confirmed(entry: Entry) -> bool:
    """Whether a person, or a checker other than its writer, has confirmed the key of this kept question."""
    checker = model_behind(entry.verdict.confirmed_by)
    return bool(entry.review_ids) or checker not in ("", model_behind(entry.question.written_by))


def model_behind(name: str) -> str:
    """A model's name without its provider, so that "openai:gpt-4o" and "openrouter:openai/GPT-4o" are one."""
    return (name.partition(":")[2] or name).rstrip("/").rpartition("/")[2].casefold()


def problems(critique: Critique) -> list[str]:
    """What kept the draft from passing, the worst module first."""
    failing = sorted((each for each in critique.modules if each.score < PASS_MARK), key=lambda each: each.score)
    return [f"{each.module}: {problem}" for each in failing for problem in each.problems or ["scored too low"]]


def shortfall(critique: Critique) -> str:
    """Completes "The draft ..." for one that did not pass."""
    doubt = critique.review_reason.rstrip(".")
    if doubt and critique.score >= PASS_MARK:
        return f'was sent to a person by its writer ("{doubt}")'
    if critique.failure:
        return f"could not be checked: {critique.failure}"
    asked = f', and its writer asked for a person ("{doubt}")' if doubt else ""
    return f"scored {critique.score:.2f} in its critique ({'; '.join(problems(critique)[:3])}){asked}"


def urgency(critique: Critique) -> Urgency.ValueType:
    return URGENCY_CRITICAL if critique.safety_finding else critique.review_urgency
