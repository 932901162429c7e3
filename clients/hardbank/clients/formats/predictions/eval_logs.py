"""Takes the answers out of the logs of Inspect AI and lm-eval."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from hardbank.clients.formats.containers.records import Record
from hardbank.clients.formats.containers.values import BadValueError, as_list, as_object, as_text
from hardbank.shared.domain.questions import LETTERS

_NOTHING_EXTRACTED = "[invalid]"


def is_inspect_log(document: Any) -> bool:
    return isinstance(document, dict) and isinstance(document.get("eval"), dict) and "status" in document


def is_lm_eval_sample(fields: dict[str, Any]) -> bool:
    return "doc_id" in fields and "filtered_resps" in fields and isinstance(fields.get("doc"), dict)


def inspect_records(log: dict[str, Any]) -> Iterator[Record]:
    """The first epoch of each sample. One that failed has no answer."""
    samples = [as_object(sample, "a sample") for sample in as_list(log.get("samples"), "samples")]
    if not samples:
        raise BadValueError("this Inspect log holds no samples")
    for row, sample in enumerate(samples, 1):
        if sample.get("epoch", 1) == 1:
            quoted = {"question": sample.get("input"), "options": sample.get("choices")}
            yield Record(row, {"question_id": sample.get("id"), **quoted, "prediction": _inspect_answer(sample)})


def lm_eval_answer(sample: dict[str, Any]) -> Any:
    """The likeliest choice, or else what the task's filter extracted from the reply, or else the reply."""
    replies = as_list(sample["filtered_resps"], "filtered_resps")
    if len(replies) > 1:
        try:
            likelihoods = [float(reply[0]) for reply in replies]
        except (TypeError, ValueError, LookupError) as error:
            raise BadValueError("filtered_resps holds several replies, and no log-likelihoods") from error
        best = [index for index, value in enumerate(likelihoods) if value == max(likelihoods)]
        return best[0] if len(best) == 1 else None
    reply = replies[0] if replies else None
    reply = reply[0] if isinstance(reply, list) and len(reply) == 1 else reply
    if reply != _NOTHING_EXTRACTED:
        return reply
    raw = as_list(next(iter(as_list(sample.get("resps"), "resps")), None), "resps")
    return raw[0] if len(raw) == 1 else None


def _inspect_answer(sample: dict[str, Any]) -> Any:
    output = as_object(sample.get("output") or {}, "a sample's output")
    first = as_object(next(iter(as_list(output.get("choices"), "the output's choices")), {}), "a choice")
    if sample.get("error") or output.get("error") or first.get("stop_reason") in ("max_tokens", "model_length"):
        return None
    choices = [as_text(choice, "a choice") for choice in as_list(sample.get("choices"), "choices")]
    for score in as_object(sample.get("scores") or {}, "scores").values():
        # The scorer's letter is already in the order of `choices`, where the solver shuffled them.
        answer = as_object(score, "a score").get("answer")
        if isinstance(answer, str) and len(answer) == 1 and answer in LETTERS[: len(choices)]:
            return _choice(choices, LETTERS.index(answer))
    reply = as_text(output.get("completion"), "the completion") or _text(first.get("message"))
    if not choices:
        return reply
    if any("were shuffled" in str(score.get("explanation")) for score in (sample.get("scores") or {}).values()):
        return None  # Its letters belong to an order that the log no longer has.
    from hardbank.shared.domain.replies import read_answer

    index = read_answer(reply, choices)
    return None if index is None else _choice(choices, index)


def _choice(choices: Sequence[str], index: int) -> str | int:
    """The text, since a task may have shuffled the dataset's choices. The index where text would be misread."""
    text = choices[index]
    is_clear = choices.count(text) == 1 and not re.fullmatch(r"\W*[A-Za-z]?\W*", text)
    return text if is_clear else index


def _text(message: Any) -> str:
    content = as_object(message or {}, "a message").get("content")
    if not isinstance(content, list):
        return as_text(content, "a message")
    return "\n".join(str(part.get("text")) for part in content if isinstance(part, dict) and part.get("type") == "text")
