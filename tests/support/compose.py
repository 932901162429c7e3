"""Runs what the compose file describes as plain processes. Only host names, ports and paths are replaced."""

import json
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from graphlib import TopologicalSorter
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import pytest
import yaml
from psycopg import sql

from tests.support.processes import ROOT, Running, Shell, free_ports

MANUAL = (ROOT / "docs/deploy.md").read_text()


def tool(name, *arguments, folder):
    if not shutil.which(name):
        pytest.skip(f"{name} is not installed")
    done = subprocess.run([name, *arguments], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def copy_with_secrets(folder):
    """A copy of deploy/, with the .env that the manual's own command makes."""
    shutil.copytree(ROOT / "deploy", folder / "deploy", ignore=shutil.ignore_patterns(".env"))
    tool("sh", "-ec", re.search(r"^\(umask.*?\.env\)$", MANUAL, re.DOTALL | re.MULTILINE)[0], folder=folder)
    return folder / "deploy"


def services_in(deploy):
    return json.loads(tool("docker-compose", "config", "--format=json", folder=deploy))["services"]


def require_password(url, password):
    """For this one database of a server that otherwise trusts its callers."""
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(sql.SQL("ALTER ROLE CURRENT_USER PASSWORD {}").format(password))
        rules = Path(connection.execute("SHOW hba_file").fetchone()[0])
        rules.write_text(f"host {connection.info.dbname} all all scram-sha-256\n{rules.read_text()}")
        connection.execute("SELECT pg_reload_conf()")


@dataclass
class Replica:
    service: str
    port: int
    metrics_port: int
    running: Running | None = None


class Stack:
    def __init__(self, deploy, database_url, collector):
        described = services_in(deploy)
        order = TopologicalSorter({name: each.get("depends_on", ()) for name, each in described.items()}).static_order()
        self.services = {name: described[name] for name in order if described[name]["image"].startswith("hardbank:")}
        names = [name for name, each in self.services.items() for _ in range(each.get("deploy", {}).get("replicas", 1))]
        first = free_ports(2 * len(names))
        self.replicas = [Replica(name, first + 2 * index, first + 2 * index + 1) for index, name in enumerate(names)]
        self._folder, self._shells = deploy.parent, []

        database = described["postgres"]["environment"]
        require_password(database_url, database["POSTGRES_PASSWORD"])
        collected_at = yaml.safe_load((deploy / "collector.yaml").read_text())["receivers"]["otlp"]["protocols"]["grpc"]
        self._stand_ins = {
            f"{database['POSTGRES_USER']}@postgres:5432/{database['POSTGRES_DB']}": database_url.partition("//")[2],
            collected_at["endpoint"].replace("0.0.0.0", "collector"): urlsplit(collector).netloc,
            **{f"{name}:{self._port_of(name)}": self.address(name) for name in self.services},
        }

    def of(self, service):
        return [replica for replica in self.replicas if replica.service == service]

    def address(self, service):
        return ",".join(f"127.0.0.1:{replica.port}" for replica in self.of(service))

    def run(self, service, *arguments):
        """As `docker compose run` does."""
        return self._container(service).start(*arguments)

    def start(self, replica):
        shell, port = self._container(replica.service), self._port_of(replica.service)
        shell.env["HARDBANK_METRICS_PORT"] = str(replica.metrics_port)
        words = self.services[replica.service]["command"]
        replica.running = shell.start(*(replica.port if word == port else self._local(word) for word in words))
        return replica.running

    def is_healthy(self, replica):
        form, program, *words = self.services[replica.service]["healthcheck"]["test"]
        assert (form, program) == ("CMD", "python")
        here = f"127.0.0.1:{self._port_of(replica.service)}", f"127.0.0.1:{replica.port}"
        words = [word.replace(*here).replace("/opt/hardbank/", f"{ROOT}/deploy/") for word in words]
        return subprocess.run([sys.executable, *words], capture_output=True).returncode == 0

    def close(self):
        for shell in reversed(self._shells):
            shell.close()

    def _port_of(self, service):
        command = self.services[service]["command"]
        return command[command.index("--port") + 1]

    def _local(self, text, paths=None):
        for theirs, ours in {**self._stand_ins, **(paths or {})}.items():
            text = text.replace(theirs, str(ours))
        return text

    def _container(self, service):
        """A folder of its own, and so a home of its own, with the service's variables and mounts."""
        shell = Shell(self._folder / f"{service}-{len(self._shells)}")
        shell.folder.mkdir()
        self._shells.append(shell)
        mounts = [mount for mount in self.services[service]["volumes"] if "source" in mount]
        paths = {mount["target"]: self._folder / mount["source"] for mount in mounts if mount["type"] == "volume"}
        for mount in mounts:
            if mount["type"] == "bind":
                copy = shell.folder / f"mounted-{Path(mount['target']).name}"
                copy.write_text(self._local(Path(mount["source"]).read_text(), paths))
                paths[mount["target"]] = copy
        variables = self.services[service].get("environment", {})
        shell.env |= {name: self._local(value, paths) for name, value in variables.items()}
        return shell
