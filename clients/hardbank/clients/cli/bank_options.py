"""The flags that say how a bank's file is laid out."""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hardbank.clients.cli import terminal

if TYPE_CHECKING:
    from hardbank.shared.config.bank_mapping import BankMapping
    from hardbank.shared.config.settings import HardbankSection

_option = partial(typer.Option, rich_help_panel="Reading the bank")
_FIELD = "Say which column holds a field, as in question=prompt or options=w,x,y,z. Repeatable."
_ENCODING = "The encoding of the files that are not Unicode, such as cp1250 or gbk. Default: guessed, with a warning."

_BANK = "A bank's file, folder or zip, or a stored bank as NAME@N or NAME@latest."

File = Annotated[str, typer.Argument(metavar="FILE", help=_BANK)]
Bank = Annotated[str, typer.Argument(metavar="BANK", help=_BANK)]


@dataclass
class Layout:
    field: Annotated[list[str] | None, _option(metavar="NAME=COLUMN", help=_FIELD)] = None
    key_format: Annotated[
        str | None, _option(metavar="FORMAT", help="How keys are written: letter, text, index0 or index1.")
    ] = None
    sheet: Annotated[str | None, _option(metavar="NAME", help="Read only this sheet of a workbook.")] = None
    encoding: Annotated[str | None, _option(metavar="NAME", help=_ENCODING)] = None

    def mapping(self) -> "BankMapping":
        """What the flags declare. Lay it over the config's with `BankMapping.overridden_by`."""
        from hardbank.shared.config.bank_mapping import from_flags

        return from_flags(self.field or [], self.key_format, getattr(self, "evidence", None), self.sheet)

    def config(self, config: Path | None) -> "HardbankSection":
        """The config, with the flags laid over its mapping and its encoding."""
        from hardbank.shared.config.settings import Config

        flags = self.mapping()
        ours = Config.load(config, os.environ, terminal.warn, encoding=self.encoding).hardbank
        return ours.model_copy(update={"bank_format": ours.bank_format.overridden_by(flags)})


@dataclass
class LayoutWithEvidence(Layout):
    evidence: Annotated[Path | None, _option(metavar="FILE", help="A side file of evidence spans.")] = None
