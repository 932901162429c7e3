"""What this package needs of the SDK's `Client`, which imports it."""

from collections.abc import Iterator
from typing import Protocol

from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.orchestrator_pb2_grpc import OrchestratorServiceStub
from hardbank.v1.question_pb2 import Image, Question
from hardbank.v1.report_pb2 import Report
from hardbank.v1.verdict_store_pb2_grpc import VerdictStoreServiceStub


class Stubs(Protocol):
    orchestrator: OrchestratorServiceStub
    verdict_store: VerdictStoreServiceStub


class Client(Protocol):
    @property
    def stubs(self) -> Stubs: ...

    def campaign(self, campaign_id: str) -> Campaign: ...

    def questions(self, bank_id: str) -> Iterator[Question]: ...

    def image(self, image: Image) -> bytes: ...

    def report(self, campaign_id: str) -> Report: ...
