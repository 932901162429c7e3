"""A reviewer's changes to a question, from flags or prompts."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hardbank.clients.cli import terminal
from hardbank.shared.domain.questions import LETTERS, comparable
from hardbank.shared.errors import InvalidInputError
from hardbank.v1.question_pb2 import Question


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
