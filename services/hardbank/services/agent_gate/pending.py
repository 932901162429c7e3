"""What one question has yet to store."""

from collections.abc import Sequence
from typing import Self

from hardbank.shared.calls.store import CallStore
from hardbank.v1.decision_pb2 import Decision
from hardbank.v1.verdict_pb2 import Attempt
from hardbank.v1.verdict_store_pb2 import RecordRequest


class Pending:
    """Stores its `records` in one commit as its block ends, also after a failure.

    So a question's last attempt shares the verdict's commit, if the solver has stored the calls that it was read from.
    """

    def __init__(self, call_store: CallStore) -> None:
        self.records = RecordRequest()
        self._call_store = call_store
        self._has_new_attempt = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        if error is None and self.records.ListFields():
            await self._call_store.record(self.records, can_wait=True)
        elif isinstance(error, Exception):
            await self.store_attempts()

    def add_attempt(self, attempt: Attempt, trail: Sequence[Decision]) -> None:
        self.records.attempts.append(attempt)
        self.records.decisions.extend(trail)
        self._has_new_attempt = True

    async def store_attempts(self) -> None:
        """Call it before the question's next paid call."""
        if self._has_new_attempt:
            records, self.records, self._has_new_attempt = self.records, RecordRequest(), False
            await self._call_store.record(records)
