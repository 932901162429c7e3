"""How many calls may go in a batch, what they are counted as meanwhile, and when one that failed is asked again."""

from collections.abc import Sequence

from hardbank.shared.calls.spending import total
from hardbank.shared.models.failure import Cause, Failure
from hardbank.v1.batch_pb2 import BATCH_STATE_COLLECTED, Batch, BatchLine

PASSING = (Cause.OUTAGE, Cause.THROTTLED)
_ABOUT_THE_REQUEST = (Cause.FIELD, Cause.IMAGES, Cause.REFUSED)
_ENOUGH_REPLIES = 20
_MARGIN = 1.25
_MOST_ADAPTATIONS = 8


def is_out(batch: Batch) -> bool:
    return batch.state < BATCH_STATE_COLLECTED


def likely_output_tokens(earlier: Sequence[Batch], limit: int) -> int:
    """What a call is counted as writing. That is all that it may, until the model's earlier batches show better."""
    used = total(batch.used for batch in earlier)
    return min(round(used.output_tokens / used.calls * _MARGIN), limit) if used.calls >= _ENOUGH_REPLIES else limit


def queued_tokens(earlier: Sequence[Batch]) -> int:
    return sum(batch.reserved.input_tokens for batch in earlier if is_out(batch))


def most_queued_tokens(earlier: Sequence[Batch]) -> float:
    """Vendors do not say how many tokens an account may queue, and its other work takes a share that changes.

    So this is halved by a refusal, and doubled by a batch that got replies.
    """
    most = float("inf")
    for batch in earlier:
        if batch.too_many_tokens:
            most = min(most, batch.queued_tokens / 2)
        elif batch.used.calls:
            most = max(most, batch.queued_tokens * 2)
    return most


def is_queue_full(earlier: Sequence[Batch], max_tries: int) -> bool:
    """Whether the vendor keeps refusing to queue even one call."""
    return sum(batch.too_many_tokens and batch.reserved.calls == 1 for batch in earlier[-max_tries:]) == max_tries


def failed(line: BatchLine, failure: Failure, said: str, *, free: bool = False) -> BatchLine:
    """The line after a failure, which costs it a try unless it is `free`."""
    return BatchLine(
        key=line.key,
        context_json=line.context_json,
        failures=line.failures + (not free),
        cause=failure.cause.name,
        said=said,
        refused_field=failure.refused_field,
    )


def is_tried_again(line: BatchLine, max_tries: int) -> bool:
    """Whether the same request is sent again."""
    return Cause[line.cause] in PASSING and line.failures < max_tries


def may_be_adapted(line: BatchLine, max_tries: int) -> bool:
    """Whether it is sent again if the provider can write it differently."""
    return Cause[line.cause] in _ABOUT_THE_REQUEST and line.failures < max_tries + _MOST_ADAPTATIONS
