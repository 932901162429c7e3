"""An installation of a test's own, for tests that replace or delete what it holds."""

import hashlib
import json
import zipfile
from contextlib import closing

import grpc

from hardbank.clients.sdk import Client
from hardbank.clients.sdk._connection import Stubs
from hardbank.shared import names
from hardbank.v1.materials_pb2 import GetFramesRequest
from tests.support import banks
from tests.support.processes import Shell, free_ports
from tests.support.videos import number_in, write_counter


class Site:
    """One server. With `replicas`, that many processes of Materials stand behind it, each with a home of its own."""

    def __init__(self, folder, database_url=None, *, replicas=0, **settings):
        folder.mkdir(exist_ok=True)
        self.folder, self.shell, self.database_url = folder, Shell(folder), database_url
        self.media, self.home = folder / "media", folder / ".hardbank"
        settings |= {"media_folder": self.media, "database_url": database_url or "", "service_key": "k" * 32}
        self.shell.env |= {f"HARDBANK_{name.upper()}": str(value) for name, value in settings.items()}
        self._port = free_ports(1 + replicas)
        self.address = f"127.0.0.1:{self._port}"
        self._front = [service for service in names.SERVICES if not (replicas and service == "materials")]
        behind = ",".join(f"127.0.0.1:{self._port + number}" for number in range(1, 1 + replicas))
        peers = [f"--peer={service}={self.address}" for service in self._front]
        self.replicas = [
            self.shell.serve("materials", f"--home=replica{number}", *peers, port=self._port + number)
            for number in range(1, 1 + replicas)
        ]
        self._front += [f"--peer=materials={behind}"] * bool(replicas)
        self.start()
        self.client = Client(server=self.address, on_warning=lambda _: None)
        self.ops = self.client.ops
        self._channel = grpc.insecure_channel(self.address)
        self.stubs = Stubs(self._channel)

    def start(self):
        self.server = self.shell.serve(*self._front, port=self._port)

    def close(self):
        self.client.close()
        self._channel.close()
        self.shell.close()
        self.server.finish(expect=0)

    def bank(self, records):
        return banks.write(self.folder / "bank.json", records)

    def video(self, name, seconds):
        """A folder of materials with one video, and the file's place once it is stored."""
        folder = self.folder / name
        folder.mkdir()
        write_counter(folder / "v1.mp4", seconds, rate=2)
        sha256 = hashlib.sha256((folder / "v1.mp4").read_bytes()).hexdigest()
        return folder, self.media / sha256[:2] / sha256


def frame_number(client, campaign_id, time):
    request = GetFramesRequest(material_id=next(client.entries(campaign_id)).material_id, times=[time])
    return number_in(client.stubs.materials.GetFrames(request).frames[0].jpeg)


def state(campaign):
    return names.STATES[campaign.state]


def rows_in(backup, table):
    with zipfile.ZipFile(backup) as archive:
        return len(archive.read(f"tables/{table}.jsonl").splitlines()) - 1


def rewritten(backup, path, change):
    """A copy whose checksums are right. `change` gets the members by their names, and the manifest."""
    with zipfile.ZipFile(backup) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members.pop("manifest.json"))
    change(members, manifest)
    manifest["members"] = {
        name: {"size": len(data), "sha256": hashlib.sha256(data).hexdigest()} for name, data in members.items()
    }
    with closing(zipfile.ZipFile(path, "w")) as archive:
        for name, data in (members | {"manifest.json": json.dumps(manifest)}).items():
            archive.writestr(name, data)
    return path
