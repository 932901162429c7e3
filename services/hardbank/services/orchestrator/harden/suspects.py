"""Counts the kept questions that look broken, in a campaign where nothing checks the keys."""

from collections.abc import Mapping, Sequence

from hardbank.shared.calibration.signs import text_signs
from hardbank.shared.domain.campaigns import LEAST_TO_FIND_BAD_KEYS
from hardbank.shared.domain.questions import LETTERS
from hardbank.shared.gates.races import agree_against
from hardbank.v1.calibration_pb2 import ItemCalibration
from hardbank.v1.findings_pb2 import Suspects
from hardbank.v1.verdict_pb2 import Entry

_SUSPECT = 0.5  # A calibration's suspicion, from which a question is likelier broken than sound.
_LISTED = 100


def count(kept: Sequence[Entry], calibrated: Mapping[str, ItemCalibration]) -> Suspects:
    """Judges each by the best that is known of it. One that a person approved or corrected is no suspect."""
    found = Suspects()
    for entry in kept:
        question, item = entry.question, calibrated.get(entry.question.question_id)
        if item is not None and item.answered >= LEAST_TO_FIND_BAD_KEYS:
            found.by_calibration += 1
            agree = agree_against(question.answer, [[pick] for pick in item.picks if pick in LETTERS])
            suspect = item.suspicion >= _SUSPECT or bool(agree)
        else:
            found.by_panel += entry.verdict.HasField("panel_agrees")
            found.by_text += not entry.verdict.HasField("panel_agrees")
            suspect = entry.verdict.panel_agrees or bool(text_signs(question))
        if suspect and not entry.review_ids:
            found.count += 1
            if found.count <= _LISTED:
                found.question_ids.append(question.question_id)
    return found
