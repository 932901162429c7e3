"""`hardbank review step`: one request after another, each claimed while it is on the screen."""

from collections.abc import Sequence
from contextlib import suppress

from hardbank.clients.cli import terminal
from hardbank.clients.cli.reviews.review_display import print_decided, print_review, say_what_follows
from hardbank.clients.cli.reviews.review_edits import Edit
from hardbank.clients.sdk import Client, InvalidInputError, PreconditionError
from hardbank.shared import names
from hardbank.shared.domain.questions import LETTERS
from hardbank.v1.question_pb2 import Question
from hardbank.v1.review_pb2 import Review

_CHOICES = ("approve", "reject", "modify", "skip", "quit")


def step_through(client: Client, queue: Sequence[str], reviewer: str | None) -> None:
    decided: list[Review] = []
    with suppress(EOFError, KeyboardInterrupt):
        for number, review_id in enumerate(queue, 1):
            terminal.out(f"\n--- {number:,} of {len(queue):,} ---")
            try:
                if review := _take_up(client, review_id, reviewer):
                    decided.append(review)
            except PreconditionError as error:  # Another reviewer got there first.
                terminal.err(f"Passed over: {error}.")
    terminal.out(f"\nYou decided {len(decided):,} of {names.counted(len(queue), 'request')}.")
    say_what_follows(client, decided)


def _take_up(client: Client, review_id: str, reviewer: str | None) -> Review | None:
    review = client.reviews.claim(review_id, reviewer=reviewer)
    try:
        print_review(review)
        while (action := _choice()) != "skip":
            try:
                new = _edit(review.entry.question) if action == "modify" else None
                notes = _ask("Notes")
                review = client.reviews.complete(review_id, action, notes=notes, question=new, reviewer=reviewer)
            except InvalidInputError as error:
                terminal.err(f"Not stored: {error}.")
            else:
                print_decided(review)
                return review
        return None
    finally:
        if not review.HasField("decision"):
            client.reviews.release(review_id, reviewer=reviewer)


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
