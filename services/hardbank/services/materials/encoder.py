"""Sentence embeddings from an ONNX model: all-MiniLM-L6-v2, unless `embedding_model` names another."""

import hashlib
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from hardbank.shared.errors import PreconditionError

_DEFAULT_NAME = "all-MiniLM-L6-v2"
_DEFAULT = "Xenova/all-MiniLM-L6-v2@751bff37182d3f1213fa05d7196b954e230abad9"
_DEFAULT_HASH = "6ea94d8f890e"
_ON_HUB = "hf:"
_WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx")  # The first that a model has is used.
_TOKENIZER = "tokenizer.json"
_MAX_TOKENS = 256
# The writers take a cosine above fixed marks for "the same thing". Some models give any two texts such a cosine.
_UNRELATED, _MOST_UNRELATED = ("spoon", "bicycle"), 0.6


class Encoder:
    """Safe to share between threads."""

    def __init__(self, weights: Path, tokenizer: Path, *, is_default: bool = False) -> None:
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
        hashed = hashlib.sha256(content)
        hashed.update(tokenizer.read_bytes())
        short = hashed.hexdigest()[:12]
        self.is_default = is_default or short == _DEFAULT_HASH
        # Stored vectors and fingerprints hold the name, so it depends on the files and not on where they lie.
        self.name = f"{_DEFAULT_NAME if self.is_default else 'embeddings'}@{short}"
        if not (cosine := np.dot(*map(self.encode, _UNRELATED))) <= _MOST_UNRELATED:
            raise ValueError(
                f"it gives unrelated words a cosine of {cosine:.2f}, and hardbank needs at most {_MOST_UNRELATED}"
            )

    @classmethod
    def load(cls, folder: Path | None = None) -> Self:
        """Loads the model from a folder, or from Hugging Face for "hf:OWNER/NAME[@REVISION]" and the default."""
        repository = _repository(folder)
        try:
            files = (_cached(repository) or _downloaded(repository)) if repository else _in_folder(folder or Path())
            return cls(*files, is_default=folder is None)
        except Exception as error:  # The three libraries share no narrower base class.
            raise PreconditionError(
                f"could not load the embedding model from {'huggingface.co/' + repository if repository else folder}: "
                f"{str(error).rstrip('.')}. Set HARDBANK_EMBEDDING_MODEL to {_ON_HUB}OWNER/NAME or, to work offline, "
                f"to a folder. It must hold {_TOKENIZER}, and {' or '.join(_WEIGHTS)}",
                reason="NO_EMBEDDING_MODEL",
            ) from error

    def encode(self, text: str) -> NDArray[np.float32]:
        """A unit vector: the mean over its tokens.

        One text at a time: the model quantizes activations over its whole batch, so in a batch a text's vector
        would depend on its neighbours, and a resumed campaign could end with another bank.
        """
        ids = np.array([self._tokenizer.encode(text).ids], dtype=np.int64)
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        tokens = self._session.run(None, {name: feed[name] for name in self._inputs})[0]
        vector = np.atleast_2d(tokens[0]).mean(axis=0)  # Some models have taken the mean already.
        return np.asarray(vector / np.linalg.norm(vector), dtype=np.float32)


def needs_download(setting: Path | None) -> bool:
    repository = _repository(setting)
    return bool(repository) and _cached(repository) is None


def _repository(setting: Path | None) -> str:
    """OWNER/NAME[@REVISION], or "" for a folder."""
    if setting is None:
        return _DEFAULT
    return setting.as_posix().removeprefix(_ON_HUB) if setting.as_posix().startswith(_ON_HUB) else ""


def _in_folder(folder: Path) -> tuple[Path, Path]:
    weights = next((folder / name for name in _WEIGHTS if (folder / name).is_file()), folder / _WEIGHTS[0])
    return weights, folder / _TOKENIZER


def _cached(repository: str) -> tuple[Path, Path] | None:
    """Asks no server, so a model stays as it was first downloaded."""
    from huggingface_hub import try_to_load_from_cache

    name, _, revision = repository.partition("@")
    tokenizer, first, second = (
        try_to_load_from_cache(name, file, revision=revision or None) for file in (_TOKENIZER, *_WEIGHTS)
    )
    weights = first if isinstance(first, str | None) else second  # Anything else marks a file that the model lacks.
    return (Path(weights), Path(tokenizer)) if isinstance(weights, str) and isinstance(tokenizer, str) else None


def _downloaded(repository: str) -> tuple[Path, Path]:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

    name, _, revision = repository.partition("@")

    def fetch(file: str) -> Path:
        return Path(hf_hub_download(name, file, revision=revision or None))

    try:
        weights = fetch(_WEIGHTS[0])
    except LocalEntryNotFoundError:  # The hub did not answer, which is no reason to take other weights.
        raise
    except EntryNotFoundError:
        weights = fetch(_WEIGHTS[1])
    return weights, fetch(_TOKENIZER)
