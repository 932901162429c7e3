"""The roles, and the caller of the RPC that is being served."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from enum import IntEnum
from typing import NamedTuple


class Role(IntEnum):
    """Each role may do all that those before it may. The numbers are those of hardbank.v1.Role."""

    AGENT = 1
    VIEWER = 2
    REVIEWER = 3
    OPERATOR = 4
    SERVICE = 5
    ADMIN = 6

    def __str__(self) -> str:
        return self.name.lower()


class Caller(NamedTuple):
    # The name on the caller's token. Empty where none was needed, and for a service.
    name: str
    role: Role


SERVICE = Caller("", Role.SERVICE)
OWNER = Caller("", Role.ADMIN)

_caller: ContextVar[Caller] = ContextVar("caller", default=SERVICE)


def current_caller() -> Caller:
    """Outside any RPC, this is the service itself."""
    return _caller.get()


@contextmanager
def called_by(caller: Caller) -> Iterator[None]:
    token = _caller.set(caller)
    try:
        yield
    finally:
        _caller.reset(token)
