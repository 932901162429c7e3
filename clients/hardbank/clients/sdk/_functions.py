"""Serves the functions that a caller names as models, for as long as their campaign needs them."""

import asyncio
import inspect
import logging
import threading
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from typing import Any
from urllib.parse import quote

from google.protobuf.message import Message

from hardbank.clients.sdk._arguments import ArgumentError
from hardbank.clients.sdk._function_identity import Description, describe, hashed
from hardbank.clients.sdk._solver import Answer, ReportedError, SolverFunction, as_response, serving
from hardbank.shared.config.profiles import FUNCTION
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.rpc.channels import is_loopback
from hardbank.v1.solver_pb2 import AnswerRequest, AnswerResponse

Model = str | SolverFunction

_log = logging.getLogger(__name__)
_ROLES = ("solver", "checker", "holdout")
_HOST = "127.0.0.1"
# By role and code: how a function was described as its last campaign began, and as that stopped.
_last_run: dict[tuple[str, str], tuple[Description, Description]] = {}


@dataclass
class _Served:
    function: SolverFunction
    key: tuple[str, str]
    description: Description
    resources: ExitStack


class Functions:
    def __init__(self, server: str | None) -> None:
        self._server = server
        self._served: dict[str, _Served] = {}

    def serve(self, options: Mapping[str, Any]) -> Any:
        """The options, with the spec of each function in its place."""
        named = dict(options)
        for role in _ROLES:
            if callable(given := options.get(role)):
                named[role] = self._serve(given, role)
            elif isinstance(given, Iterable) and not isinstance(given, str):
                named[role] = [
                    self._serve(each, f"{role} {at}") if callable(each) else each for at, each in enumerate(given, 1)
                ]
                if role == "solver" and not named[role]:  # The default solver would answer in its place.
                    raise InvalidInputError("solver names no model: the list is empty", reason="BAD_SETTING")
        return named

    def used_by(self, message: Message) -> list[str]:
        """The specs of the functions that a campaign or a request names."""
        wire = message.SerializeToString() if self._served else b""
        return [spec for spec in self._served if spec.encode() in wire]

    def release(self, specs: Iterable[str], *, ran_alone: bool = False) -> None:
        """`ran_alone`: the caller was waiting all the while, so whatever has changed, the function changed itself."""
        for served in [self._served.pop(spec) for spec in specs]:
            served.resources.close()
            if ran_alone:
                _last_run[served.key] = (served.description, describe(served.function))

    def close(self) -> None:
        self.release(list(self._served))

    def _serve(self, function: SolverFunction, role: str) -> str:
        self._require_reachable(role)
        _require_one_argument(function, role)
        description = describe(function)
        key = (role, description[""])
        description = _without_own_changes(description, *_last_run.get(key, ({}, {})))
        identity, resources = hashed(sorted(description.items()))[:32], ExitStack()
        name = getattr(function, "__name__", None) or type(function).__name__
        # The path is the function's own, so a campaign cannot reach another that has come to use the same port.
        address = resources.enter_context(serving(_guarded(function, name), _HOST, 0, "http", f"/{identity}"))
        spec = f"{FUNCTION}{address.removeprefix('http://')}/{identity}#{quote(name[:100])}"
        self._served[spec] = _Served(function, key, description, resources)
        return spec

    def _require_reachable(self, role: str) -> None:
        for address in (self._server or "").split(","):
            if address and not address.startswith("unix:") and not is_loopback(address.rpartition(":")[0]):
                raise InvalidInputError(
                    f"the {role} is a function in this process, which the server at {self._server} cannot call. Serve "
                    "it with running_solver(function, host=...) on an address that the server can reach, and name that",
                    reason="UNREACHABLE_FUNCTION",
                )


def has_function(options: Mapping[str, Any]) -> bool:
    given = [options.get(role) for role in _ROLES]
    return any(callable(one) for each in given for one in (each if isinstance(each, list | tuple) else [each]))


def _without_own_changes(now: Description, before: Description, after: Description) -> Description:
    """Takes back what the function did to its own variables in its last run. A counter or a cache is no edit."""
    undone = {path: before.get(path) if now.get(path) == after.get(path) else now.get(path) for path in now | before}
    return {path: part for path, part in undone.items() if part is not None}


def _require_one_argument(function: Callable[..., Any], role: str) -> None:
    try:
        inspect.signature(function).bind(None)
    except ValueError:  # A built-in function may have no signature.
        return
    except TypeError:
        raise ArgumentError(
            f"the {role} must take one argument, the request, which has .question and .options. "
            f"This one takes {inspect.signature(function)}"
        ) from None


def _guarded(function: SolverFunction, name: str) -> SolverFunction:
    shown: set[type] = set()
    loop = _loop()

    def call(request: AnswerRequest) -> AnswerResponse:
        try:
            answer = function(request)
            if inspect.isawaitable(answer):
                answer, failure = asyncio.run_coroutine_threadsafe(_outcome(answer), loop).result()
                if failure:
                    raise failure
            return as_response(answer)
        except BaseException as error:
            if type(error) not in shown:  # A traceback for each question would bury the notebook.
                shown.add(type(error))
                _log.error("%s failed on %s, which counts as an error", name, request.question_id, exc_info=error)
            raise ReportedError(f"{type(error).__name__}: {error}") from None

    return call


async def _outcome(answer: Awaitable[Answer]) -> tuple[Answer, BaseException | None]:
    try:
        return await answer, None
    except BaseException as error:  # SystemExit would stop the loop.
        return None, error


@cache
def _loop() -> asyncio.AbstractEventLoop:
    """One for the process, since the clients and locks that an async function uses belong to the loop that they met."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="hardbank-functions", daemon=True).start()
    return loop
