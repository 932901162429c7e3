"""Sentence embeddings from all-MiniLM-L6-v2."""

import hashlib
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from hardbank.shared.errors import PreconditionError

_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
_WEIGHTS = "onnx/model_quantized.onnx"
_TOKENIZER = "tokenizer.json"
_MAX_TOKENS = 256


class Encoder:
    """Safe to share between threads."""

    def __init__(self, weights: Path, tokenizer: Path) -> None:
        import onnxruntime
        from tokenizers import Tokenizer

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # Callers run one text a thread, which scales better.
        content = weights.read_bytes()
        self._session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        self._inputs = [entry.name for entry in self._session.get_inputs()]
        self._tokenizer = Tokenizer.from_file(str(tokenizer))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(_MAX_TOKENS)
        self.name = f"all-MiniLM-L6-v2@{hashlib.sha256(content + tokenizer.read_bytes()).hexdigest()[:12]}"

    @classmethod
    def load(cls, folder: Path | None = None) -> Self:
        """Loads the model from a folder, or else from Hugging Face, which downloads 23 MB once."""
        try:
            return cls(*(folder / name if folder else _fetch(name) for name in (_WEIGHTS, _TOKENIZER)))
        except Exception as error:  # The three libraries share no narrower base class.
            raise PreconditionError(
                f"could not load the embedding model from {folder or 'huggingface.co/' + _REPOSITORY}: {error}. "
                f"To work offline, set HARDBANK_EMBEDDING_MODEL to a folder that holds {_WEIGHTS} and {_TOKENIZER}",
                reason="NO_EMBEDDING_MODEL",
            ) from error

    def encode(self, text: str) -> NDArray[np.float32]:
        """A unit vector.

        One text at a time: the model quantizes activations over its whole batch, so in a batch a text's vector
        would depend on its neighbours, and a resumed campaign could end with another bank.
        """
        ids = np.array([self._tokenizer.encode(text).ids], dtype=np.int64)
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        tokens = self._session.run(None, {name: feed[name] for name in self._inputs})[0]
        vector = tokens[0].mean(axis=0)
        return np.asarray(vector / np.linalg.norm(vector), dtype=np.float32)


def is_downloaded() -> bool:
    from huggingface_hub import try_to_load_from_cache

    found = [try_to_load_from_cache(_REPOSITORY, name, revision=_REVISION) for name in (_WEIGHTS, _TOKENIZER)]
    return all(isinstance(path, str) for path in found)


def _fetch(name: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(_REPOSITORY, name, revision=_REVISION)
    return Path(cached if isinstance(cached, str) else hf_hub_download(_REPOSITORY, name, revision=_REVISION))
