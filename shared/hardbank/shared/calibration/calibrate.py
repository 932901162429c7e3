"""What the models' answers show: their ranking, and each question's figures."""

from collections.abc import Iterator, Sequence

import numpy as np

from hardbank.shared.calibration import item_response
from hardbank.shared.calibration.answers import Answers
from hardbank.shared.calibration.panel import Panel, answering, shared_errors, weigh
from hardbank.shared.calibration.ranking import rank
from hardbank.shared.calibration.signs import text_signs
from hardbank.shared.calibration.suspicion import Suspicions, suspect
from hardbank.shared.domain.campaigns import LEAST_TO_FIND_BAD_KEYS
from hardbank.shared.domain.identity import keyed_hash
from hardbank.shared.domain.questions import LETTERS
from hardbank.v1.calibration_pb2 import Calibration, ItemCalibration

_CHARACTERS = np.frombuffer(f"{LETTERS}-".encode(), dtype=np.uint8)  # NO_ANSWER indexes the last.
_MUCH_LESS = 0.8  # Of the questions that the median model answered.
_STRONG_SOURCE = 0.5  # In log odds.
_MOST_NAMED = 5


def calibrate(answers: Answers) -> tuple[Calibration, list[ItemCalibration]]:
    """The models, the best first, and an item for each question, in the questions' order."""
    panel = weigh(answers, shared_errors(answers), answering(answers))
    fit = item_response.fit(answers, panel)
    order, scores = rank(answers, fit.abilities)
    signs = [text_signs(each) for each in answers.questions]
    suspicions = suspect(answers, panel, np.array([bool(each) for each in signs], dtype=bool))
    characters = _CHARACTERS[answers.picks[:, order]]
    items = []
    for row, question in enumerate(answers.questions):
        picks = characters[row].tobytes().decode()
        item = ItemCalibration(
            question_id=question.question_id,
            keyed_hash=keyed_hash(question),
            suspicion=suspicions.values[row],
            picks=picks,
            right=picks.count(question.answer),
            answered=len(picks) - picks.count("-"),
            signs=signs[row],
        )
        if item.answered:
            item.difficulty, item.discrimination = fit.difficulties[row], fit.discriminations[row]
            item.unpicked = "".join(at for at in LETTERS[: len(question.options)] if at not in picks + question.answer)
        rival = LETTERS[suspicions.rivals[row]]
        if item.answered >= LEAST_TO_FIND_BAD_KEYS and suspicions.outvoted[row] and picks.count(rival) > 1:
            item.suggested_answer = rival
        item.reason = "; ".join(_reasons(item, question.answer, question.task_type, suspicions, row))
        items.append(item)
    return Calibration(models=scores, question_count=len(items), warnings=_warnings(answers, panel)), items


def _reasons(item: ItemCalibration, key: str, task_type: str, suspicions: Suspicions, row: int) -> Iterator[str]:
    notable = suspicions.notable[row] and item.answered >= LEAST_TO_FIND_BAD_KEYS
    if rival := item.suggested_answer:
        votes = item.picks.count(rival)
        for_key = f"{item.right or 'none'} {'pick' if item.right > 1 else 'picks'} the key, {key}"
        if votes == item.answered:
            yield f"all {votes} models that answered pick {rival}, and the key is {key}"
        else:
            best = ", the best among them," if item.picks.lstrip("-")[0] == rival else ","
            yield f"{votes} of {item.answered} models pick {rival}{best} and {for_key}"
    elif notable and item.right < item.answered:
        yield f"{item.answered - item.right} of {item.answered} models miss it"
    yield from item.signs
    if notable:
        # A question that nobody misses can be notable only by a sign or by its source.
        least = _STRONG_SOURCE if item.signs or item.right < item.answered else 0
        if suspicions.by_task_type[row] > least:
            yield f'other questions of "{task_type}" look broken' if task_type else "other questions look broken"
        if suspicions.by_video[row] > least:
            yield "other questions on its video look broken"


def _warnings(answers: Answers, panel: Panel) -> Iterator[str]:
    names, counts = np.array(answers.models, dtype=object), answers.answered.sum(axis=0)
    families = panel.families()
    advice = "cannot find bad keys. Add other models, or harden it with a checker."
    if len(panel.columns) < LEAST_TO_FIND_BAD_KEYS:
        yield f"A panel of fewer than three models {advice}"
    elif len(families) < LEAST_TO_FIND_BAD_KEYS:
        yield f"These models amount to fewer than three different ones, and such a panel {advice}"
    if copies := [_listed(names[panel.columns[each]].tolist()) for each in families if len(each) > 1]:
        groups = "; ".join(copies[:_MOST_NAMED]) + ("; and others" if len(copies) > _MOST_NAMED else "")
        yield f"These models make nearly the same errors, so they share a vote: {groups}."
    if silent := names[counts == 0].tolist():
        yield f"{_listed(silent)} answered no question, and took no part."
    if len(panel.columns):
        usual = int(np.sort(counts[panel.columns])[len(panel.columns) // 2])
        if partial := [f"{names[at]} ({counts[at]:,})" for at in panel.columns if counts[at] < _MUCH_LESS * usual]:
            yield (
                f"{_listed(partial)} answered far fewer questions than the {usual:,} that is usual here. "
                "Accuracy is over the answered ones, which may be easier or harder than the rest."
            )
    few = int((answers.answered.sum(axis=1) < LEAST_TO_FIND_BAD_KEYS).sum())
    if few and len(panel.columns) >= LEAST_TO_FIND_BAD_KEYS:
        yield f"Fewer than three models answered {few:,} of the questions, so bad keys among those cannot be found."


def _listed(names: Sequence[str]) -> str:
    if len(names) > _MOST_NAMED:
        return f"{', '.join(names[:_MOST_NAMED])} and {len(names) - _MOST_NAMED:,} more"
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
