"""The flags that say how a bank's file is laid out."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, get_args

import typer

from hardbank.clients.cli import terminal
from hardbank.shared.errors import InvalidInputError

if TYPE_CHECKING:
    from hardbank.shared.config.bank_mapping import BankMapping

_PANEL = "Reading the bank"

File = Annotated[Path, typer.Argument(metavar="FILE", help="A bank's file, folder or zip.")]
Fields = Annotated[
    list[str] | None,
    typer.Option(
        "--field",
        metavar="NAME=COLUMN",
        help="Say which column holds a field, as in question=prompt or options=w,x,y,z. Repeatable.",
        rich_help_panel=_PANEL,
    ),
]
KeyFormat = Annotated[
    str | None,
    typer.Option(
        "--key-format",
        metavar="FORMAT",
        help="How keys are written: letter, text, index0 or index1.",
        rich_help_panel=_PANEL,
    ),
]
Evidence = Annotated[
    Path | None,
    typer.Option("--evidence", metavar="FILE", help="A side file of evidence spans.", rich_help_panel=_PANEL),
]
Sheet = Annotated[
    str | None,
    typer.Option("--sheet", metavar="NAME", help="Read only this sheet of a workbook.", rich_help_panel=_PANEL),
]
Encoding = Annotated[
    str | None,
    typer.Option(
        "--encoding",
        metavar="NAME",
        help="The encoding of the files that are not Unicode, such as cp1250 or gbk. Default: guessed, with a warning.",
        rich_help_panel=_PANEL,
    ),
]


def mapping(
    fields: list[str] | None, key_format: str | None, evidence: Path | None, sheet: str | None = None
) -> "BankMapping":
    """What the flags declare. Lay it over the config's with `BankMapping.overridden_by`."""
    from hardbank.shared.config import bank_mapping

    columns = {}
    for field in fields or []:
        name, equals, column = field.partition("=")
        if not equals:
            raise InvalidInputError(
                f'--field takes NAME=COLUMN, as in question=prompt, not "{field}"', reason="BAD_FLAG"
            )
        columns[_one_of("--field", name.strip(), get_args(bank_mapping.Meaning))] = column.strip()
    if key_format is not None:
        _one_of("--key-format", key_format, get_args(bank_mapping.KeyFormat))
    return bank_mapping.BankMapping.model_validate(
        {"fields": columns, "key_format": key_format, "evidence": evidence, "sheet": sheet}
    )


def configured(config: Path | None, flags: "BankMapping", encoding: str | None) -> tuple["BankMapping", str | None]:
    """The mapping and the encoding, with the flags laid over the config."""
    from hardbank.shared.config.settings import Config

    ours = Config.load(config, os.environ, terminal.warn, encoding=encoding).hardbank
    return ours.bank_format.overridden_by(flags), ours.encoding


def _one_of(flag: str, given: str, known: tuple[str, ...]) -> str:
    if given not in known:
        raise InvalidInputError(
            f'{flag} does not know "{given}". The choices are: {", ".join(known)}', reason="BAD_FLAG"
        )
    return given
