"""Prints what a calibration found: the ranking, the most suspect questions, and every model's pick."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import islice
from typing import Any

from hardbank.clients.cli import terminal
from hardbank.clients.presentation import labels
from hardbank.clients.sdk import Client
from hardbank.shared import names
from hardbank.v1.calibration_pb2 import Calibration
from hardbank.v1.report_pb2 import Report

_MODELS_SHOWN = 20
_SUSPECTS_SHOWN = 5


def print_ranking(calibration: Calibration) -> None:
    shown = calibration.models[:_MODELS_SHOWN]
    rows = [
        (place, each.name, labels.with_interval(each.accuracy), each.unanswered, "*" if each.tied_with_next else "")
        for place, each in enumerate(shown, 1)
    ]
    terminal.table([("", "Model", "Accuracy (95% interval)", "Unanswered", ""), *rows], numeric=[0, 2, 3])
    if more := len(calibration.models) - len(shown):
        terminal.out(f"The report has {names.counted(more, 'more model')}.")
    if any(each.tied_with_next for each in shown):
        terminal.out("* These questions cannot tell it from the next model.")


def print_suspects(client: Client, report: Report) -> None:
    """Under the calibrated preset they wait for a reviewer, who should answer before seeing what the models did."""
    if not (report.campaign.HasField("calibrate") and report.HasField("calibration")):
        return
    first = islice(client.calibrations.items(report.campaign.campaign_id, by_suspicion=True), _SUSPECTS_SHOWN)
    if suspects := [each for each in first if each["reason"] and each["suspicion"] is not None]:
        terminal.out("\nThe most suspect questions:")
        terminal.table(
            [(f"{each['suspicion']:.2f}", each["question_id"], each["reason"]) for each in suspects], indent="  "
        )


def print_picks(item: Mapping[str, Any]) -> None:
    """`item` is a record of items.jsonl."""
    by_pick = defaultdict(list)
    for model, pick in item["picks"].items():
        by_pick[pick or "No answer"].append(model)
    terminal.out("\nWhat the models picked, the best model first:")
    terminal.table([(pick, len(who), ", ".join(who)) for pick, who in by_pick.items()], numeric=[1], indent="  ")
    if item["difficulty"] is not None:
        figures = ", ".join(f"{name} {item[name]:.2f}" for name in ("difficulty", "discrimination", "suspicion"))
        terminal.out(f"{figures.capitalize()}. {item['reason'] or ''}".strip())
    if item["suggested_answer"]:
        terminal.out(f"The models point to {item['suggested_answer']}.")
    if item["unpicked"]:
        terminal.out(f"No model picked {', '.join(item['unpicked'])}.")
