"""Live progress on standard error: a bar on a terminal, and plain lines elsewhere."""

import sys
import time
from typing import Self

from hardbank.clients.cli import terminal
from hardbank.clients.presentation.labels import batch_wait, failures
from hardbank.shared.domain.campaigns import kind_of
from hardbank.v1 import campaign_pb2 as pb
from hardbank.v1.campaign_pb2 import Campaign

_LINE_SECONDS = 10
_WAITING_LINE_SECONDS = 300
_DOING = {
    pb.STAGE_TRANSCRIBE: "transcribing the speech",
    pb.STAGE_CAPTION: "captioning the videos",
    pb.STAGE_CHECK: "checking the bank",
    pb.STAGE_CALIBRATE: "asking every model",
    pb.STAGE_REFILL: "writing questions",
    pb.STAGE_GATES: "asking the solver",
    pb.STAGE_PUBLISH: "publishing",
    pb.STAGE_WAIT: "waiting for the plan's next offset",
    pb.STAGE_ASK: "asking the solver",
    pb.STAGE_ANALYSE: "writing the analysis",
    pb.STAGE_COMPARE: "comparing with the baseline",
}


class Progress:
    def __init__(self, *, only_bar: bool = False) -> None:
        self._only_bar = only_bar
        self._stage = ""
        self._last_line = 0.0
        self._warned = 0
        self._failed = self._cause = ""
        self._bar = _Bar() if sys.stderr.isatty() else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.close()

    def show(self, campaign: Campaign) -> None:
        if self._only_bar:
            if self._bar and campaign.state == pb.CAMPAIGN_STATE_RUNNING:
                self._bar.show(_stage(campaign), campaign.progress.done, campaign.progress.total, "")
            return
        for warning in campaign.warnings[self._warned :]:
            terminal.warn(warning)
        self._warned = len(campaign.warnings)
        if campaign.state != pb.CAMPAIGN_STATE_RUNNING:
            return
        stage = _stage(campaign)
        done, total = campaign.progress.done, campaign.progress.total
        every = _LINE_SECONDS
        if (wait := campaign.progress.batch_wait).batches:
            done, total, every = wait.calls_done, wait.calls, _WAITING_LINE_SECONDS
        failed, cause = failures(campaign.progress), campaign.progress.last_failure
        is_new, self._failed = bool(failed and not self._failed), failed
        is_due = is_new or stage != self._stage or time.monotonic() - self._last_line > every
        if self._bar:
            self._bar.show(stage, done, total, failed)
        elif is_due:
            terminal.err(", ".join(filter(None, (stage, f"{done:,} of {total:,}" if total else "", failed))))
        if cause != self._cause and (is_due or not self._cause):
            self._cause = cause
            if cause:
                terminal.err(f"The latest failure: {cause}")
        if is_due:
            self._stage, self._last_line = stage, time.monotonic()


def _stage(campaign: Campaign) -> str:
    doing = _DOING[campaign.checkpoint.stage]
    if campaign.checkpoint.stage == pb.STAGE_WAIT:
        doing += f", at {campaign.evaluation.due_time.ToDatetime():%Y-%m-%d %H:%M:%S} UTC"
    if campaign.progress.batch_wait.batches:
        doing = batch_wait(campaign.progress.batch_wait)
    titles = {"evaluate": "Evaluation", "calibrate": "Calibration", "harden": f"Round {campaign.checkpoint.round}"}
    return f"{titles[kind_of(campaign)]}: {doing}"


class _Bar:
    def __init__(self) -> None:
        from rich import progress
        from rich.console import Console

        columns = (progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn())
        self._display = progress.Progress(
            progress.SpinnerColumn(),
            progress.TextColumn("{task.description}", markup=False),
            *columns,
            progress.TextColumn("{task.fields[failed]}", style="red", markup=False),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        self._display.start()

    def show(self, stage: str, done: int, total: int, failed: str) -> None:
        for task in self._display.tasks:
            if task.description == stage:
                self._display.update(task.id, completed=done, total=total or None, failed=failed)
                return
            self._display.remove_task(task.id)
        self._display.add_task(stage, completed=done, total=total or None, failed=failed)

    def close(self) -> None:
        self._display.stop()
