"""A critique in words."""

from hardbank.v1.verdict_pb2 import Critique

PASS_MARK = 0.7


def problems(critique: Critique) -> list[str]:
    """What kept the draft from passing, the worst module first."""
    failing = sorted((each for each in critique.modules if each.score < PASS_MARK), key=lambda each: each.score)
    return [f"{each.module}: {problem}" for each in failing for problem in each.problems or ["scored too low"]]


def shortfall(critique: Critique) -> str:
    """Completes "The draft ..." for one that did not pass."""
    if critique.failure:
        return f"could not be checked: {critique.failure}"
    return f"scored {critique.score:.2f} in its critique ({'; '.join(problems(critique)[:3])})"
