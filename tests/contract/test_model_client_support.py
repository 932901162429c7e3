"""What the model client's tests share."""

from dataclasses import dataclass, field

import pytest
from pydantic import BaseModel

from hardbank.shared.http import open_session
from hardbank.shared.models.client import ModelClients
from hardbank.shared.models.endpoint import EndpointSettings
from hardbank.shared.models.types import Chat, Message
from hardbank.shared.telemetry.export import Exporter
from tests.support.model_server import ModelServer

KEY = "sk-test-0123456789"


class Answer(BaseModel):
    letter: str


def question(*parts, **options):
    return Chat((Message("user", (*parts, "Which?")),), **options)


@dataclass
class Bench:
    server: ModelServer
    clients: ModelClients
    retries: list = field(default_factory=list)

    def client(self, **settings):
        return self.clients.get("openai:m", EndpointSettings(**{"base_url": self.server.url, **settings}))

    async def ask(self, chat=None, *, timeout=30, max_tries=3, **settings):
        client = self.client(**settings)
        return await client.chat(chat or question(), timeout=timeout, max_tries=max_tries, on_retry=self.retries.append)


@pytest.fixture
async def bench(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with ModelServer() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        async with open_session() as session:
            yield Bench(server, ModelClients(Exporter(), "test", session))
