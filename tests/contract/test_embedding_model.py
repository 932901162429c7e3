"""The `embedding_model` setting."""

import shutil
import sqlite3
from contextlib import closing
from hashlib import sha1
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pytest

from hardbank.clients.sdk import Client
from hardbank.services.materials import encoder
from hardbank.shared.domain.campaigns import models_of
from hardbank.shared.errors import PreconditionError
from tests.support import banks


@pytest.fixture
def copied(tmp_path):
    """A folder with the default model, its weights under their other name."""
    encoder.Encoder.load()
    weights, tokenizer = encoder._cached(encoder._DEFAULT)
    (tmp_path / "model/onnx").mkdir(parents=True)
    (tmp_path / "model/onnx/model.onnx").symlink_to(weights)
    shutil.copyfile(tokenizer, tmp_path / "model/tokenizer.json")
    return tmp_path / "model"


def test_a_model_is_known_by_its_files_wherever_they_are(copied):
    places = (None, copied, Path(f"hf:{encoder._DEFAULT}"))
    assert len({encoder.Encoder.load(place).name for place in places}) == 1
    with pytest.raises(PreconditionError, match=r"nowhere.*must hold tokenizer\.json"):
        encoder.Encoder.load(copied / "nowhere")


@pytest.fixture
def hub(copied, tmp_path, monkeypatch):
    """Serves `copied` as the model o/m, in the way of Hugging Face's hub."""

    class Files(BaseHTTPRequestHandler):
        def do_HEAD(self):
            path = copied / self.path.removeprefix("/o/m/resolve/main/")
            content = path.read_bytes() if path.is_file() else b""
            self.send_response(200 if content else 404)
            self.send_header("X-Repo-Commit", sha1(repr(sorted(copied.rglob("*"))).encode()).hexdigest())
            self.send_header(*(("ETag", sha1(content).hexdigest()) if content else ("X-Error-Code", "EntryNotFound")))
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            return content

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    with ThreadingHTTPServer(("127.0.0.1", 0), Files) as server:
        url = f"http://127.0.0.1:{server.server_port}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
        monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", url)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
        Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_a_model_on_the_hub_needs_one_of_the_onnx_files_and_is_then_kept(copied, hub):
    setting, weights = Path("hf:o/m"), copied / "onnx/model.onnx"
    hidden = weights.rename(copied / "hidden")
    with pytest.raises(PreconditionError, match=r"(?s)huggingface\.co/o/m: 404.*/onnx/model\.onnx.*must hold"):
        encoder.Encoder.load(setting)
    assert encoder.needs_download(setting)

    hidden.rename(weights)
    assert encoder.Encoder.load(setting).is_default
    assert not encoder.needs_download(setting)


def test_a_model_to_which_all_words_are_alike_is_refused(copied):
    tokenizer = copied / "tokenizer.json"
    tokenizer.write_bytes(
        tokenizer.read_bytes().replace(b'"max_input_chars_per_word": 100', b'"max_input_chars_per_word": 1')
    )
    with pytest.raises(PreconditionError, match=r"unrelated words a cosine of 1\.00"):
        encoder.Encoder.load(copied)


@pytest.mark.slow
def test_another_model_shares_no_embedding_and_no_fingerprint(copied, tmp_path, agent):
    bank = banks.write(tmp_path / "bank.json", [banks.temporal("t")])
    materials = banks.write(tmp_path / "materials/v1.json", banks.timeline()).parent
    config = banks.write(tmp_path / "config.yaml", {"hardbank": {"embedding_model": str(copied)}})

    def run():
        with Client(home=tmp_path / "home", config=config, on_warning=lambda _: None) as client:
            campaign = client.harden(bank, materials=materials, solver="local", holdout=agent.url, rounds=1).campaign
        with closing(sqlite3.connect(next((tmp_path / "home").rglob("materials.*db")))) as database:
            (stored,) = database.execute("SELECT count(*) FROM embeddings").fetchone()
        return {model.fingerprint for model in models_of(campaign)} - {""}, stored

    first, stored = run()
    with (copied / "tokenizer.json").open("a") as file:
        file.write("\n")
    second, both = run()

    assert (len(first), first & second, both) == (3, set(), 2 * stored) and stored
