"""Embeddings, asked for in batches and only once."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

Embed = Callable[[Sequence[str]], NDArray[np.float32]]

_BATCH = 500


class Meanings:
    def __init__(self, embed: Embed) -> None:
        self._embed = embed
        self._vectors: dict[str, NDArray[np.float32]] = {}

    def load(self, texts: Iterable[str]) -> None:
        missing = [text for text in dict.fromkeys(texts) if text not in self._vectors]
        for start in range(0, len(missing), _BATCH):
            batch = missing[start : start + _BATCH]
            self._vectors.update(zip(batch, self._embed(batch), strict=True))

    def cosine(self, one: str, other: str) -> float:
        """Both texts must have been loaded."""
        return float(self._vectors[one] @ self._vectors[other])
