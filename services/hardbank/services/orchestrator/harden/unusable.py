"""Warns of the work of a writer, a critic or a checker that came to nothing for a cause that a setting can mend."""

from collections.abc import Iterable

from hardbank.shared.domain.reuse import CUT_OFF, MALFORMED, OUT_OF_STEPS
from hardbank.shared.domain.whole_clip import KINDS, UNSURVEYED
from hardbank.shared.names import counted
from hardbank.v1.verdict_pb2 import Entry

# By the words that a verdict's reason then holds.
_CAUSES = {
    CUT_OFF: "the writer's replies were cut off. Raise max_output_tokens in its profile",
    MALFORMED: "the writer's replies could not be read. Try another model as the writer",
    OUT_OF_STEPS: "the writer ran out of steps. Raise mirror_steps, writer_steps or critic_steps in its profile",
    UNSURVEYED: f"{KINDS} {UNSURVEYED}, which could not be done. Each verdict's reason says what to change",
}


def warnings(entries: Iterable[Entry], number: int) -> list[str]:
    reasons = [entry.verdict.reason for entry in entries if entry.round == number]
    counts = {cause: sum(words in reason for reason in reasons) for words, cause in _CAUSES.items()}
    return [
        f"In round {number}, {counted(count, 'question')} went without a mirror, a critique or a key check: {cause}."
        for cause, count in counts.items()
        if count
    ]
