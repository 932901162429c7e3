"""What a file of predictions says about one question, whatever its layout."""

from functools import lru_cache
from typing import Any, NamedTuple

from hardbank.clients.formats.containers.values import as_object, field_name, located

IDS = ("question_id", "id", "qid", "uid", "q_uid", "sample_id", "index")
ID_PARTS = frozenset((*IDS, "video", "video_id"))
# A reading that was already made goes before the raw reply.
PREDICTIONS = (
    *("prediction", "pred", "predicted", "predicted_answer", "pred_answer", "model_answer", "choice"),
    *("reply", "response", "output", "model_output", "model_outputs", "generated_text", "completion"),
)
WRAPPERS = ("predictions", "results", "data")
_field_name = lru_cache(4096)(field_name)


class Entry(NamedTuple):
    place: str
    fields: dict[str, Any]  # Under the names that `field_name` gives.
    is_exact: bool = False  # Its digits are an option's text, and its index counts from 0.
    is_shown: bool = False  # The options that it quotes are in the order that the model saw.
    row: int | None = None  # The harness's number for it, which is no id.
    groups: tuple[str, ...] = ()  # The names of the file and of the groups that hold it.


def entry_of(value: Any, place: str) -> Entry:
    if not isinstance(value, dict):
        with located(place):
            as_object(value, "a prediction")
    return Entry(place, {_field_name(key): part for key, part in value.items()})
