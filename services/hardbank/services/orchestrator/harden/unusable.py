"""Finds the work of a writer, a critic or a checker that came to nothing for a cause that a setting can mend."""

from collections.abc import Iterable, Sequence

from hardbank.shared.domain.reuse import CUT_OFF, MALFORMED, OUT_OF_STEPS
from hardbank.shared.domain.whole_clip import KINDS, UNSURVEYED
from hardbank.shared.names import counted
from hardbank.v1.campaign_pb2 import Refill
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


def mirrors_were_cut_off(entries: Sequence[Entry]) -> bool:
    """Whether the writer was cut off, and nothing that it wrote has been used."""
    used = (
        entry.round > 1 or (entry.verdict.HasField("mirror") and not entry.question.HasField("mirror"))
        for entry in entries
    )
    return any(CUT_OFF in entry.verdict.reason for entry in entries) and not any(used)


def refill_was_cut_off(refill: Refill) -> bool:
    """Whether it wrote nothing, and at least half of its failures were replies that were cut off."""
    reasons = [*refill.decline_reasons.items(), *refill.unrepaired.items()]
    cut_off = sum(count for reason, count in reasons if CUT_OFF in reason)
    return not (refill.written or refill.repaired) and 2 * cut_off >= max(sum(count for _, count in reasons), 1)
