"""Gives synchronous rules the embeddings of Materials."""

import asyncio
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from hardbank.shared.rpc.paging import MAX_PAGE_SIZE
from hardbank.v1.materials_pb2 import EmbedTextsRequest

if TYPE_CHECKING:
    from hardbank.v1.materials_pb2_grpc import MaterialsServiceAsyncStub

T = TypeVar("T")


async def with_embeddings(materials: "MaterialsServiceAsyncStub", rule: Callable[..., T], *given: object) -> T:
    """Runs `rule(*given, embed)` in a thread, from which `embed` reaches back into the loop."""
    import numpy as np

    loop = asyncio.get_running_loop()

    async def fetch(texts: Sequence[str]) -> list[bytes]:
        vectors: list[bytes] = []
        for start in range(0, len(texts), MAX_PAGE_SIZE):
            vectors += (
                await materials.EmbedTexts(EmbedTextsRequest(texts=texts[start : start + MAX_PAGE_SIZE]))
            ).vectors
        return vectors

    def embed(texts: Sequence[str]) -> Any:
        vectors = asyncio.run_coroutine_threadsafe(fetch(texts), loop).result()
        return np.array([np.frombuffer(vector, "<f4") for vector in vectors], dtype=np.float32)

    return await asyncio.to_thread(rule, *given, embed)
