"""Gives synchronous rules the embeddings of Materials."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from hardbank.shared.models.footage import Footage
from hardbank.v1.materials_pb2 import EmbedTextsRequest

T = TypeVar("T")
_TEXTS_PER_CALL = 500


async def with_embeddings(footage: Footage, rule: Callable[..., T], *given: object) -> T:
    """Runs `rule(*given, embed)` in a thread, from which `embed` reaches back into the loop."""
    import numpy as np

    loop = asyncio.get_running_loop()

    async def fetch(texts: Sequence[str]) -> list[bytes]:
        vectors: list[bytes] = []
        for start in range(0, len(texts), _TEXTS_PER_CALL):
            request = EmbedTextsRequest(texts=texts[start : start + _TEXTS_PER_CALL])
            vectors += (await footage.peers.materials.EmbedTexts(request)).vectors
        return vectors

    def embed(texts: Sequence[str]) -> Any:
        vectors = asyncio.run_coroutine_threadsafe(fetch(texts), loop).result()
        return np.array([np.frombuffer(vector, "<f4") for vector in vectors], dtype=np.float32)

    return await asyncio.to_thread(rule, *given, embed)
