"""The JSON of calibrations: the ranking, each question's figures, and the calibrated preset's cut."""

from collections.abc import Sequence
from typing import Any

from hardbank.v1.calibration_pb2 import Calibration, ItemCalibration
from hardbank.v1.campaign_pb2 import Campaign


def model_documents(calibration: Calibration) -> list[dict[str, Any]]:
    """The best first. A model that answered nothing has no accuracy."""
    return [
        {
            "name": each.name,
            "accuracy": each.accuracy.value if each.accuracy.count else None,
            "ci_low": each.accuracy.low if each.accuracy.count else None,
            "ci_high": each.accuracy.high if each.accuracy.count else None,
            "answered": each.accuracy.count,
            "unanswered": each.unanswered,
            "ability": each.ability,
            "tied_with_next": each.tied_with_next,
        }
        for each in calibration.models
    ]


def item_document(item: ItemCalibration, models: Sequence[str]) -> dict[str, Any]:
    """`models` are the calibration's names, in its order."""
    return {
        "question_id": item.question_id,
        "difficulty": item.difficulty if item.HasField("difficulty") else None,
        "discrimination": item.discrimination if item.HasField("discrimination") else None,
        "suspicion": item.suspicion if item.HasField("suspicion") else None,
        "suggested_answer": item.suggested_answer or None,
        "reason": item.reason or None,
        "right": item.right,
        "answered": item.answered,
        "unpicked": list(item.unpicked),
        "picks": {name: None if pick == "-" else pick for name, pick in zip(models, item.picks, strict=False)},
    }


def cut_document(campaign: Campaign) -> dict[str, Any] | None:
    if not campaign.HasField("cut"):
        return None
    cut, settings = campaign.cut, campaign.harden.settings
    predicted = {"accuracy": cut.predicted.value, "low": cut.predicted.low, "high": cut.predicted.high}
    return {
        "description": cut.description,
        "target_accuracy": settings.target_accuracy if settings.HasField("target_accuracy") else None,
        "predicted": predicted if cut.predicted.HasField("value") else None,
        "suspects": cut.suspects,
    }
