"""What a user can declare about a bank's file, where the reader would otherwise work it out."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal, Self, get_args

import pydantic

from hardbank.shared import wording
from hardbank.shared.errors import InvalidInputError

Meaning = Literal[
    "question",
    "context",
    "passage",
    "images",
    "options",
    "answer",
    "question_id",
    "video_id",
    "task_type",
    "start",
    "end",
    "time",
    "clip",
    "evidence",
    "source_nodes",
    "mirror",
    "sub_pattern",
    "difficulty",
    "family",
    "skill_target",
    "written_by",
    "repaired_from",
    "key_unconfirmed",
]
KeyFormat = Literal["letter", "text", "index0", "index1"]


def _joined(columns: object) -> object:
    return ",".join(map(str, columns)) if isinstance(columns, list) else "" if columns is None else columns


class BankMapping(pydantic.BaseModel):
    """What is left unset is found from the file."""

    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    # The file's name for each of our fields. Empty means that it has none. Several columns are joined by commas.
    fields: dict[Meaning, Annotated[str, pydantic.BeforeValidator(_joined)]] = {}
    key_format: KeyFormat | None = None
    evidence: Annotated[Path, pydantic.AfterValidator(Path.expanduser)] | None = None  # A side file of spans.
    sheet: str | None = None  # Of a workbook. Unset means every visible sheet that holds questions.

    @pydantic.field_validator("fields", mode="before")
    @classmethod
    def _empty_section(cls, fields: object) -> object:
        return {} if fields is None else fields

    def overridden_by(self, other: "BankMapping | None") -> Self:
        if other is None:
            return self
        return self.model_copy(update=other.model_dump(exclude_none=True) | {"fields": self.fields | other.fields})


def from_flags(fields: Sequence[str], key_format: str | None, evidence: Path | None, sheet: str | None) -> BankMapping:
    """The mapping that the command's flags, or the console's form, declare."""
    columns = {}
    for field in fields:
        name, equals, column = field.partition("=")
        if not equals:
            raise InvalidInputError(
                f'{wording.option("--field")} takes NAME=COLUMN, as in question=prompt, not "{field}"',
                reason="BAD_FLAG",
            )
        columns[_one_of("--field", name.strip(), get_args(Meaning))] = column.strip()
    if key_format is not None:
        _one_of("--key-format", key_format, get_args(KeyFormat))
    return BankMapping.model_validate(
        {"fields": columns, "key_format": key_format, "evidence": evidence, "sheet": sheet}
    )


def _one_of(flag: str, given: str, known: tuple[str, ...]) -> str:
    if given not in known:
        raise InvalidInputError(
            f'{wording.option(flag)} does not know "{given}". The choices are: {", ".join(known)}', reason="BAD_FLAG"
        )
    return given
