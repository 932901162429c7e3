"""What changed between two versions of a bank, and why."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from hardbank.shared.documents.native import to_native
from hardbank.shared.domain.identity import MARKS, SHOWN, as_text
from hardbank.shared.domain.questions import key_index
from hardbank.v1 import verdict_store_pb2 as pb
from hardbank.v1.question_pb2 import Question

Verdicts = dict[str, dict[str, Any]]  # The lines of verdicts.jsonl, by question id.

KINDS = {
    "removed": pb.BANK_CHANGE_KIND_REMOVED,
    "added": pb.BANK_CHANGE_KIND_ADDED,
    "edited": pb.BANK_CHANGE_KIND_EDITED,
}


def diff(old: Sequence[Question], new: Sequence[Question]) -> pb.ListBankChangesResponse:
    """Compares banks in memory. VerdictStore's ListBankChanges gives the same for stored banks, a page at a time."""
    before = {question.question_id: question for question in old}
    after = {question.question_id: question for question in new}
    pairs = [(question, after[name]) for name, question in before.items() if name in after]
    removed = [question for name, question in before.items() if name not in after]
    added = [question for name, question in after.items() if name not in before]
    pairs += _renamed(removed, added)
    paired = {id(question) for pair in pairs for question in pair}
    removed, added = ([question for question in side if id(question) not in paired] for side in (removed, added))
    edited = [pair for pair in pairs if edited_fields(*pair)]
    return pb.ListBankChangesResponse(
        changes=[
            *(pb.BankChange(kind=KINDS["removed"], before=question) for question in removed),
            *(pb.BankChange(kind=KINDS["added"], after=question) for question in added),
            *(pb.BankChange(kind=KINDS["edited"], before=one, after=other) for one, other in edited),
        ],
        removed_count=len(removed),
        added_count=len(added),
        edited_count=len(edited),
        unchanged_count=len(pairs) - len(edited),
    )


def diff_document(found: pb.ListBankChangesResponse, verdicts: Verdicts) -> dict[str, Any]:
    """The changes by kind, as JSON. `verdicts` say why each question changed."""
    return {"unchanged": found.unchanged_count} | {
        name: [_change_document(change, verdicts) for change in found.changes if change.kind == kind]
        for name, kind in KINDS.items()
    }


def question_of(change: pb.BankChange) -> Question:
    """The question as it last stood."""
    return change.after if change.HasField("after") else change.before


def is_repair(change: pb.BankChange) -> bool:
    return change.kind == KINDS["edited"] and change.after.repaired_from == change.before.question_id


def _renamed(removed: list[Question], added: list[Question]) -> list[tuple[Question, Question]]:
    parents, named = {each.question_id: each for each in removed}, Counter(each.repaired_from for each in added)
    pairs = [(parents[name], each) for each in added if (name := each.repaired_from) in parents and named[name] == 1]
    for mark in MARKS.values():
        groups: dict[object, tuple[list[Question], list[Question]]] = defaultdict(lambda: ([], []))
        taken = {id(question) for pair in pairs for question in pair}
        for side, questions in enumerate((removed, added)):
            for question in questions:
                if id(question) not in taken and not question.written_by:
                    groups[mark(question)][side].append(question)
        pairs += [(gone[0], come[0]) for gone, come in groups.values() if len(gone) == len(come) == 1]
    return pairs


def _change_document(change: pb.BankChange, verdicts: Verdicts) -> dict[str, Any]:
    question = question_of(change)
    verdict = verdicts.get(question.question_id, {})
    document: dict[str, Any] = {
        "question_id": question.question_id,
        "question": question.question,
        "written_by": question.written_by or None,
        **{name: verdict.get(name) for name in ("verdict", "reason", "round", "campaign_id", "review_id")},
    }
    if change.kind == KINDS["edited"]:
        changes = edited_fields(change.before, change.after)
        document |= {"changes": changes, "comparable": changes.keys().isdisjoint(SHOWN)}
        if is_repair(change):
            document["repaired_from"] = change.before.question_id
            document["dropped_because"] = verdict.get("repair", {}).get("reason")
    return document


def edited_fields(old: Question, new: Question) -> dict[str, dict[str, Any]]:
    before, after = _fields(old), _fields(new)
    if new.repaired_from == old.question_id:  # A repair is said to be one apart from its changes.
        after |= {name: before.get(name) for name in ("question_id", "repaired_from", "written_by")}
    names = [name for name in before | after if as_text(before.get(name)) != as_text(after.get(name))]
    return {name: {"old": before.get(name), "new": after.get(name)} for name in names}


def _fields(question: Question) -> dict[str, Any]:
    index = key_index(question)
    options = [option.strip() for option in question.options]
    key = question.answer if index is None else f"{question.answer}. {options[index]}"
    return to_native(question) | {"options": options, "answer": key}
