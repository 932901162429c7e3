"""Opens the solver that a spec names."""

from functools import partial
from pathlib import Path

import grpc

from hardbank.services.agent_gate.evidence import in_full
from hardbank.services.agent_gate.solvers.base import Solver
from hardbank.services.agent_gate.solvers.local import LocalChecker, LocalSolver
from hardbank.services.agent_gate.solvers.own_agent import GrpcAgent
from hardbank.services.agent_gate.solvers.recorded import RecordedSolver
from hardbank.shared.config.profiles import FUNCTION, LEADERBOARD, LOCAL, RECORDED
from hardbank.shared.config.settings import Profile
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.models.footage import MaterialCache
from hardbank.shared.models.metered import Models
from hardbank.shared.models.registry import MODEL_SPECS, is_model
from hardbank.shared.models.uploads import Uploads
from hardbank.shared.rpc.security import open_agent_channel
from hardbank.shared.wiring import Host
from hardbank.v1.model_pb2 import ModelSpec


class Solvers:
    """Opens solvers, and holds the connections that they share."""

    def __init__(self, host: Host, models: Models) -> None:
        self.material_cache = MaterialCache(host.peers)
        self._uploads = Uploads(host.peers, models.call_store)
        self._peers = host.peers
        self._resources = host.resources
        self._models = models
        self._channels: dict[tuple[str, bool, Path | None], grpc.aio.Channel] = {}

    async def open(self, model: ModelSpec, max_steps: int, *, as_checker: bool = False) -> Solver:
        profile = self._models.resolve(model, "checker" if as_checker else "solver")
        settings: dict[str, object] = {"max_steps": max_steps, "revision": profile.revision}
        if profile.spec == LOCAL and as_checker:
            return await LocalChecker.open(self._peers)
        if profile.spec == LOCAL:
            return await LocalSolver.open(self._peers, settings)
        if profile.spec.startswith(RECORDED):
            return await RecordedSolver.open(self._peers, profile.spec.removeprefix(RECORDED), settings)
        search = await self.material_cache.search_settings()  # A user's own agent can call Search too.
        settings |= search
        if is_model(profile.spec):
            from hardbank.services.agent_gate.solvers.model.solver import ModelSolver

            return ModelSolver(
                self._models.open(profile), self.material_cache, self._uploads, max_steps, search, as_checker=as_checker
            )
        agent = self._own_agent(profile, settings)
        agent.with_evidence = partial(in_full, self.material_cache, profile.context_tokens)
        return agent

    def _own_agent(self, profile: Profile, settings: dict[str, object]) -> Solver:
        if profile.spec.startswith(("http://", "https://")):
            from hardbank.services.agent_gate.solvers.http_agent import HttpAgent

            return HttpAgent(profile, settings, self._models)
        if profile.spec.startswith(FUNCTION):
            from hardbank.services.agent_gate.solvers.function_agent import FunctionAgent

            return FunctionAgent(profile, settings, self._models)
        if profile.spec.startswith(("grpc://", "grpcs://")):
            return GrpcAgent(profile, settings, self._models, self._channel_to)
        if profile.spec.startswith(LEADERBOARD):
            raise InvalidInputError(
                "a leaderboard is several recorded solvers, and a server reads no files. Upload each model's answers "
                "with UploadPredictions, and name each as recorded:ID",
                reason="UNKNOWN_MODEL",
            )
        raise InvalidInputError(
            f'"{profile.spec.partition(":")[0]}:" is no kind of solver. Use local, {MODEL_SPECS}, recorded:FILE, '
            "an http://, https://, grpc:// or grpcs:// address, or the name of a profile",
            reason="UNKNOWN_MODEL",
        )

    def _channel_to(self, address: str, tls: bool, authority: Path | None) -> grpc.aio.Channel:
        if (key := (address, tls, authority)) not in self._channels:
            self._channels[key] = open_agent_channel(address, tls, authority)
            self._resources.push_async_callback(self._channels[key].close, None)
        return self._channels[key]
