"""Finds the question that a log's entry is about. Logs number their samples in their own way, or not at all."""

import sys
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

from hardbank.clients.formats.banks import names
from hardbank.clients.formats.banks.options import from_columns, from_question, from_value
from hardbank.clients.formats.containers.values import BadValueError
from hardbank.shared.domain.identity import derived_id
from hardbank.v1.question_pb2 import Question


class Match(NamedTuple):
    question_id: str
    is_reordered: bool = False  # A letter names another option in the entry than in the bank.


class BankIndex:
    """A bank's questions by id and by wording, made once for all the models that answer it."""

    def __init__(self, bank: Sequence[Question]) -> None:
        self.by_id = {question.question_id: question for question in bank}
        self._bank = bank

    @cached_property
    def by_text(self) -> dict[str, list[Question]]:
        found = defaultdict(list)
        for question in self._bank:
            found[_plain(question.question)].append(question)
        return found


def match(entries: Sequence[tuple[str, dict[str, Any]]], bank: BankIndex) -> list[Match]:
    """For each id and its fields, the bank's id: the same, unless the question that it quotes is another one there."""
    if not names.named(set().union(*(fields for _, fields in entries)), names.USUAL["question"]):
        return [Match(sys.intern(given)) for given, _ in entries]
    by_id, by_text = bank.by_id, bank.by_text
    quotes = [_quoted(fields) if by_id or not given else None for given, fields in entries]
    # An entry that has a question's id and wording keeps it, though another entry may quote the same.
    taken = {
        given
        for (given, _), quote in zip(entries, quotes, strict=True)
        if quote and given in by_id and _plain(by_id[given].question) == _plain(quote.question)
    }
    found = [
        _find(given, quote, by_text.get(_plain(quote.question), []), taken) if quote else ""
        for (given, _), quote in zip(entries, quotes, strict=True)
    ]
    agreed = [given == name for (given, _), name in zip(entries, found, strict=True) if name]
    # Where the log has its own numbering, its 7 is not the bank's 7.
    ids_hold = sum(agreed) >= len(agreed) / 2
    matches = []
    for (given, _), quote, name in zip(entries, quotes, found, strict=True):
        if not name and quote and not (given and ids_hold):
            name = derived_id(quote, taken)
            taken.add(name)
        name = name or given
        matches.append(Match(sys.intern(name), bool(quote and name in by_id and _is_reordered(quote, by_id[name]))))
    return matches


def _find(given: str, quote: Question, same_text: list[Question], taken: set[str]) -> str:
    if any(question.question_id == given for question in same_text):
        return given
    options = sorted(map(_plain, quote.options))
    found = [
        question.question_id
        for question in same_text
        if quote.video_id in ("", question.video_id) and options in ([], sorted(map(_plain, question.options)))
    ]
    is_clear = len(found) == 1 or not given  # Entries with no ids come in the bank's order.
    name = next((name for name in found if is_clear and name not in taken), "")
    taken.add(name)
    return name


def _is_reordered(quote: Question, question: Question) -> bool:
    ours = [_plain(option) for option in question.options]
    return any(text in ours and ours[at : at + 1] != [text] for at, text in enumerate(map(_plain, quote.options)))


def _plain(text: str) -> str:
    return " ".join(text.split())


def _quoted(fields: dict[str, Any]) -> Question | None:
    text, options, video = (
        next((fields[name] for name in names.named(fields, names.USUAL[meaning])), None)
        for meaning in ("question", "options", "video_id")
    )
    if not isinstance(text, str):
        return None
    try:
        if options is not None:
            found = from_value(options, "options")
        elif columns := names.option_columns(fields):
            found = from_columns(fields, columns, verbatim=False)
        else:
            found = from_question(text)
        return Question(question=found.stem or text, options=found.options, video_id=str(video or ""))
    except (BadValueError, ValueError):
        return None
