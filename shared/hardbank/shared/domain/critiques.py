"""Describes a critique in words."""

from hardbank.v1.verdict_pb2 import URGENCY_CRITICAL, Critique, Urgency

PASS_MARK = 0.7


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
