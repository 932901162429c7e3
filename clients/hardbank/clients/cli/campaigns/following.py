"""Follows a campaign at the terminal: progress, Ctrl-C, the files, the summary and the exit code."""

import os
import shlex
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hardbank.clients.cli import terminal
from hardbank.clients.cli.calibrations import print_suspects
from hardbank.clients.cli.campaigns.progress import Progress
from hardbank.clients.cli.summaries import print_report
from hardbank.clients.presentation import files
from hardbank.clients.sdk import Client, HardbankError
from hardbank.shared.domain.campaigns import calibrates, has_results
from hardbank.shared.domain.lineage import label, result_standing
from hardbank.v1 import campaign_pb2 as pb
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.report_pb2 import Report

_PLACE_FLAGS = ("--server", "--home", "--config")
_CAPS = {"max_calls": "--max-calls", "max_tokens": "--max-tokens", "max_cost": "--max-cost"}


def follow_campaign(client: Client, campaign: Campaign, out: Path | None, *, as_json: bool) -> Report:
    campaign_id = campaign.campaign_id
    evaluates = campaign.HasField("evaluate")
    if not evaluates or out is not None:
        out = results_folder(client, campaign_id, out)
    with pausing_on_signals(client, campaign_id), Progress() as progress:
        if not campaign.evaluation.HasField("measured_time"):  # The SDK has said when that was.
            terminal.err(f"{'Starting' if campaign.run == 1 else 'Continuing'} campaign {campaign_id}.")
        report = client.follow(campaign_id, out=out, on_progress=progress.show)
    print_report(report, as_json=as_json)
    if not evaluates and out is not None and has_results(report.campaign) and not as_json:
        print_suspects(client, report)
        written = {"Verdicts": files.VERDICTS} if campaign.HasField("harden") else {}
        written |= {"Items": files.ITEMS} if calibrates(campaign) else {}
        terminal.out()
        rows = [(what, out / name) for what, name in (written | {"Report": files.REPORT_HTML}).items()]
        terminal.table([*(_bank_rows(report.campaign, out) if campaign.HasField("harden") else []), *rows])
    sys.stdout.flush()
    say_how_to_go_on(report.campaign)
    if report.campaign.state == pb.CAMPAIGN_STATE_COMPLETED:  # A server may finish it a moment after it stopped.
        client.acknowledge(campaign_id)
    return report


def _bank_rows(campaign: Campaign, out: Path) -> list[tuple[str, object]]:
    bank, standing = campaign.output_bank, result_standing(campaign)
    file = ("Final bank" if standing == "whole" else f"{standing.capitalize()} bank", out / files.FINAL_BANK)
    return [file, ("Stored as", label(bank))] if bank.version else [file]


def exit_code(campaign: Campaign) -> int:
    if campaign.pause_cause == pb.PAUSE_CAUSE_PILOT:
        return 0
    if campaign.state in (pb.CAMPAIGN_STATE_PAUSED, pb.CAMPAIGN_STATE_WAITING_FOR_REVIEW):
        return terminal.EXIT_UNFINISHED
    return 0 if campaign.state == pb.CAMPAIGN_STATE_COMPLETED else terminal.EXIT_FAILED


def results_folder(client: Client, campaign_id: str, given: Path | None) -> Path:
    """The folder for the results. One that is given is remembered, so that `campaign resume` writes there too."""
    default = client.home / "out" / campaign_id
    note = default.with_suffix(".path")
    if given is None:
        return Path(os.fsdecode(note.read_bytes())) if note.is_file() else default
    if client.home.is_dir():
        note.parent.mkdir(exist_ok=True)
        draft = note.with_suffix(".tmp")
        draft.write_bytes(os.fsencode(given.absolute()))
        draft.replace(note)
    return given


def command_line(*words: str) -> str:
    """A command to suggest, aimed at the same home or server as this one."""
    place: list[str] = []
    for word, following in zip(sys.argv, [*sys.argv[1:], ""], strict=True):
        if word.partition("=")[0] in _PLACE_FLAGS:
            place += [word] if "=" in word else [word, following]
    return shlex.join(["hardbank", *words, *place])


def say_how_to_go_on(campaign: Campaign) -> None:
    if campaign.state == pb.CAMPAIGN_STATE_WAITING_FOR_REVIEW:
        review = command_line("review", "step", "--campaign", campaign.campaign_id)
        terminal.err(f"\n{campaign.state_reason}\nTo decide: {review}\nThen run the same command again.")
    if campaign.state not in (pb.CAMPAIGN_STATE_PAUSED, pb.CAMPAIGN_STATE_FAILED):
        return
    resume = ("campaign", "resume", campaign.campaign_id)
    again = "without --pilot" if campaign.pause_cause == pb.PAUSE_CAUSE_PILOT else "again"
    terminal.err(f"\n{campaign.state_reason}\nTo go on, run the same command {again}, or: {command_line(*resume)}")
    if campaign.pause_cause == pb.PAUSE_CAUSE_ERRORS and not campaign.limits.pilot:
        terminal.err(f"To close what still fails as unanswered: {command_line(*resume, '--give-up')}")
    caps = [(field.name, cap) for field, cap in campaign.limits.ListFields() if field.name in _CAPS]
    if campaign.pause_cause == pb.PAUSE_CAUSE_BUDGET and caps:
        terminal.err("With either, raise " + " or ".join(f"{_CAPS[name]} {cap:.10g}" for name, cap in caps))
    if campaign.pause_cause == pb.PAUSE_CAUSE_PROVIDER and campaign.limits.batch:
        terminal.err(f"To go on with direct calls: {command_line(*resume, '--no-batch')}")


@contextmanager
def pausing_on_signals(client: Client, campaign_id: str) -> Iterator[None]:
    asked = threading.Event()

    def pause() -> None:
        terminal.err("Pausing when the calls in flight are stored. Ctrl-C again stops at once, and they are repeated.")
        with suppress(HardbankError):  # It has just stopped by itself, or its server is gone; the watch shows which.
            client.pause(campaign_id)

    def on_signal(*_: object) -> None:
        if asked.is_set():
            os.write(2, f"\nStopped. To go on: {command_line('campaign', 'resume', campaign_id)}\n".encode())
            if sys.stderr.isatty():
                os.write(2, b"\x1b[?25h")  # The progress bar hid the cursor.
            os._exit(terminal.EXIT_UNFINISHED)  # All that matters is already durable.
        asked.set()
        threading.Thread(target=pause, daemon=True).start()

    earlier = {number: signal.signal(number, on_signal) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
