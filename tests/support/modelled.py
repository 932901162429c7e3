"""A hardbank server whose profiles all lead to one scripted model server."""

import uuid

import pytest

from hardbank.clients.sdk import Client
from tests.support import banks
from tests.support.hardened import Hardened
from tests.support.idle_servers import suspend_unless_used
from tests.support.model_server import ModelServer
from tests.support.processes import Shell

PROFILES = {
    "agent": {},
    "json": {"actions": "json"},
    "manual": {"skill_mode": "manual"},
    "unskilled": {"skill_mode": "none"},
    "cramped": {"context_tokens": 1500, "frames": 1},
    "once": {"mode": "one_call", "frames": 3},
    "once-more-frames": {"mode": "one_call", "frames": 4},
    "once-warm": {"mode": "one_call", "frames": 3, "temperature": 0.5},
    "once-other-model": {"mode": "one_call", "frames": 3, "spec": "openai:other"},
    "small-server": {"max_wait_seconds": 299},  # A client of its own, since a client remembers its server's context.
    "blind": {"frames": 0},
    "few-steps": {"writer_steps": 2, "mirror_steps": 2, "checker_steps": 2},
    "short-sighted": {"context_tokens": 4000, "frames": 0},
    "few-images": {"max_images": 8},
    "once-priced": {"mode": "one_call", "frames": 3, "input_price": 3, "output_price": 15},
    "seeded": {"extra_body": {"seed": 7}},
    "one-a-day": {"daily_calls": 1},
    "thinks": {"reasoning_effort": "high"},
    "priced": {"input_price": 1000, "output_price": 2000},
    "no-retries": {"critique_retries": 0},
    "edited": {"prompts": "prompts"},
    "ears": {"audio_price": 6, "part_seconds": 10, "extra_body": {"language": "en"}},
    "other-ears": {"spec": "openai:untimed"},
}


@pytest.fixture(scope="session")
def _modelled_server(tmp_path_factory):
    shell = Shell(tmp_path_factory.mktemp("modelled"))
    with ModelServer() as model:
        profiles = {name: {"spec": "openai:scripted", "base_url": model.url} | own for name, own in PROFILES.items()}
        banks.write(shell.folder / "hardbank.yaml", {"hardbank": {"profiles": profiles}})
        shell.env["OPENAI_API_KEY"] = "sk-scripted"
        shell.env["HARDBANK_PAUSE_SECONDS"] = "2"
        running = shell.serve()
        suspend_unless_used("_modelled_server", running)
        yield running.address, model, shell.folder
        shell.close()
        running.finish(expect=0)


class Modelled:
    """Each test's solver has a revision of its own, and all else is fresh unless it says otherwise."""

    def __init__(self, client, model, server_folder, folder, address=None):
        self.address = address
        self.client, self.model, self.server_folder, self.folder = client, model, server_folder, folder
        self.materials = folder / "materials"
        self._revision = uuid.uuid4().hex

    def options(self, **given):
        materials = {"materials": self.materials} if self.materials.exists() else {}
        return {"solver": "agent", "solver_revision": self._revision, "fresh": True, "rounds": 1, **materials, **given}

    def bank(self, records):
        return banks.write(self.folder / "bank.json", records)

    def timeline(self, cues=None, video_id="v1"):
        banks.write(self.materials / f"{video_id}.json", cues or banks.timeline())

    def harden(self, records, **given):
        return Hardened(self.client, self.client.harden(self.bank(records), **self.options(**given)))

    def resume(self, run, **given):
        self.client.resume(run.id, **given)
        return Hardened(self.client, self.client.follow(run.id))


@pytest.fixture
def modelled(_modelled_server, tmp_path):
    address, model, server_folder = _modelled_server
    model.requests.clear()
    model.preflights.clear()
    model.script, model.refuse = lambda request: "A", lambda request: None
    model.key = model.models = model.context = None
    model.drops_tools, model.reasoning = False, dict
    model.input_tokens = model.output_tokens = 0
    with Client(server=address, on_warning=lambda _: None) as client:
        yield Modelled(client, model, server_folder, tmp_path, address)
    model.release()
