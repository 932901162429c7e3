"""The user's own agent, behind an HTTP POST."""

import json
import math
from collections.abc import Sequence

import aiohttp

from hardbank.services.agent_gate.solvers.base import CallError, Job, read_response
from hardbank.services.agent_gate.solvers.own_agent import OwnAgent
from hardbank.services.agent_gate.solvers.solver_json import request_to_json, response_from_json
from hardbank.shared.config.settings import Profile
from hardbank.shared.http import proxy_for, read_body, retry_after
from hardbank.v1.solver_pb2 import AnswerRequest
from hardbank.v1.verdict_pb2 import Attempt

_MAX_REPLY_BYTES = 1024 * 1024
_TRANSIENT = (408, 409, 425, 429)


class HttpAgent(OwnAgent):
    def __init__(self, profile: Profile, settings: object, session: aiohttp.ClientSession) -> None:
        super().__init__(profile, settings)
        self._session = session
        self._address = profile.spec
        self._proxy = proxy_for(self.url.scheme, self.url.hostname or "")

    async def answer(self, request: AnswerRequest, job: Job) -> Attempt:
        try:
            async with self._session.post(
                self._address,
                json=request_to_json(request),
                headers=self.headers(),
                timeout=aiohttp.ClientTimeout(total=job.timeout, ceil_threshold=math.inf),
                allow_redirects=False,
                proxy=self._proxy,
            ) as response:
                body = await read_body(response, _MAX_REPLY_BYTES)
        except TimeoutError as error:
            raise CallError(f"no reply within {job.timeout:g} s", transient=True) from error
        except aiohttp.ClientError as error:
            raise CallError(self.quoted(str(error)) or type(error).__name__, transient=True) from error
        if body is None:
            raise CallError("its reply is larger than 1 MiB", transient=False)
        if not 200 <= response.status < 300:
            raise CallError(
                f"HTTP {response.status} {self.quoted(body.decode(errors='replace'))}".strip(),
                transient=response.status >= 500 or response.status in _TRANSIENT,
                retry_after=retry_after(response.headers),
            )
        return self._read(body, request.options)

    def _read(self, body: bytes, options: Sequence[str]) -> Attempt:
        try:
            return read_response(response_from_json(json.loads(body)), options)
        except (ValueError, RecursionError) as error:
            # A broken protocol is a fault to mend, and says nothing about what the agent knows.
            why = "it is not JSON" if isinstance(error, json.JSONDecodeError) else str(error)
            said = self.quoted(body.decode(errors="replace"))
            raise CallError(f"its reply cannot be used, because {why}: {said}", transient=False) from error
