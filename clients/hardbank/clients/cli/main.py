"""The `hardbank` command. Its modules load the SDK only when a command runs, so that --help is quick."""

import atexit
import gc
import io
import logging
import os
import sys
from typing import Annotated

import typer

from hardbank.clients.cli import bank, options, serve, terminal
from hardbank.clients.cli.admin import doctor, ops, prompts, token, webhook
from hardbank.clients.cli.campaigns import calibrate, campaign, run
from hardbank.clients.cli.periods import answers, compare, evaluate
from hardbank.clients.cli.reviews import review
from hardbank.shared.errors import DiskFullError, HardbankError, InvalidInputError, UnavailableError, require_unix

_OBJECTS_OF_IMPORTS = 300_000  # About as many as a command has made once its campaign is under way.

app = options.App(
    "Keeps multiple-choice benchmarks honest: drops easy and habit-answered questions, and writes harder ones.",
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(run.run)
app.command()(run.demo)
app.command()(calibrate.calibrate)
app.command()(evaluate.evaluate)
app.command()(compare.compare)
app.command()(compare.history)
app.command()(answers.answers)
app.command()(campaign.explain)
app.command()(prompts.prompts)
app.command()(serve.serve)
app.command()(serve.console)
app.command()(serve.mcp)
app.command()(doctor.doctor)
app.add_typer(campaign.app, name="campaign")
app.add_typer(bank.app, name="bank")
app.add_typer(compare.analysis_app, name="analysis")
app.add_typer(compare.baseline_app, name="baseline")
app.add_typer(evaluate.schedule_app, name="schedule")
app.add_typer(review.app, name="review")
app.add_typer(ops.app, name="ops")
app.add_typer(token.app, name="token")
app.add_typer(webhook.app, name="webhook")


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        terminal.out(f"hardbank {version('hardbank')}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    server: options.Server = None,
    home: options.Home = None,
    config: options.ConfigFile = None,
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    # These may also come before the command, whose own flags then override them.
    for name, value in {"SERVER": server, "HOME": home, "CONFIG": config}.items():
        if value is not None:
            os.environ[f"HARDBANK_{name}"] = str(value)


def _keep_only(name: str) -> None:
    """Drops the other commands, since Typer takes longer to build them all than many of them take to run."""
    commands = [
        each for each in app.registered_commands if (each.name or getattr(each.callback, "__name__", "")) == name
    ]
    groups = [each for each in app.registered_groups if each.name == name]
    if commands or groups:
        app.registered_commands, app.registered_groups = commands, groups


def _run() -> None:
    require_unix()
    if sys.argv[1:]:
        _keep_only(sys.argv[1])
    try:
        app(prog_name="hardbank")
    except UnicodeEncodeError as error:
        raise InvalidInputError(f"{error.object[:80]!a} is not valid text", reason="BAD_TEXT") from error
    except MemoryError:
        raise HardbankError("there is not enough memory. Allow the process more", reason="OUT_OF_MEMORY") from None


def _collect_after_loading() -> None:
    """Keeps the garbage collector away from the many objects that imports make, which all stay."""

    def loaded(*_: object) -> None:
        gc.callbacks.remove(loaded)
        gc.freeze()
        gc.set_threshold(50_000, 20, 20)

    gc.set_threshold(_OBJECTS_OF_IMPORTS)
    gc.callbacks.append(loaded)  # Called as the first collection starts.
    atexit.register(gc.freeze)


def main() -> None:
    _collect_after_loading()
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # Its failures reach us as errors, in better words.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    logging.getLogger("hardbank").addHandler(handler)
    try:
        _run()
    except HardbankError as error:
        terminal.fail(str(error))
        if "--json" in sys.argv:
            terminal.out_json({"error": {"code": error.code, "reason": error.reason, "message": str(error)}})
        if isinstance(error, DiskFullError):
            terminal.err("What was stored is safe. Free some space, and run the command again.")
            sys.exit(terminal.EXIT_UNFINISHED)
        ours = type(error) is HardbankError or isinstance(error, UnavailableError)
        sys.exit(terminal.EXIT_FAILED if ours else terminal.EXIT_BAD_INPUT)
