"""What every part of hardbank needs to know about a question."""

import json
import math
import re
import string
import unicodedata
from collections.abc import Collection, Sequence
from functools import lru_cache

from hardbank.shared import limits
from hardbank.shared.domain import images
from hardbank.v1.question_pb2 import Clip, Mirror, Question

LETTERS = string.ascii_uppercase
MIRROR_SUFFIX = "_mirror"
# A first word of letters alone, unlike "H2O", "Max(x)" and "List.of". One letter needs a word after it: "A cup".
_FIRST_WORD = re.compile(
    r"[^\W\d_]{2,}(?![\w(\[]|\.\w)|[^\W\d_](?=[ -][^\W\d_]{2}|['’][^\W\d_])"
    r"""|A(?= [\w$£€"'“‘]\S* ?[^\W\d_]{2})"""  # "A T-shirt", "A $5 bill".
)
_SYMBOL = re.compile(r"(?:([a-z])\1)+|[α-ωb-df-hj-np-tv-xz][b-df-hj-np-tv-xz]+", re.IGNORECASE)  # "Bb", "Mg", "Δx".
_SEVERAL_KEYS = re.compile(r"[A-Za-z](?:(?: ?[,;/|&+、，] ?| and | or | )[A-Za-z])+")


def key_index(question: Question | Mirror) -> int | None:
    """The key's 0-based index, or None when it names no option."""
    index = LETTERS.find(question.answer) if len(question.answer) == 1 else -1
    return index if 0 <= index < len(question.options) else None


def key_text(question: Question | Mirror) -> str:
    """The key's option. The question must be free of defects."""
    return question.options[LETTERS.index(question.answer)]


@lru_cache(256)  # The checks and the gates compare one question's options many times over.
def comparable(option: str) -> str:
    """An option without what cannot change its meaning: spacing, a full stop, and an ordinary first word's capital.

    Any other case stays, since it can be the point: "CO" and "Co", "MeV" and "meV", "Bb" and "bb".
    """
    text = " ".join(unicodedata.normalize("NFC", option).split())
    text = text.rstrip(".。") or text
    word = _FIRST_WORD.match(text)
    ordinary = word and word[0].istitle() and not _SYMBOL.fullmatch(word[0])
    return text[0].lower() + text[1:] if ordinary else text


def repeated_options(options: Sequence[str]) -> list[str]:
    texts = list(map(comparable, options))
    if len(set(texts)) == len(texts):
        return []
    return [option for index, option in enumerate(options) if texts.index(texts[index]) < index]


def grading_error(question: Question | Mirror) -> str | None:
    """Why the question cannot be graded, or None when it can."""
    if isinstance(question, Question) and question.unreadable:
        return question.unreadable
    options, answer = question.options[:], question.answer
    if (count := len(options)) < 2:
        return "it has fewer than two options"
    if count > limits.MAX_OPTIONS:
        return f"it has {count} options, and the limit is {limits.MAX_OPTIONS}"
    if not answer:
        return "it has no key"
    if (key := key_index(question)) is None:
        if has_several_keys(question):
            return f'its key "{answer}" has several answers, and a question can have only one'
        return f'its key "{answer}" names none of its {count} options'
    texts = list(map(comparable, options))
    if "" in texts:
        return f"option {LETTERS[texts.index('')]} is empty"
    if texts.count(texts[key]) > 1:
        return f'the text of its key, "{options[key]}", is repeated among its options'
    return None


def has_several_keys(question: Question | Mirror) -> bool:
    """As with "A, C", "CA" or "ac"."""
    if len(key := question.answer) < 2:
        return False
    if _SEVERAL_KEYS.fullmatch(key):
        letters = re.findall(r"\b[A-Z]\b", key.upper())
    else:
        letters = list(key.upper()) if key.isupper() or list(key) == sorted(key) else []
    return 1 < len(set(letters)) == len(letters) and set(letters) <= set(LETTERS[: len(question.options)])


def of_task_types(question: Question, task_types: Collection[str]) -> bool:
    """Whether a filter takes it. An empty one takes all, and case and outer spaces make no difference."""
    return not task_types or task_type_key(question.task_type) in map(task_type_key, task_types)


def task_type_key(name: str) -> str:
    return name.strip().casefold()


def is_stretch(start: float, end: float) -> bool:
    return 0 <= start <= end < math.inf


def cites_past(question: Question, duration: float) -> bool:
    """Whether its evidence goes past the end of a video. Times are often rounded up to the second."""
    return any(part.start > duration or part.end > duration + 1 for part in question.evidence)


def storage_error(question: Question) -> str | None:
    """Why the question cannot be stored, or None when it can."""
    if not question.question.strip():
        return "the question has no text"
    if max(len(question.question_id), len(question.video_id)) > limits.MAX_ID_LENGTH:
        return f"an id is longer than {limits.MAX_ID_LENGTH} characters"
    if question.images and (cause := images.storage_error(question.images)):
        return cause
    if question.ByteSize() > limits.MAX_QUESTION_BYTES:
        return f"the question is larger than {limits.MAX_QUESTION_BYTES // 1024} KiB"
    if not is_stretch(question.clip.start, question.clip.end):
        return f"the clip from {question.clip.start:g} s to {question.clip.end:g} s is no stretch of time"
    if not all(is_stretch(part.start, part.end) for part in question.evidence):
        return "a piece of evidence is no stretch of time"
    if question.extra_json and not _is_json_object(question.extra_json):
        return "extra_json is not a JSON object"
    return None


def _is_json_object(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict)
    except (ValueError, RecursionError):
        return False


def has_material(question: Question) -> bool:
    """Whether the full view shows more than the blind one."""
    return bool(question.video_id or question.passage or question.images)


def stands_on_its_passage(question: Question) -> bool:
    """Whether its material is a passage and nothing else."""
    return bool(question.passage.strip()) and not (question.video_id or question.images)


def with_passage(passage: str, wording: str) -> str:
    """One text, for a reader that has no place for a passage."""
    return f"{passage}\n\n{wording}" if passage else wording


def lettered(options: Sequence[str]) -> str:
    return "\n".join(f"{letter}. {option}" for letter, option in zip(LETTERS, options, strict=False))


def overlaps(start: float, end: float, clip: Clip) -> bool:
    """Touching at an end is no overlap, unless one of the two is a mere instant."""
    if start == end or clip.start == clip.end:
        return start <= clip.end and clip.start <= end
    return start < clip.end and clip.start < end
