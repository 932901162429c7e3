"""Runs commands from a copy of hardbank's source, which a test may edit."""

import shutil

from tests.support.processes import ROOT


def editable_copy(shell):
    """The copy's `hardbank` folder. The shell's later commands import `shared` and `services` from it."""
    copy = shell.folder / "source/hardbank"
    for part in ("shared", "services"):
        shutil.copytree(ROOT / part / "hardbank" / part, copy / part)
    shell.env["PYTHONPATH"] = str(copy.parent)
    return copy
