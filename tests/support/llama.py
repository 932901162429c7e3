"""A real llama-server on loopback, with a model just large enough to test the protocol."""

import json
import os
import shutil
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

import gguf
import numpy as np
import pytest
from filelock import FileLock
from huggingface_hub import hf_hub_download

from tests.support.processes import free_ports

MODEL = "SmolLM2-135M-Instruct"
_REPOSITORY = f"HuggingFaceTB/{MODEL}"
_FILE = f"{MODEL}-q8_0-1.gguf"  # Raise the number when the conversion changes.


@contextmanager
def llama_server(*, context=8192, key=None):
    """Yields the base URL. It serves one call at a time, of up to `context` tokens, and queues the others."""
    if not (program := shutil.which("llama-server")):
        pytest.skip("llama-server is not on the PATH")
    port = free_ports()
    words = [program, "--model", _model_file(), "--alias", MODEL, "--host", "127.0.0.1", "--port", port]
    # More threads than free cores make it many times slower, and other tests run beside it.
    words += ["--ctx-size", context, "--parallel", 1, "--threads", 1, "--jinja", *(["--api-key", key] if key else [])]
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen(list(map(str, words)), stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        try:
            deadline = time.monotonic() + 120
            while not _is_ready(port):
                assert process.poll() is None and time.monotonic() < deadline, Path(log.name).read_text()[-3000:]
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()
            process.wait()


def _is_ready(port):
    with suppress(OSError, HTTPException), closing(HTTPConnection("127.0.0.1", port, timeout=5)) as connection:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    return False


def _model_file():
    path = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hardbank-tests" / _FILE
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            partial = path.with_suffix(".partial")
            write_gguf(
                partial, _json("config.json"), _json("tokenizer.json"), _json("tokenizer_config.json"), _weights()
            )
            partial.replace(path)
    return path


def _json(name):
    return json.loads(Path(hf_hub_download(_REPOSITORY, name)).read_text(encoding="utf-8"))


def _weights():
    return read_weights(hf_hub_download(_REPOSITORY, "model.safetensors"))


def read_weights(path):
    """The names and values of a safetensors file. numpy lacks bfloat16, which is the upper half of a float32."""
    data = np.memmap(path, np.uint8, "r")
    start = 8 + int.from_bytes(data[:8].tobytes(), "little")
    for name, tensor in json.loads(data[8:start].tobytes()).items():
        if name != "__metadata__":
            assert tensor["dtype"] == "BF16"
            halves = data[start:][slice(*tensor["data_offsets"])].view("<u2")
            yield name, (np.array(halves, np.uint32) << 16).view(np.float32).reshape(tensor["shape"])


def write_gguf(path, config, tokenizer, tokenizer_config, weights):
    writer = gguf.GGUFWriter(path, "llama")
    _add_shape(writer, config)
    _add_tokenizer(writer, tokenizer, tokenizer_config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, values in weights:
        if count := heads.get(name.split(".")[-2]):
            # Transformers rotates the two halves of a head against each other, and llama.cpp neighbouring rows.
            values = values.reshape(count, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
        kind = gguf.GGMLQuantizationType.Q8_0 if values.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(names.get_name(name, (".weight",)), gguf.quantize(values, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_shape(writer, config):
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])


def _add_tokenizer(writer, tokenizer, config):
    added = {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    ids = tokenizer["model"]["vocab"] | added
    tokens = sorted(ids, key=ids.get)
    merges = [merge if isinstance(merge, str) else " ".join(merge) for merge in tokenizer["model"]["merges"]]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in added else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges(merges)
    writer.add_bos_token_id(ids[config["bos_token"]])
    writer.add_eos_token_id(ids[config["eos_token"]])
    writer.add_add_bos_token(False)
    writer.add_chat_template(config["chat_template"])
