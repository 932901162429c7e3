"""Opens the solver that a spec names."""

from contextlib import AsyncExitStack
from typing import TYPE_CHECKING

import grpc

from hardbank.services.agent_gate.solvers.base import Solver
from hardbank.services.agent_gate.solvers.grpc_agent import GrpcAgent
from hardbank.services.agent_gate.solvers.local import LocalSolver
from hardbank.services.agent_gate.solvers.local_checker import LocalChecker
from hardbank.services.agent_gate.solvers.recorded import RecordedSolver
from hardbank.shared.config.profiles import LOCAL, RECORDED, Profiles
from hardbank.shared.config.settings import Profile
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.models.footage import MaterialCache
from hardbank.shared.models.metered import Models
from hardbank.shared.models.registry import MODEL_SPECS, is_model
from hardbank.shared.rpc.channels import connection_options
from hardbank.shared.rpc.peers import Peers
from hardbank.shared.telemetry.audit import Audit
from hardbank.v1.model_pb2 import ModelSpec

if TYPE_CHECKING:
    import aiohttp


class Solvers:
    """Holds the connections that solvers share, until `resources` closes."""

    def __init__(
        self, profiles: Profiles, peers: Peers, models: Models, audit: Audit, resources: AsyncExitStack
    ) -> None:
        self._profiles = profiles
        self._peers = peers
        self._models = models
        self._audit = audit
        self.material_cache = MaterialCache(peers.materials)
        self._resources = resources
        self._session: aiohttp.ClientSession | None = None
        self._channels: dict[str, grpc.aio.Channel] = {}

    async def open(self, model: ModelSpec, max_steps: int, *, as_checker: bool = False) -> Solver:
        profile = self._profiles.resolve(model, "checker" if as_checker else "solver")
        settings = {"max_steps": max_steps, "revision": profile.revision}
        if profile.spec == LOCAL and as_checker:
            return await LocalChecker.open(self._peers.mirror_gen)
        if profile.spec == LOCAL:
            return await LocalSolver.open(self._peers.materials, settings)
        if is_model(profile.spec):
            from hardbank.services.agent_gate.solvers.model.solver import ModelSolver

            return ModelSolver(await self._models.open(profile), self.material_cache, self._audit, max_steps)
        if profile.spec.startswith(RECORDED):
            return await RecordedSolver.open(self._peers.verdict_store, profile.spec.removeprefix(RECORDED), settings)
        if profile.spec.startswith(("http://", "https://")):
            return self._limited(self._http_agent(profile, settings), profile)
        if profile.spec.startswith("grpc://"):
            return self._limited(GrpcAgent(profile, settings, self._channel_to), profile)
        raise InvalidInputError(
            f'"{profile.spec.partition(":")[0]}:" is no kind of solver. Use local, {MODEL_SPECS}, recorded:FILE, '
            "an http://, https:// or grpc:// address, or the name of a profile",
            reason="UNKNOWN_MODEL",
        )

    def _limited(self, agent: Solver, profile: Profile) -> Solver:
        agent.quota = self._models.quotas.of(profile)
        return agent

    def _http_agent(self, profile: Profile, settings: object) -> Solver:
        from hardbank.services.agent_gate.solvers.http_agent import HttpAgent
        from hardbank.shared.http import open_session

        if self._session is None:
            self._session = open_session()
            self._resources.push_async_callback(self._session.close)
        return HttpAgent(profile, settings, self._session)

    def _channel_to(self, address: str) -> grpc.aio.Channel:
        if address not in self._channels:
            self._channels[address] = grpc.aio.insecure_channel(address, connection_options(address))
            self._resources.push_async_callback(self._channels[address].close, None)
        return self._channels[address]
