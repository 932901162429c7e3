"""The samples that lm-eval and its fork lmms-eval write with --log_samples."""

from collections.abc import Iterator
from typing import Any

from hardbank.clients.formats.banks.options import from_question
from hardbank.clients.formats.containers.values import BadValueError, as_list, check_storable, located
from hardbank.clients.formats.predictions.entries import PREDICTIONS, Entry, entry_of
from hardbank.clients.formats.predictions.quotes import positions, quoted
from hardbank.v1.question_pb2 import Question

_NOTHING_EXTRACTED = "[invalid]"
_NO_METRICS = ("doc", "arguments", "submission")
# The ways to pick by likelihood. A sample that is scored in several counts in the first.
_METRICS = ("acc", "acc_norm", "acc_bytes", "acc_mutual_info")


def is_log(document: Any) -> bool:
    samples = _samples(document)
    return isinstance(samples, list) and bool(samples) and _is_sample(samples[0])


def entries(document: Any, name: str) -> Iterator[Entry]:
    """A task with several filters logs each document once for each. The first is taken."""
    samples = _samples(document)
    for number, sample in enumerate(samples, 1):
        with located(place := f"{name}, sample {number}"):
            if not _is_sample(sample):
                raise BadValueError("it is not a sample of lm-eval or lmms-eval, as the first is")
            if sample.get("filter") == samples[0].get("filter"):
                yield _entry(sample, place)


def _samples(document: Any) -> Any:
    """Early releases of lmms-eval wrote one JSON document."""
    if isinstance(document, dict):
        return [document] if _is_sample(document) else document.get("logs")
    return document


def _is_sample(value: Any) -> bool:
    return isinstance(value, dict) and "doc_id" in value and "filtered_resps" in value


def _entry(sample: dict[str, Any], place: str) -> Entry:
    """lmms-eval leaves the document out. Its prompt remains, and what the task put in its metrics, such as the id.

    The pick in those metrics is not taken: many tasks guess one where the reply has none.
    """
    fields: dict[str, Any] = {}
    for name, metric in sample.items():
        if isinstance(metric, dict) and name not in _NO_METRICS:
            fields = entry_of(metric, place).fields | fields
    metric = next((name for name in (*_METRICS, "exact_match") if name in sample), "")
    if metric and not isinstance(sample[metric], dict):
        fields["correct"] = sample[metric]
    if has_doc := isinstance(sample.get("doc"), dict):
        fields |= entry_of(sample["doc"], place).fields
    elif sample.get("input"):
        fields["question"] = sample["input"]
    fields = {name: part for name, part in fields.items() if name not in PREDICTIONS}
    answer = _answer(sample, metric)
    fields = {"target": sample.get("target"), **fields, "prediction": answer}
    row = sample["doc_id"] if type(sample["doc_id"]) is int else None
    return Entry(place, fields, type(answer) is int, is_shown=not has_doc or _prompt_follows(fields, sample), row=row)


def _prompt_follows(fields: dict[str, Any], sample: dict[str, Any]) -> bool:
    """Whether the prompt lists the options in the document's order, which a task may have shuffled."""
    prompt = sample.get("arguments")
    while prompt and isinstance(prompt, list | dict):
        prompt = next(iter(prompt.values() if isinstance(prompt, dict) else prompt))
    if not isinstance(prompt, str) or not (listed := from_question(prompt).options) or not (quote := quoted(fields)):
        return False
    check_storable(listed, "the prompt")
    return positions(Question(options=listed), quote) == list(range(len(quote.options)))


def _answer(sample: dict[str, Any], metric: str) -> Any:
    """The likeliest choice, or else what the task's filter extracted from the reply, or else the reply."""
    replies = sample["filtered_resps"]
    if isinstance(replies, list) and len(replies) > 1:
        return _likeliest(sample, metric)
    reply = _only(replies)
    return _only(sample.get("resps")) if reply == _NOTHING_EXTRACTED else reply


def _only(replies: Any) -> Any:
    while isinstance(replies, list):
        replies = replies[0] if len(replies) == 1 else None
    return replies


def _likeliest(sample: dict[str, Any], metric: str) -> int | None:
    try:
        values = [float(as_list(reply, "each of filtered_resps")[0]) for reply in sample["filtered_resps"]]
    except (BadValueError, TypeError, ValueError, LookupError, OverflowError) as error:
        raise BadValueError("filtered_resps holds several replies, and no log-likelihoods") from error
    if min(values) >= 0:  # lmms-eval logs losses.
        values = [-value for value in values]
    if "acc_mutual_info" in sample:  # The second half are the same choices with no question.
        values, alone = values[: len(values) // 2], values[len(values) // 2 :]
        if metric == "acc_mutual_info":
            values = [value - other for value, other in zip(values, alone, strict=False)]
    if metric in ("acc_norm", "acc_bytes"):
        choices = _choices(sample, metric)[: len(values)]
        lengths = [len(choice if metric == "acc_norm" else choice.encode(errors="replace")) for choice in choices]
        values = [value / max(1, length) for value, length in zip(values, lengths, strict=True)]
    most = max(values, default=0)
    best = [index for index, value in enumerate(values) if value == most]
    return best[0] if len(best) == 1 else None


def _choices(sample: dict[str, Any], metric: str) -> list[str]:
    """Each request's continuation, without the space that joins it to the question."""
    requests = sample.get("arguments") or []
    try:
        pairs = [list(each.values()) for each in requests.values()] if isinstance(requests, dict) else requests
        choices = [str(pair[1]).removeprefix(" ") for pair in pairs if isinstance(pair, list)]
    except (AttributeError, TypeError, LookupError):
        choices = []
    if len(choices) != len(sample["filtered_resps"]):
        raise BadValueError(f"it is scored by {metric}, but leaves out the choices, whose lengths that needs")
    return choices
