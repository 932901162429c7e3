"""Takes a reviewer's decisions: edits from flags or prompts, and stepping through the queue."""

import tempfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from hardbank.clients.cli import terminal
from hardbank.clients.cli.reviews.display import (
    print_decided,
    print_evidence,
    print_review,
    save_images,
    say_what_follows,
)
from hardbank.clients.presentation.calibrations import picks_under_review
from hardbank.clients.sdk import Client, InvalidInputError, PreconditionError
from hardbank.shared import names
from hardbank.shared.domain.questions import LETTERS, comparable
from hardbank.v1.question_pb2 import Question
from hardbank.v1.review_pb2 import Review

_CHOICES = ("approve", "reject", "modify", "skip", "quit")


def step_through(client: Client, queue: Callable[[], Iterable[Review]], reviewer: str | None) -> None:
    """Shows one request after another, each claimed while it is on the screen.

    It takes the first of the queue as it then stands, since a decision can reorder a calibration's other suspects.
    """
    decided: list[Review] = []
    waiting = {review.review_id for review in queue()}
    total = len(waiting)
    with suppress(EOFError, KeyboardInterrupt), tempfile.TemporaryDirectory(prefix="hardbank-review-") as folder:
        while waiting and (review_id := next((one.review_id for one in queue() if one.review_id in waiting), None)):
            waiting.remove(review_id)
            terminal.out(f"\n--- {total - len(waiting):,} of {total:,} ---")
            try:
                if review := _take_up(client, review_id, reviewer, Path(folder)):
                    decided.append(review)
            except PreconditionError as error:  # Another reviewer got there first.
                terminal.err(f"Passed over: {error}.")
    terminal.out(f"\nYou decided {len(decided):,} of {names.counted(total, 'request')}.")
    say_what_follows(client, decided)


def _take_up(client: Client, review_id: str, reviewer: str | None, folder: Path) -> Review | None:
    review = client.reviews.claim(review_id, reviewer=reviewer)
    try:
        for line in save_images(client, review.entry.question, folder):
            terminal.out(line)
        picks = picks_under_review(client.stubs.verdict_store, review)
        answer = _own_answer(review.entry.question) if picks else None
        if picks and answer is None:
            return None
        print_review(review, picks=picks)
        while (action := _choice()) != "skip":
            try:
                new = _edit(review.entry.question) if action == "modify" else None
                review = client.reviews.complete(
                    review_id, action, notes=_ask("Notes"), question=new, answer=answer, reviewer=reviewer
                )
            except InvalidInputError as error:
                terminal.err(f"Not stored: {error}.")
            else:
                print_decided(review)
                return review
        return None
    finally:
        if not review.HasField("decision"):
            client.reviews.release(review_id, reviewer=reviewer)


def _own_answer(question: Question) -> list[str] | None:
    """Asks the reviewer, before the key and the models' picks can sway them. None means skip."""
    terminal.print_passage(question.passage)
    terminal.out(f"{question.question_id}: {question.question}")
    terminal.print_options(question.options, "")
    print_evidence(question)
    while True:
        typed = _ask("\nYour answer (a letter, or several with spaces), none, skip or quit").upper()
        if typed == "QUIT":
            raise EOFError
        if typed in ("NONE", "SKIP"):
            return [] if typed == "NONE" else None
        if (letters := set(typed.replace(",", " ").split())) and letters <= set(LETTERS[: len(question.options)]):
            terminal.out()
            return sorted(letters)


def _choice() -> str:
    """Asks for the decision. There is no default, so that a stray Enter decides nothing."""
    while True:
        typed = _ask("\n[a]pprove, [r]eject, [m]odify, [s]kip or [q]uit").lower()
        chosen = next((choice for choice in _CHOICES if typed and choice.startswith(typed)), None)
        if chosen == "quit":
            raise EOFError
        if chosen:
            return chosen


def _edit(question: Question) -> Question:
    terminal.out("Enter keeps what is there, and - drops an option.")
    wording = _ask("Question")
    typed = {letter: _ask(f"Option {letter}") for letter in LETTERS[: len(question.options)]}
    changes = [f"{letter}={'' if text == '-' else text}" for letter, text in typed.items() if text]
    return Edit(wording or None, changes, _ask("Key") or None).applied(question)


def _ask(prompt: str) -> str:
    return input(f"{prompt}: ").strip()


@dataclass(frozen=True)
class Edit:
    """A reviewer's changes. Its letters are those that were shown, before any option is dropped."""

    question: str | None = None
    options: Sequence[str] = ()  # Each is LETTER=TEXT.
    answer: str | None = None
    file: Path | None = None
    encoding: str | None = None  # Of the file.

    @property
    def given(self) -> bool:
        return bool(self.options) or any(part is not None for part in (self.question, self.answer, self.file))

    def require_fit(self, action: str) -> None:
        if self.given != (action.lower() == "modify"):
            raise InvalidInputError(
                "--action modify needs --question, --option, --answer or --file, and no other action takes them",
                reason="BAD_EDIT",
            )

    def applied(self, old: Question) -> Question:
        new = Question()
        new.CopyFrom(_read(self.file, self.encoding, old) if self.file else old)
        if self.question is not None:
            new.question = self.question.strip()
        options = self._options(new.options)
        key = new.answer if self.answer is None else _letter(self.answer.strip(), options)
        new.options[:] = options.values()
        new.answer = LETTERS[list(options).index(key)] if key in options else ""
        return new

    def _options(self, old: Sequence[str]) -> dict[str, str]:
        options = dict(zip(LETTERS, old, strict=False))
        for change in self.options:
            letter, equals, text = change.partition("=")
            letter = letter.strip().upper()
            if not equals or letter not in list(LETTERS[: len(options) + 1]):
                raise InvalidInputError(
                    f'--option takes LETTER=TEXT, for an option or the next free letter, and not "{change}"',
                    reason="BAD_EDIT",
                )
            options[letter] = text.strip()
        return {letter: text for letter, text in options.items() if text}


def _letter(answer: str, options: dict[str, str]) -> str:
    if answer.upper() in options:
        return answer.upper()
    for letter, text in options.items():
        if comparable(text) == comparable(answer):
            return letter
    raise InvalidInputError(f'"{answer}" is neither the letter nor the text of an option', reason="BAD_EDIT")


def _read(path: Path, encoding: str | None, old: Question) -> Question:
    from hardbank.clients.formats.banks.reader import read_bank

    questions = read_bank(path, warn=terminal.warn, encoding=encoding)
    if len(questions) != 1:
        raise InvalidInputError(f"{path} must hold one question, and holds {len(questions):,}", reason="BAD_EDIT")
    if not questions[0].evidence:
        questions[0].evidence.extend(old.evidence)
    return questions[0]
