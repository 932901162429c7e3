"""Health while a database gives no answer, over real gRPC."""

import asyncio
from contextlib import AsyncExitStack, suppress

import grpc
from grpc_health.v1 import health_pb2_grpc

from hardbank.shared.config.settings import HardbankSection
from hardbank.shared.errors import DiskFullError
from hardbank.shared.rpc import health
from hardbank.shared.rpc.security import open_async_channel


class Replica:
    """Answers /test/Name with its name. Its database is `silent` or `full` on request."""

    def __init__(self, name):
        self.name, self.answers, self.full = name, asyncio.Event(), False
        self.answers.set()
        self.health = health.Health({"": [self.ping]}, [self.ping])
        handler = grpc.method_handlers_generic_handler(
            "test", {"Name": grpc.unary_unary_rpc_method_handler(self._name)}
        )
        self.server = grpc.aio.server(handlers=[handler])
        health_pb2_grpc.add_HealthServicer_to_server(self.health, self.server)
        self.address = f"127.0.0.1:{self.server.add_insecure_port('127.0.0.1:0')}"

    async def ping(self):
        while not self.answers.is_set():
            with suppress(asyncio.CancelledError):  # As the driver does, which asks the server to cancel.
                await self.answers.wait()
        if self.full:
            raise DiskFullError("full")

    async def _name(self, request, context):
        return self.name


async def test_services_pass_over_a_replica_only_while_it_is_cut_off_from_its_database(monkeypatch):
    for name, seconds in {"_CUT_OFF": 0.1, "_PROBE": 0.05, "_FRESH": 0.01, "_WATCH": 0.01}.items():
        monkeypatch.setattr(health, f"{name}_SECONDS", seconds)
    one, two = Replica(b"one"), Replica(b"two")
    async with AsyncExitStack() as stack, asyncio.timeout(30):
        for replica in (one, two):
            await replica.server.start()
            stack.callback(replica.health.leave)
            stack.push_async_callback(replica.server.stop, None)
        channel = open_async_channel(f"{one.address},{two.address}", HardbankSection(), "key")
        stack.push_async_callback(channel.close)
        stack.callback(two.answers.set)

        async def until_answered_by(*names):
            while {await channel.unary_unary("/test/Name")(b"") for _ in range(6)} != set(names):
                await asyncio.sleep(0.01)

        await until_answered_by(b"one", b"two")
        two.answers.clear()
        assert "gave no answer" in await asyncio.wait_for(asyncio.shield(health.problem_of([two.ping])), 10)
        await until_answered_by(b"one")

        two.full = True
        two.answers.set()
        one.health.leave()
        await until_answered_by(b"one", b"two")
