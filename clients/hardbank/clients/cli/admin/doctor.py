"""`hardbank doctor`."""

from collections import Counter
from itertools import groupby
from typing import Annotated, Any

import typer

from hardbank.clients.cli import options, terminal

_MARKS = {"ok": "ok  ", "warning": "WARN", "failed": "FAIL"}


def doctor(
    common: options.Common,
    model: Annotated[
        list[str] | None, typer.Option(metavar="SPEC", help="Check this model too, besides those of the config.")
    ] = None,
    call_models: Annotated[
        bool, typer.Option("--call-models", help="Send each model one short prompt, which is paid for.")
    ] = False,
) -> None:
    """Check the config, services, database, models and disk, and say how to mend each."""
    from hardbank.clients.sdk import diagnose
    from hardbank.shared.maintenance.checks import STATUSES

    found = diagnose(
        server=common.server, home=common.home, config=common.config, models=model or (), call_models=call_models
    )
    checks = [
        {
            "area": check.area,
            "name": check.name,
            "status": STATUSES[check.status],
            "detail": check.detail,
            "remedy": check.remedy or None,
            "services": list(check.services),
        }
        for check in found
    ]
    counts = Counter(str(check["status"]) for check in checks)
    if common.json:
        status = "failed" if counts["failed"] else "warning" if counts["warning"] else "ok"
        terminal.out_json({"status": status, "checks": checks})
    else:
        _show(checks, counts)
    if counts["failed"]:
        raise typer.Exit(terminal.EXIT_FAILED)


def _show(checks: list[dict[str, Any]], counts: Counter[str]) -> None:
    from hardbank.shared.names import counted

    for area, found in groupby(checks, lambda check: check["area"]):
        terminal.out(area.capitalize())
        for check in found:
            where = f" [{', '.join(check['services'])}]" if check["services"] else ""
            terminal.out(f"  {_MARKS[check['status']]}  {check['name']}: {' '.join(check['detail'].split())}{where}")
            if check["remedy"]:
                terminal.out(f"        To mend: {check['remedy']}")
    terminal.out(f"\n{counts['ok']} passed, {counted(counts['warning'], 'warning')}, {counts['failed']} failed.")
