"""How a report words the number of questions that a check covered."""

from hardbank.shared.names import counted
from hardbank.v1.report_pb2 import Coverage


def extent(check: Coverage) -> str:
    """Such as "2,511 questions"."""
    if not check.HasField("questions"):
        return "not counted yet"
    return counted(check.questions, "question") if check.questions else "0 questions, so not checked"


def sentence(check: Coverage) -> str:
    return f"{check.description} Covered: {extent(check)}."
