"""A service's stubs for the others."""

import asyncio
from collections.abc import Mapping

from hardbank.shared import names
from hardbank.shared.config.settings import HardbankSection
from hardbank.shared.rpc.security import open_async_channel
from hardbank.v1.agent_gate_pb2_grpc import AgentGateServiceStub
from hardbank.v1.comparison_pb2_grpc import ComparisonServiceStub
from hardbank.v1.materials_pb2_grpc import MaterialsServiceStub
from hardbank.v1.mirror_gen_pb2_grpc import MirrorGenServiceStub
from hardbank.v1.orchestrator_pb2_grpc import OrchestratorServiceStub
from hardbank.v1.review_pb2_grpc import ReviewServiceStub
from hardbank.v1.verdict_store_pb2_grpc import VerdictStoreServiceStub


class Peers:
    """Stubs for all services. Channels connect on first use, so a service may start before those that it calls."""

    def __init__(self, addresses: Mapping[str, str], config: HardbankSection, service_key: str) -> None:
        self._opened = {
            address: open_async_channel(address, config, service_key) for address in set(addresses.values())
        }
        self.channels = {service: self._opened[address] for service, address in addresses.items()}
        self.agent_gate = AgentGateServiceStub(self.channels[names.AGENT_GATE])
        self.mirror_gen = MirrorGenServiceStub(self.channels[names.MIRROR_GEN])
        self.verdict_store = VerdictStoreServiceStub(self.channels[names.VERDICT_STORE])
        self.materials = MaterialsServiceStub(self.channels[names.MATERIALS])
        self.comparison = ComparisonServiceStub(self.channels[names.COMPARISON])
        self.orchestrator = OrchestratorServiceStub(self.channels[names.ORCHESTRATOR])
        self.review = ReviewServiceStub(self.channels[names.REVIEW])

    async def close(self) -> None:
        await asyncio.gather(*(channel.close(None) for channel in self._opened.values()))
