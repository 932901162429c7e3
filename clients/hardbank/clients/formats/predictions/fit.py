"""Checks that recorded answers are for this bank and are read as they were meant, before anything is stored."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import islice, pairwise

from hardbank.clients.formats.predictions.answers import CUT, FAILED
from hardbank.clients.formats.predictions.recording import Answer, Recording
from hardbank.clients.formats.predictions.tally import Key, Tally, keys_of
from hardbank.shared import wording
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.names import counted, some
from hardbank.v1.question_pb2 import Question
from hardbank.v1.verdict_pb2 import Prediction

ILL_FITTING = "ILL_FITTING_PREDICTIONS"
_LEAST_COVERAGE = 0.1
_GOOD_COVERAGE = 0.9
_MOST_BEYOND = 0.1  # Models do name an option that is not there, but seldom.
_ENOUGH = 20  # Answers, below which their pattern shows nothing.
_NUMBERED = re.compile(r"\D*([0-9]{1,9})")
_SCORE = re.compile(r"[01](?:[.,][0-9]+)?|true|false|(?:in)?correct|right|wrong|pass|fail|[✓✔✗✘]", re.IGNORECASE)


class PoorFit(str):
    """A warning that predictions leave much of the bank unanswered, or may be for another."""


def require_fit(
    name: str,
    predictions: Sequence[Prediction],
    bank: Sequence[Question],
    warn: Callable[[str], None],
    *,
    warn_only: bool = False,
) -> None:
    """The same for one model."""
    require_fit_all({name: predictions}, bank, warn, warn_only=warn_only)


def require_fit_all(
    recordings: Mapping[str, Sequence[Prediction]],
    bank: Sequence[Question],
    warn: Callable[[str], None],
    *,
    warn_only: bool = False,
    has_others: bool = False,
) -> None:
    """Refuses predictions that do not fit the bank, and gives one warning for each kind of lesser doubt.

    With `warn_only`, only predictions that match no question, or that count from 1, are refused. `has_others`
    says that the command has more recordings, which a flag for all would change too.
    """
    keys = keys_of(bank)
    tallies = {name: Tally(Recording.of(each), keys) for name, each in recordings.items()}
    for name, tally in tallies.items():
        if not tally.matched:
            unmatched = sum(not each.matched for each in tallies.values())
            cause = f"its predictions answer none of the bank's questions. {_why_ids_differ(tally, keys)}"
            raise InvalidInputError(_message(name, cause, tally, keys, unmatched), reason="NO_MATCHING_PREDICTION")
    if from_one := {name: sign for name, tally in tallies.items() if (sign := _counts_from_one(tally))}:
        name, cause = next(iter(from_one.items()))
        others = f" So do those of {counted(len(from_one) - 1, 'more model')}." if len(from_one) > 1 else ""
        advice = flag("index1", name if has_others or len(from_one) < len(tallies) else "")
        message = f"{name}: {cause}.{others} If they do, add {advice}; if they count from 0, say index0"
        raise InvalidInputError(message, reason=ILL_FITTING)
    faults = {name: fault for name, tally in tallies.items() if (fault := _fault(tally, keys))}
    if not faults and _agree_on_other_keys(list(tallies.values())):
        cause = (
            "the models agree with each other, and none agrees with the keys more than a guess would. Their answers "
            "are likely for another bank with the same ids, or for the options in another order"
        )
        faults = dict.fromkeys(tallies, cause)
    for name, fault in islice(faults.items(), 1):
        message = _message(name, fault, tallies[name], keys, len(faults))
        if not warn_only:
            raise InvalidInputError(message, reason=ILL_FITTING)
        warn(PoorFit(f"{message}."))
    for doubt in _doubts({name: tally for name, tally in tallies.items() if name not in faults}, len(keys)):
        warn(doubt)


def flag(value: str, model: str = "") -> str:
    return wording.option("--prediction-format", wording.quoted(f"{model}={value}" if model else value))


def refuse_scores(name: str, recordings: Iterable[Recording], bank: Mapping[str, Question]) -> None:
    """Refuses a table whose cells say whether each answer was right. Together, its columns show that in few rows."""
    ids: list[str] = []
    answers: list[Answer] = []
    for recording in recordings:
        if not _are_marks(set(recording.answers)):
            return
        if len(ids) < 100_000:
            ids += recording.ids
            answers += recording.answers
    if cause := _scores(Tally(Recording(ids, answers), keys_of(bank.values()))):
        raise InvalidInputError(f"{name}: {cause}", reason=ILL_FITTING)


def _message(name: str, cause: str, tally: Tally, keys: Mapping[str, Key], models: int) -> str:
    theirs = [each for each in tally.ids if each not in keys] or tally.ids
    given = set(tally.ids)
    ours = [each for each in keys if each not in given] or list(keys)
    others = f". The answers of {counted(models - 1, 'more model')} do not fit either" if models > 1 else ""
    return (
        f"{name}: {cause}. Of its {counted(len(tally.ids), 'id')}, such as {_quoted(theirs)}, {tally.matched:,} are "
        f"among the bank's {len(keys):,}, such as {_quoted(ours)}{others}"
    )


def _fault(tally: Tally, keys: Mapping[str, Key]) -> str | None:
    """What shows that the predictions are not for this bank, or are not read as they were meant."""
    if tally.matched < min(len(keys), len(tally.ids)) / 2:
        return f"few of its ids are the bank's. {_why_ids_differ(tally, keys)}"
    if tally.matched < len(keys) * _LEAST_COVERAGE:
        return "it covers less than a tenth of the bank. Give all of its answers, or a bank of those questions alone"
    if tally.filled < len(keys) * _LEAST_COVERAGE:
        return (
            f"{tally.matched - tally.filled:,} of its {counted(tally.matched, 'answer')} are empty. "
            "Its column is likely missing or was never filled"
        )
    if cause := _scores(tally):
        return cause
    if len(tally.beyond) > max(2, tally.filled * _MOST_BEYOND):
        return (
            f"{len(tally.beyond):,} of its {counted(tally.filled, 'answer')} name an option that the question does not "
            f"have, such as {_quoted(tally.beyond)}. They are likely for another bank, count from 1, or are no "
            f"model's. If the numbers are the options' texts, add {flag('text')}"
        )
    if tally.unreadable_share > 1 / 2:
        return (
            f"{tally.unreadable_share:.0%} of its answers name no single option, such as {_quoted(tally.unreadable)}. "
            "They are likely for another bank, or are no model's answers. Give letters or 0-based indices"
        )
    if tally.is_at_chance and (sign := _sign_of_another_bank(tally, keys)):
        return (
            f"it gets {tally.accuracy:.0%} right, as a guess would, and {sign}. Its answers are likely for another "
            "bank whose ids overlap, or its rows are numbered from another start"
        )
    return None


def _why_ids_differ(tally: Tally, keys: Mapping[str, Key]) -> str:
    missing = [each for each in tally.ids if each not in keys]
    if not missing:
        return "It holds no answers"
    if all(re.fullmatch(r"q-[a-z]{12}", each) for each in missing):  # As `derived_id` names a quoted question.
        return f"The questions that it quotes are not the bank's. If its rows are the bank's, add {flag('rows0')}"
    rows = flag("rows0" if {"0", "row 0"} & set(tally.ids) else "rows1")
    are_rows = _is_a_run(tally.ids) and all(re.fullmatch(r"(?:row )?[0-9]+", each) for each in tally.ids)
    if _same_ids(lambda text: re.sub(r"[\W_]|(?<![0-9])0+(?=[0-9])", "", text.casefold()), keys, missing):
        return "The ids seem to differ in case, punctuation or leading zeros; they must be the same"
    if are_rows:
        return f"Its ids look like row numbers. If they are the rows of this very bank, add {rows}"
    if all(re.fullmatch(r"id[0-9]+", each) for each in tally.ids):
        return "Its ids look like HELM's own; give the run's folder, whose instances.json has the questions"
    if _same_ids(lambda text: re.sub(r"\A\D+", "", text), keys, missing):
        return "The ids seem to differ in a prefix; they must be the same"
    if _is_a_run(tally.ids):
        return "Its ids look like row numbers; give the bank's own ids"
    return "They are likely for another bank or another split, or the id is in another column"


def _same_ids(change: Callable[[str], str], ours: Collection[str], theirs: Collection[str]) -> bool:
    return len(set(map(change, ours)) & set(map(change, theirs)) - {""}) > min(len(ours), len(theirs)) / 2


def _are_marks(answers: Collection[Answer]) -> bool:
    return all(_SCORE.fullmatch(str(answer.said).strip()) for answer in answers if answer.kind)


def _scores(tally: Tally) -> str | None:
    """0 and 1 are also the first two indices, and True and False may be options."""
    marks = [answer for answer in tally.distinct if answer.kind]
    if not marks or not _are_marks(marks):
        return None
    count = tally.picks.total()
    if tally.unreadable_share <= 1 / 2:
        later_keys = sum(times for (key, _), times in tally.picks.items() if key > 1)
        if len(marks) < 2 or count < _ENOUGH / 2 or any(pick > 1 for _, pick in tally.picks):
            return None
        # With two options, a model's picks follow the keys, and its scores do not.
        if later_keys < count / 5 and not tally.is_at_chance:
            return None
    return (
        f"it holds scores ({_quoted(sorted(str(mark.said) for mark in marks))}), and not the options that were picked. "
        "A wrong key shows only in which other option the models pick, so give each answer as a letter"
    )


def _counts_from_one(tally: Tally) -> str | None:
    numbers = tally.numbers
    zeros = sum(times for (_, number), times in numbers.items() if number == 0)
    # Some scripts write 0 for no answer.
    if tally.is_exact or numbers.total() < max(2, tally.filled / 2) or (zeros and zeros * 2 > tally.one_past_the_end):
        return None
    gain = tally.gain_from_one
    is_clear = len({number for _, number in numbers}) > 2 and gain > 2
    if is_clear or (tally.one_past_the_end and (gain > 0 or tally.one_past_the_end > numbers.total() / 10)):
        if len(tally.beyond) > 2 * tally.one_past_the_end:  # Then they are for a bank with more options.
            return None
        return (
            f"its numbers seem to count from 1: {zeros or 'none'} of the {numbers.total():,} "
            f"{'are' if zeros > 1 else 'is'} 0, and {tally.one_past_the_end:,} are one past the last option"
        )
    return None


def _sign_of_another_bank(tally: Tally, keys: Mapping[str, Key]) -> str | None:
    """A weak model also does no better than a guess, as does any model on a hardened bank. So more must show."""
    picked = {pick for _, pick in tally.picks}
    last = max(picked)
    if len(picked) > 2 and sum(n for (key, _), n in tally.picks.items() if key > last) > tally.picks.total() / 3:
        return f"it only ever picks among the first {last + 1} options"
    if tally.matched == len(keys) == len(tally.ids) or not all(map(_NUMBERED.fullmatch, keys)):
        return None
    if tally.matched < min(len(keys), len(tally.ids)) or (_is_a_run(tally.ids) and _is_a_run(keys)):
        return "the ids are only numbers, and not the same on both sides"
    if tally.matched < len(keys) and _is_a_run(tally.ids):
        return "its ids are row numbers"
    return None


def _is_a_run(ids: Collection[str]) -> bool:
    """Whether they are the numbers from 0 or 1, in any order and after any prefix."""
    numbers = {int(found[1]) for found in map(_NUMBERED.fullmatch, ids) if found}
    return len(numbers) == len(ids) > 1 and min(numbers) <= 1 and max(numbers) - min(numbers) < len(ids)


def _agree_on_other_keys(tallies: list[Tally]) -> bool:
    """One model at chance may be weak. Several that all agree know the answers to some other questions."""
    if len(tallies) < 3 or not all(tally.is_at_chance for tally in tallies):
        return False
    pairs: Counter[tuple[int, int]] = Counter()
    for one, other in pairwise(tally.by_question() for tally in tallies[:10]):
        pairs.update((pick, other[name]) for name, pick in one.items() if name in other)
    return Tally.lead_over_chance(pairs) > 6


def _doubts(tallies: Mapping[str, Tally], size: int) -> Iterable[str]:
    partial = {name: tally for name, tally in tallies.items() if tally.usable < size}
    if partial:
        least = sorted(partial, key=lambda name: partial[name].usable)
        counts = some(
            (f"{name} answers {'about ' * partial[name].is_sampled}{partial[name].usable:,}" for name in least), 3
        )
        who = f"{len(partial):,} of {len(tallies):,} models leave some unanswered: " if len(tallies) > 1 else ""
        message = f"Of the bank's {counted(size, 'question')}, {who}{counts}."
        yield PoorFit(message) if partial[least[0]].usable < size * _GOOD_COVERAGE else message
    for lost in (FAILED, CUT):
        if having := [f"{name} ({tally.count(lost):,})" for name, tally in tallies.items() if lost in tally.distinct]:
            yield f"Some replies {lost.said}, and count as no answer: {some(having, 3)}."
    if guessing := [f"{name} ({tally.accuracy:.0%})" for name, tally in tallies.items() if tally.is_at_chance]:
        yield (
            f"No better than a guess: {some(guessing, 3)}. Check that the answers are for this bank, with its options "
            "in this order."
        )
    perfect = [name for name, tally in tallies.items() if tally.picks.total() >= _ENOUGH and tally.accuracy == 1]
    if perfect:
        yield f"Every answer is the key: {some(perfect, 3)}. If that is a copy of the keys and no model, leave it out."


def _quoted(texts: Iterable[str]) -> str:
    return ", ".join(f'"{" ".join(text[:40].split())}"' for text in islice(dict.fromkeys(texts), 3)) or "none"
