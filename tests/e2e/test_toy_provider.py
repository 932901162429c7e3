"""A provider is one module and one line. These tests add the toy to a copy of the source in just that way."""

import json
import shutil
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from hardbank.shared.models.preflight import MARKER, TAG
from tests.support import banks, scripts, toy_provider
from tests.support.edited import editable_copy
from tests.support.model_server import Request
from tests.support.otlp import receiving
from tests.support.processes import Shell
from tests.support.videos import write_counter

KEY = "toy-0123456789"
LINE = '    "toy": "hardbank.shared.models.toy:ToyProvider",\n'


def reply_to(model, prompt):
    """Each role has a model of its own name."""
    request = Request({"model": model, "messages": [{"role": "user", "content": prompt}]})
    if TAG in prompt:
        return MARKER
    if model == "writer":
        return scripts.marks() if '"leakage"' in prompt else scripts.mirror(request)
    if model == "solver" and "Step 1 of" in prompt:
        return {"action": "look", "start": 0, "end": 4}
    return {
        "solver": {"action": "answer", "option": "A" if "right before" in prompt else "C"},
        "checker": {"right_options": None},
        "captioner": "A number counts up.",
        "analyst": {"conclusion": "It is a toy."},
    }.get(model, "A")


class ToyApi(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = self.server.failures.pop() if self.server.failures else 200 if self.headers["Toy-Key"] == KEY else 401
        if status == 200 and TAG not in asked["prompt"]:
            self.server.answered.append(asked)
        reply = reply_to(asked["model"], asked["prompt"])
        self.send_response(status)
        self.send_header("Retry-After", "0")
        self.end_headers()
        text = reply if isinstance(reply, str) else json.dumps(reply)
        self.wfile.write(json.dumps({"text": text, "cut_off": False}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), ToyApi) as api,
        receiving() as collector,
        closing(Shell(tmp_path_factory.mktemp("toy"))) as shell,
    ):
        api.failures, api.answered = [], []
        threading.Thread(target=api.serve_forever).start()
        try:
            models = editable_copy(shell) / "shared/models"
            shutil.copy(toy_provider.__file__, models / "toy.py")
            registry = models / "registry.py"
            registry.write_text(registry.read_text().replace("PROVIDERS = {\n", "PROVIDERS = {\n" + LINE))
            shell.env |= {"TOY_BASE_URL": f"http://127.0.0.1:{api.server_port}", "TOY_API_KEY": KEY}
            shell.env |= {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}
            yield shell, api, collector
        finally:
            api.shutdown()


@pytest.mark.slow
def test_it_solves_writes_checks_and_captions_under_retries_caps_and_spans(site):
    hardbank, api, collector = site
    write_counter(hardbank.folder / "materials/v1.mp4", 4)
    banks.write(hardbank.folder / "materials/v1.json", banks.timeline())
    bank = banks.write(hardbank.folder / "bank.json", [banks.temporal("t")])
    roles = ("solver", "writer", "checker", "captioner")
    command = ("run", bank, "--materials", "materials", "--rounds", 1, "--json")
    command += tuple(word for role in roles for word in (f"--{role}", f"toy:{role}"))
    api.failures += [429]

    capped = hardbank(*command, "--max-tokens", 1, expect=3).json
    assert (capped["pause_cause"], api.answered) == ("budget", [])
    api.failures += [503, 429]
    report = hardbank(*command, expect=3).json

    assert (report["campaign_id"], report["state"]) == (capped["campaign_id"], "waiting_for_review")
    assert "native tool calls are off" in " ".join(report["warnings"])
    assert not api.failures
    for role in roles:
        asked = [each for each in api.answered if each["model"] == role]
        spend = report["spend"]["by_role"][role]
        assert spend["calls"] - spend["failed_calls"] == len(asked) > 0
        assert report["spend"]["by_role"][role]["input_tokens"] > 0
        assert any(each["images"] for each in asked)
    chats = [span for _, span in collector.spans if span.name.startswith("chat ")]
    named = {
        each.value.string_value for span in chats for each in span.attributes if each.key.endswith("provider.name")
    }
    assert ({span.name for span in chats}, named) == ({f"chat {role}" for role in roles}, {"toy"})


@pytest.mark.slow
def test_it_is_evaluated_and_analyses(site):
    hardbank, _, _ = site
    bank = banks.write(hardbank.folder / "plain.json", banks.plain(4))

    report = hardbank("evaluate", bank, "--target", "t", "--solver", "toy:a", "--analyst", "toy:analyst", "--json").json

    assert (report["overall"]["right"], report["analysis"]["conclusion"]) == (1, "It is a toy.")


@pytest.mark.slow
def test_the_doctor_and_the_errors_know_it(site):
    hardbank, _, _ = site
    profiles = {"good": {"spec": "toy:a"}, "keyless": {"spec": "toy:a", "api_key_env": "UNSET"}, "odd": {"spec": "x:y"}}
    config = banks.write(hardbank.folder / "doctor.yaml", {"hardbank": {"profiles": profiles}})

    checks = hardbank("doctor", "--config", config, "--call-models", "--json", expect=1).json["checks"]

    said = {check["name"]: str(check) for check in checks}
    assert "reports no token counts" in said["profile good"]
    assert "needs a key, and UNSET is not set" in said["profile keyless"]
    assert "toy:MODEL, openai:MODEL" in said["profile odd"]
