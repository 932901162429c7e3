"""What a user can declare about a bank's file, where the reader would otherwise work it out."""

from pathlib import Path
from typing import Annotated, Literal, Self

import pydantic

Meaning = Literal[
    "question",
    "context",
    "options",
    "answer",
    "question_id",
    "video_id",
    "task_type",
    "start",
    "end",
    "clip",
    "evidence",
    "source_nodes",
    "mirror",
    "sub_pattern",
    "difficulty",
    "family",
    "skill_target",
    "written_by",
]
KeyFormat = Literal["letter", "text", "index0", "index1"]


def _joined(columns: object) -> object:
    return ",".join(map(str, columns)) if isinstance(columns, list) else "" if columns is None else columns


class BankMapping(pydantic.BaseModel):
    """What is left unset is found from the file."""

    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    # The file's name for each of our fields. Empty means that it has none. Option columns are joined by commas.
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
