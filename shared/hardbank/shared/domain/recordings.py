"""Which option a recorded prediction names."""

from collections.abc import Sequence
from typing import NamedTuple

from hardbank.shared.domain.replies import read_answer
from hardbank.v1.verdict_pb2 import Prediction


class Replay(NamedTuple):
    choice: int | None
    said: str = ""
    why_none: str = ""


def replay(prediction: Prediction | None, options: Sequence[str]) -> Replay:
    if prediction is None:
        return Replay(None, why_none="the recording has no prediction for it")
    kind = prediction.WhichOneof("value")
    if kind is None:
        return Replay(None, why_none="its recorded prediction is empty")
    said = str(getattr(prediction, kind)).strip()
    as_index = int(said) if said.isdecimal() and len(said) < 3 and int(said) < len(options) else None
    as_text = None if kind == "index" else read_answer(said, options)
    if kind == "numeral" and None not in (as_index, as_text) and as_index != as_text:
        return Replay(None, said, f'the recorded "{said}" is both an index and another option\'s text; record a letter')
    choice = as_index if as_text is None else as_text
    return Replay(choice, said, "its recorded prediction names no single option" if choice is None else "")
