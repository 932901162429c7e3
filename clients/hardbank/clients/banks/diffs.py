"""What changed between two versions of a bank, and why."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from hardbank.shared.documents.native import to_native
from hardbank.shared.domain.identity import MARKS, SHOWN, as_text
from hardbank.shared.domain.questions import key_index
from hardbank.v1.question_pb2 import Question

Change = dict[str, Any]


def diff(old: Sequence[Question], new: Sequence[Question], verdicts: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """`verdicts` are those of the campaigns that made either version, by question id."""
    before = {question.question_id: question for question in old}
    after = {question.question_id: question for question in new}
    pairs = [(question, after[name]) for name, question in before.items() if name in after]
    removed = [question for name, question in before.items() if name not in after]
    added = [question for name, question in after.items() if name not in before]
    pairs += _renamed(removed, added)
    paired = {id(question) for pair in pairs for question in pair}
    edits = [edit for one, other in pairs if (edit := _edit(one, other, verdicts))]
    return {
        "unchanged": len(pairs) - len(edits),
        "removed": [_change(question, verdicts) for question in removed if id(question) not in paired],
        "added": [_change(question, verdicts) for question in added if id(question) not in paired],
        "edited": edits,
    }


def _renamed(removed: list[Question], added: list[Question]) -> list[tuple[Question, Question]]:
    pairs: list[tuple[Question, Question]] = []
    for mark in MARKS.values():
        groups: dict[object, tuple[list[Question], list[Question]]] = defaultdict(lambda: ([], []))
        taken = {id(question) for pair in pairs for question in pair}
        for side, questions in enumerate((removed, added)):
            for question in questions:
                if id(question) not in taken and not question.written_by:
                    groups[mark(question)][side].append(question)
        pairs += [(gone[0], come[0]) for gone, come in groups.values() if len(gone) == len(come) == 1]
    return pairs


def _change(question: Question, verdicts: Mapping[str, Mapping[str, Any]]) -> Change:
    verdict = verdicts.get(question.question_id, {})
    return {
        "question_id": question.question_id,
        "question": question.question,
        "written_by": question.written_by or None,
        **{name: verdict.get(name) for name in ("verdict", "reason", "round", "campaign_id")},
    }


def _edit(old: Question, new: Question, verdicts: Mapping[str, Mapping[str, Any]]) -> Change | None:
    if not (changes := edited_fields(old, new)):
        return None
    return _change(new, verdicts) | {"changes": changes, "comparable": changes.keys().isdisjoint(SHOWN)}


def edited_fields(old: Question, new: Question) -> dict[str, dict[str, Any]]:
    before, after = _fields(old), _fields(new)
    names = [name for name in before | after if as_text(before.get(name)) != as_text(after.get(name))]
    return {name: {"old": before.get(name), "new": after.get(name)} for name in names}


def _fields(question: Question) -> dict[str, Any]:
    index = key_index(question)
    options = [option.strip() for option in question.options]
    key = question.answer if index is None else f"{question.answer}. {options[index]}"
    return to_native(question) | {"options": options, "answer": key}
