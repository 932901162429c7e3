"""Applies --prediction-format, which says what the numbers in a file of predictions mean."""

from collections.abc import Collection, Sequence

from hardbank.clients.formats.banks.keys import integer
from hardbank.clients.formats.predictions.fit import ILL_FITTING, flag
from hardbank.clients.formats.predictions.recording import NO_ANSWER, NO_CLAIM, Answer, Recording, shared_answer
from hardbank.clients.formats.predictions.tally import Tally, keys_of
from hardbank.shared import wording
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.names import some
from hardbank.v1.question_pb2 import Question

UNCHECKED = "unchecked"
_OF_ANSWERS, _OF_IDS = {"index0", "index1", "text"}, {"rows0", "rows1"}
_CHOICES = (*sorted(_OF_ANSWERS), *sorted(_OF_IDS), UNCHECKED)
_MOST_ZEROS = 0.1  # Some scripts that count from 1 write 0 for no answer.


def by_model(formats: Sequence[str], models: Collection[str]) -> dict[str, set[str]]:
    """Each of `formats` is FORMAT, for all the models, or MODEL=FORMAT, which goes before that."""
    given: dict[str, set[str]] = {model: set() for model in ("", *models)}
    for each in formats:
        model, _, value = each.strip().rpartition("=")
        if value not in _CHOICES:
            raise _bad_flag(f'does not know "{value}". The choices are: {", ".join(_CHOICES)}')
        named = [model] if model in given else [name for name in models if name.endswith(f"/{model}")]
        if len(named) != 1:
            raise _bad_flag(f'names "{model}", and the recorded models are: {some(models) or "none"}')
        given[model := named[0]].add(value)
        if any(len(given[model] & kind) > 1 for kind in (_OF_ANSWERS, _OF_IDS)):
            raise _bad_flag(f"cannot be all of {', '.join(sorted(given[model]))}")
    return {
        model: given[model] | given[""].difference(*(kind for kind in (_OF_ANSWERS, _OF_IDS) if kind & given[model]))
        for model in models
    }


def as_declared(name: str, recording: Recording, formats: set[str], bank: Sequence[Question]) -> Recording:
    for way in formats & _OF_IDS:
        recording = _by_row(name, recording, bank, first=int(way[-1]))
    for way in formats & _OF_ANSWERS if not recording.is_exact else ():
        numbers = {answer: integer(str(answer.said)) for answer in set(recording.answers) if answer.kind}
        zeros = sum(numbers.get(answer) == 0 for answer in recording.answers)
        if (
            way == "index1"
            and zeros
            and (zeros > max(1, len(recording) * _MOST_ZEROS) or _fits_from_zero(recording, bank))
        ):
            raise InvalidInputError(
                f"{name}: {zeros:,} of its {len(recording):,} answers are 0, so they do not count from 1. To say so "
                f"of this model alone, add {flag('index0', name)}",
                reason=ILL_FITTING,
            )
        read = {answer: _number(answer, number, way) for answer, number in numbers.items() if number is not None}
        answers = [read.get(answer, answer) for answer in recording.answers]
        recording = Recording(recording.ids, answers, recording.claims, is_exact=True)
    return recording


def _fits_from_zero(recording: Recording, bank: Sequence[Question]) -> bool:
    tally = Tally(recording, keys_of(bank))
    return tally.gain_from_one < -2


def _number(answer: Answer, number: int, way: str) -> Answer:
    if way == "text":
        return shared_answer("text", str(answer.said))
    index = number - (way == "index1")
    return shared_answer("index", index) if index >= 0 else NO_ANSWER


def _by_row(name: str, recording: Recording, bank: Sequence[Question], first: int) -> Recording:
    """An entry that was found by the question that it quotes stays there."""
    ids, claims = [], []
    for given, claim in zip(recording.ids, recording.claims or [NO_CLAIM] * len(recording), strict=True):
        row = None if claim.wording == "same" else integer(given) if claim.row is None else claim.row
        if row is None:
            ids.append(given)
        else:
            ids.append(bank[row - first].question_id if 0 <= row - first < len(bank) else f"row {row}")
        claims.append(claim if row is None else claim._replace(wording=""))
    if len(set(ids)) < len(ids):
        message = f"{name}: its row numbers repeat, so they are not those of one bank. Give one of its files"
        raise InvalidInputError(message, reason=ILL_FITTING)
    return Recording(ids, recording.answers, claims, is_exact=recording.is_exact)


def _bad_flag(cause: str) -> InvalidInputError:
    return InvalidInputError(f"{wording.option('--prediction-format')} {cause}", reason="BAD_FLAG")
