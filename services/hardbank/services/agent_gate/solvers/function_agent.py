"""A Python function that the SDK serves. It is known by its code, and not by its address, which changes."""

from urllib.parse import unquote

import aiohttp

from hardbank.services.agent_gate.solvers.base import CallError
from hardbank.services.agent_gate.solvers.http_agent import HttpAgent
from hardbank.shared.config.profiles import FUNCTION
from hardbank.shared.config.settings import Profile
from hardbank.shared.hashing import digest
from hardbank.shared.models.metered import Models
from hardbank.v1.solver_pb2 import AnswerRequest
from hardbank.v1.verdict_pb2 import Attempt


class FunctionAgent(HttpAgent):
    def __init__(self, profile: Profile, settings: object, models: Models) -> None:
        address, _, name = profile.spec.removeprefix(FUNCTION).partition("#")
        super().__init__(profile.model_copy(update={"spec": f"http://{address}"}), settings, models)
        identity = self.url.path.removeprefix("/")
        revision = f", revision {profile.revision}" if profile.revision else ""
        self.info.name = f"{unquote(name)} (function {identity[:8]}{revision})"
        self.info.fingerprint = digest("function", identity, settings)

    async def send(self, request: AnswerRequest, timeout: float) -> Attempt:
        try:
            return await super().send(request, timeout)
        except CallError as error:
            if isinstance(error.__cause__, aiohttp.ClientConnectorError) or str(error).startswith("HTTP 404"):
                raise CallError(
                    "it is a Python function that this server cannot reach. To go on, repeat the SDK call that named "
                    "it, on the server's machine",
                    transient=False,
                    sent=False,
                ) from error
            raise
