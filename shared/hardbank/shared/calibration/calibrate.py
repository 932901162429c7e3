"""What the models' answers show: their ranking, and each question's figures."""

from hardbank.shared.calibration import item_response
from hardbank.shared.calibration.answers import Answers
from hardbank.shared.calibration.ranking import rank
from hardbank.shared.calibration.signs import text_signs
from hardbank.shared.calibration.suspicion import MIN_MODELS, suspect
from hardbank.shared.domain.identity import keyed_hash
from hardbank.shared.domain.questions import LETTERS
from hardbank.v1.calibration_pb2 import Calibration, ItemCalibration


def calibrate(answers: Answers) -> tuple[Calibration, list[ItemCalibration]]:
    """The models, the best first, and an item for each question, in the questions' order."""
    fit = item_response.fit(answers)
    order, scores = rank(answers, fit.abilities)
    suspicions, rivals = suspect(answers)
    items = []
    for row, question in enumerate(answers.questions):
        picks = "".join((LETTERS + "-")[pick] for pick in answers.picks[row, order].tolist())
        item = ItemCalibration(
            question_id=question.question_id,
            keyed_hash=keyed_hash(question),
            suspicion=suspicions[row],
            picks=picks,
            right=picks.count(question.answer),
            answered=len(picks) - picks.count("-"),
        )
        reasons = text_signs(question)
        if item.answered:
            item.difficulty, item.discrimination = fit.difficulties[row], fit.discriminations[row]
            item.unpicked = "".join(at for at in LETTERS[: len(question.options)] if at not in picks + question.answer)
        if item.answered >= MIN_MODELS and (votes := picks.count(LETTERS[rivals[row]])) > item.right:
            item.suggested_answer = LETTERS[rivals[row]]
            reasons.insert(0, f"{votes} of {item.answered} models pick {item.suggested_answer}")
        item.reason = "; ".join(reasons)
        items.append(item)
    calibration = Calibration(models=scores, question_count=len(items))
    if len(scores) < MIN_MODELS:
        calibration.warnings.append("Fewer than three models cannot find bad keys. Add models, or use --checker.")
    return calibration, items
