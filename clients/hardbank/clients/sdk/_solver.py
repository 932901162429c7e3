"""Serves a Python function as a solver."""

import asyncio
import inspect
import logging
import sys
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any, Literal

import grpc
from google.protobuf import json_format

from hardbank.clients.formats.containers.values import printable
from hardbank.clients.hosting.background import in_background
from hardbank.clients.sdk._daemon_threads import DaemonThreads
from hardbank.shared.errors import InvalidInputError, PreconditionError
from hardbank.v1 import solver_pb2_grpc
from hardbank.v1.solver_pb2 import AnswerRequest, AnswerResponse, RightOptions

Answer = str | list[str] | AnswerResponse | None
SolverFunction = Callable[[AnswerRequest], Answer | Awaitable[Answer]]
_Ask = Callable[[AnswerRequest], Coroutine[Any, Any, AnswerResponse]]

_log = logging.getLogger(__name__)
_MAX_THREADS = 1024  # They start on demand, and a campaign bounds how many calls it makes at once.


class ReportedError(Exception):
    """A failure of the function that its user has been told of."""


def serve_solver(
    function: SolverFunction, *, port: int = 8800, host: str = "127.0.0.1", protocol: Literal["http", "grpc"] = "http"
) -> None:
    """Serves `function` until Ctrl-C. See `running_solver`."""
    with running_solver(function, port=port, host=host, protocol=protocol) as address, suppress(KeyboardInterrupt):
        print(f"Serving. Use it with: --solver {address}", file=sys.stderr, flush=True)
        threading.Event().wait()


@contextmanager
def running_solver(
    function: SolverFunction, *, port: int = 0, host: str = "127.0.0.1", protocol: Literal["http", "grpc"] = "http"
) -> Iterator[str]:
    """Serves `function` in the background, and yields the address to name as the solver.

    It returns a letter, an option's text, free text, None to decline, or an AnswerResponse; a checker may return
    a list of all the right options. An exception is an error, never a wrong answer.
    It may be async; otherwise it is called from several threads at once.
    """
    if protocol not in ("http", "grpc"):
        raise InvalidInputError('protocol must be "http" or "grpc"')
    with serving(function, host, port, protocol) as address:
        yield address


@contextmanager
def serving(function: SolverFunction, host: str, port: int, protocol: str, path: str = "/") -> Iterator[str]:
    """`path` is for HTTP, and is not in the address."""
    with DaemonThreads(_MAX_THREADS) as threads:

        async def ask(request: AnswerRequest) -> AnswerResponse:
            answer = await asyncio.get_running_loop().run_in_executor(threads, function, request)
            return as_response(await answer if inspect.isawaitable(answer) else answer)

        server = _over_http(ask, host, port, path) if protocol == "http" else _over_grpc(ask, host, port)
        with in_background(server) as bound:
            yield f"{protocol}://{_with_port(host, bound)}"


def as_response(answer: object) -> AnswerResponse:
    if isinstance(answer, AnswerResponse):
        return answer
    if isinstance(answer, list):
        return AnswerResponse(right_options=RightOptions(answers=answer))
    if isinstance(answer, str | None):
        return AnswerResponse(answer=answer or "")
    raise TypeError(f"a solver must return text, None or an AnswerResponse, not {type(answer).__name__}")


def _with_port(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


@asynccontextmanager
async def _over_http(ask: _Ask, host: str, port: int, path: str) -> AsyncIterator[int]:
    from aiohttp import web

    async def answer(post: web.Request) -> web.Response:
        try:
            request = json_format.Parse(await post.read(), AnswerRequest(), ignore_unknown_fields=True)
        except (json_format.ParseError, UnicodeDecodeError) as error:
            return web.Response(status=400, text=str(error))
        try:
            response = await ask(request)
        except ReportedError as error:
            return web.Response(status=500, text=printable(str(error)))
        except Exception as error:
            _log.exception("the solver failed on %s", request.question_id)
            return web.Response(status=500, text=repr(error))
        usage = {"input_tokens": response.usage.input_tokens, "output_tokens": response.usage.output_tokens}
        picked = list(response.right_options.answers) if response.HasField("right_options") else response.answer or None
        said = {"answer": picked, "reply": response.reply, "out_of_steps": response.out_of_steps}
        return web.json_response({**said, "usage": usage})

    application = web.Application(client_max_size=0)  # A question's images can be of any size.
    application.router.add_post(path, answer)
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port, backlog=_MAX_THREADS).start()
        except OSError as error:
            raise PreconditionError(f"cannot listen on {_with_port(host, port)}: {error.strerror}") from error
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()


@asynccontextmanager
async def _over_grpc(ask: _Ask, host: str, port: int) -> AsyncIterator[int]:
    loop = asyncio.get_running_loop()

    class Solver(solver_pb2_grpc.SolverServicer):
        def Answer(self, request: AnswerRequest, context: Any) -> AnswerResponse:
            return asyncio.run_coroutine_threadsafe(ask(request), loop).result()

    options = [("grpc.so_reuseport", 0), ("grpc.max_receive_message_length", -1)]
    # The threaded server, since grpc.aio serves one event loop well, and embedded services may be using it.
    server = grpc.server(ThreadPoolExecutor(_MAX_THREADS), options=options)
    solver_pb2_grpc.add_SolverServicer_to_server(Solver(), server)
    try:
        bound = server.add_insecure_port(_with_port(host, port))
    except RuntimeError as error:
        raise PreconditionError(f"cannot listen on {_with_port(host, port)}; is it in use?") from error
    server.start()
    try:
        yield bound
    finally:
        await asyncio.to_thread(server.stop(1).wait)
