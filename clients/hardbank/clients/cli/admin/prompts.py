"""`hardbank prompts`."""

from pathlib import Path
from typing import Annotated

import typer

from hardbank.clients.cli import terminal
from hardbank.shared.errors import InvalidInputError


def prompts(folder: Annotated[Path, typer.Argument(metavar="DIR", help="Files already there are left alone.")]) -> None:
    """Copy the built-in prompts into a folder, to edit and to name as a profile's prompts."""
    from hardbank.shared.models.prompts import BUILT_IN

    for source in sorted(BUILT_IN.rglob("*.md")):
        copy = folder / source.relative_to(BUILT_IN)
        try:
            if not copy.exists():
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(source.read_bytes())
                terminal.out(str(copy))
        except OSError as error:
            raise InvalidInputError(f"cannot write {copy}: {error.strerror}") from error
