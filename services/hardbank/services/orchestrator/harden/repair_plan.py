"""Which dropped questions to repair next, and which versions of one question may be kept."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hardbank.shared.domain.repairs import REPAIRABLE
from hardbank.shared.domain.verdicts import FILLS_THE_BANK, KEPT
from hardbank.v1 import verdict_pb2 as pb
from hardbank.v1.verdict_pb2 import Entry

_ENDS_REPAIRS = (*FILLS_THE_BANK, pb.VERDICT_KIND_UNDECIDED, pb.VERDICT_KIND_REJECTED)


class Versions(NamedTuple):
    """A question and its repairs, in order. Each starts from the parent, so that changes cannot add up."""

    parent: Entry
    repairs: list[Entry]

    @property
    def all(self) -> list[Entry]:
        return [self.parent, *self.repairs]


def to_repair(entries: Sequence[Entry], tries: int) -> list[Versions]:
    """Those with no version in the bank and a try left. The least tried come first."""
    lost = [
        each
        for each in _versions(entries)
        if each.parent.verdict.kind in REPAIRABLE
        and len(each.repairs) < tries
        and not any(repair.verdict.kind in _ENDS_REPAIRS for repair in each.repairs)
    ]
    return sorted(lost, key=lambda each: (len(each.repairs), each.parent.position))


def superseded(entries: Sequence[Entry]) -> set[str]:
    """The ids of the pruned questions that must stay pruned, since another version has taken their place."""
    found: set[str] = set()
    for each in _versions(entries):
        pruned = [entry for entry in each.all if entry.verdict.kind == pb.VERDICT_KIND_FILTERED_SHORTCUT]
        is_filled = any(entry.verdict.kind in FILLS_THE_BANK for entry in each.all)
        found.update(entry.question.question_id for entry in (pruned if is_filled else pruned[:-1]))
    return found


def outdated(entries: Sequence[Entry]) -> Iterator[tuple[Entry, str]]:
    """The kept repairs that a review or an upgrade has since left without ground, each with the reason."""
    for each in _versions(entries):
        parent, name = each.parent, each.parent.question.question_id
        first = next((entry for entry in each.all if entry.verdict.kind in KEPT), None)
        for repair in each.repairs:
            if repair.verdict.kind not in (*KEPT, pb.VERDICT_KIND_FILTERED_SHORTCUT):
                continue
            if first is not None and repair is not first and repair.verdict.kept:
                yield repair, f"It is a second version of {first.question.question_id}, which is kept after all."
            elif repair.review_ids:  # A person has judged the repair itself.
                continue
            elif parent.verdict.kind == pb.VERDICT_KIND_REJECTED:
                yield repair, f"It is a repair of {name}, which a person has since rejected."
            elif parent.question_hash != repair.repair.parent_hash:
                yield repair, f"It is a repair of {name}, which a person has since modified."


def _versions(entries: Sequence[Entry]) -> list[Versions]:
    found = {entry.question.question_id: Versions(entry, []) for entry in entries if not entry.HasField("repair")}
    for entry in entries:
        if entry.HasField("repair"):
            found[entry.question.repaired_from].repairs.append(entry)
    return list(found.values())
