"""Replicas of the services on one PostgreSQL database, each in a process and a home of its own."""

import secrets
import threading
import time

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from hardbank.clients.sdk import Client
from hardbank.shared.names import SERVICES
from tests.support import banks
from tests.support.processes import Shell, free_ports


class Replica:
    def __init__(self, cluster, services, port):
        self.services, self.port, self.address = services, port, f"127.0.0.1:{port}"
        self.name = f"{services[0] if len(services) == 1 else 'several'}:{port}"
        self.running, self.env = None, {}
        self._cluster = cluster

    def start(self, **env):
        cluster = self._cluster
        peers = [f"--peer={service}={cluster.address(service)}" for service in SERVICES]
        with cluster.starting:
            before, cluster.shell.env = cluster.shell.env, cluster.shell.env | self.env | env
            self.running = cluster.shell.start(
                "serve", *self.services, f"--port={self.port}", f"--home={self.port}", *peers
            )
            cluster.shell.env = before
        return self

    def wait(self):
        self.running.wait_for("Serving ")
        return self


class Cluster:
    def __init__(self, folder, database_url, layout, **settings):
        """`layout` lists the services of each process."""
        self.shell, self.starting = Shell(folder), threading.Lock()
        self.shell.env |= {"HARDBANK_DATABASE_URL": database_url, "HARDBANK_SERVICE_KEY": secrets.token_hex(32)}
        banks.write(folder / "hardbank.yaml", {"hardbank": {"media_folder": "media", **settings}})
        first = free_ports(len(layout))
        self.replicas = [Replica(self, list(services), first + at) for at, services in enumerate(layout)]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for replica in self.replicas:
            if replica.running:
                replica.running.kill()

    def start(self):
        for replica in [each.start() for each in self.replicas]:
            replica.wait()
        return self

    def of(self, service):
        return [replica for replica in self.replicas if service in replica.services]

    def address(self, service="orchestrator"):
        return ",".join(replica.address for replica in self.of(service))

    def client(self, replica=None):
        return Client(server=replica.address if replica else self.address(), on_warning=lambda _: None)


def health(address, service=""):
    with grpc.insecure_channel(address) as channel:
        status = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=service), 30).status
    return health_pb2.HealthCheckResponse.ServingStatus.Name(status)


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.05)
    return found
