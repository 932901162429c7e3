"""The list of gates, and the labels of all verdicts."""

from collections.abc import Iterator
from importlib import import_module

from hardbank.shared.domain import verdicts
from hardbank.shared.gates.gate import Gate
from hardbank.shared.gates.question_run import QuestionRun

# In the order that a question meets them. Each module has a GATE.
_MODULES = ("blind", "cheat", "panel", "flip", "key", "repair", "suspect")

GATES: list[Gate] = [import_module(f"hardbank.shared.gates.{name}").GATE for name in _MODULES]

_LABELS = verdicts.LABELS | {name: label for gate in GATES for name, label in gate.labels.items()}
_LAST = ("filtered_shortcut", "flip_skipped", "passed")
# By the verdict's name, in the order of a funnel.
VERDICT_LABELS = {name: _LABELS[name] for name in (*(each for each in _LABELS if each not in _LAST), *_LAST)}


def gates_for(run: QuestionRun) -> Iterator[Gate]:
    """The gates that apply to the question, for as long as its verdict so far keeps it."""
    return (gate for gate in GATES if run.verdict.kept and gate.applies(run))
