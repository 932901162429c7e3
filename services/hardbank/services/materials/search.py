"""Search by wording and by meaning. A tree is embedded when it is first searched, and its vectors are stored.

What is found decides what a model is sent. With any change to that, raise the versions of the solvers and the writer.
"""

import asyncio
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from hardbank.services.materials import store
from hardbank.services.materials.encoder import Encoder
from hardbank.shared.database.engine import Database
from hardbank.shared.domain.questions import overlaps
from hardbank.shared.domain.word_overlap import overlaps_with, spaced
from hardbank.shared.hashing import digest
from hardbank.shared.memo import Memo
from hardbank.v1.materials_pb2 import Hit, Node, SearchResponse, SearchResult
from hardbank.v1.question_pb2 import Clip

_HIT_TEXT_LENGTH = 500
_TEXTS_PER_COMMIT = 256
_TEXTS_PER_TASK = 16


@dataclass(frozen=True)
class _Index:
    nodes: list[Node]
    vectors: NDArray[np.float32]
    wordings: list[str]  # Of the whole texts, though the model reads only the start of a long one.

    def best(self, rows: Sequence[int], query: str, vector: NDArray[np.float32], limit: int) -> list[Hit]:
        """Nodes that hold the query word for word come first, whatever the model makes of its language."""
        phrase, wordings = spaced(query), [self.wordings[row] for row in rows]
        cosines, shares = (self.vectors[rows] * vector).sum(axis=1), overlaps_with(phrase, wordings)
        inexact = [phrase.isspace() or phrase not in wording for wording in wordings]
        order = np.lexsort((-(cosines + np.array(shares)), inexact))[:limit]
        return [Hit(node=self.nodes[rows[at]], score=cosines[at], word_overlap=shares[at]) for at in order]


class Searcher:
    def __init__(self, database: Database, encoder: Encoder) -> None:
        self.model, self.model_is_default = encoder.name, encoder.is_default
        self._db = database
        self._encode = lru_cache(maxsize=8192)(encoder.encode)
        self._threads = ThreadPoolExecutor(min(os.cpu_count() or 1, 8), thread_name_prefix="embed")
        self._indexes = Memo(self._index, size=128)

    async def embed(self, texts: Sequence[str]) -> list[NDArray[np.float32]]:
        loop = asyncio.get_running_loop()
        parts = [texts[start : start + _TEXTS_PER_TASK] for start in range(0, len(texts), _TEXTS_PER_TASK)]
        done = await asyncio.gather(*(loop.run_in_executor(self._threads, self._encode_all, part) for part in parts))
        return [vector for part in done for vector in part]

    async def embed_as_bytes(self, texts: Sequence[str]) -> list[bytes]:
        return [vector.astype("<f4").tobytes() for vector in await self.embed(texts)]

    async def search(self, material_id: str, queries: Sequence[str], limit: int, clip: Clip | None) -> SearchResponse:
        index = await self._indexes.get(material_id)
        rows = [row for row, node in enumerate(index.nodes) if clip is None or overlaps(node.start, node.end, clip)]
        if not rows:
            return SearchResponse(results=[SearchResult() for _ in queries])
        response = SearchResponse()
        response.searched.start = min(index.nodes[row].start for row in rows)
        response.searched.end = max(index.nodes[row].end for row in rows)
        asked = zip(queries, await self.embed(queries), strict=True)
        for hits in await asyncio.to_thread(lambda: [index.best(rows, *each, limit) for each in asked]):
            response.results.add(hits=hits)
        return response

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)

    def _encode_all(self, texts: Sequence[str]) -> list[NDArray[np.float32]]:
        return [self._encode(text) for text in texts]

    async def _index(self, material_id: str) -> _Index:
        nodes = [node for node in await self._db.read(lambda db: store.NODES.all(db, material_id)) if node.text]
        vectors: list[bytes] = []
        for start in range(0, len(nodes), _TEXTS_PER_COMMIT):
            vectors += await self.stored_vectors([node.text for node in nodes[start : start + _TEXTS_PER_COMMIT]])
        wordings = await asyncio.to_thread(lambda: [spaced(node.text) for node in nodes])
        for node in nodes:
            node.text = node.text[:_HIT_TEXT_LENGTH]
        return _Index(nodes, np.frombuffer(b"".join(vectors), "<f4").reshape(len(nodes), -1 if nodes else 0), wordings)

    def key(self, text: str) -> str:
        return digest(self.model, text)[:32]

    async def stored_vectors(self, texts: Sequence[str]) -> list[bytes]:
        keys = [self.key(text) for text in texts]
        known = await self._db.read(lambda db: store.find_vectors(db, keys))
        missing = {key: text for key, text in zip(keys, texts, strict=True) if key not in known}
        if missing:
            made = dict(zip(missing, await self.embed_as_bytes(list(missing.values())), strict=True))
            await self._db.write(lambda db: store.add_vectors(db, made))
            known |= made
        return [known[key] for key in keys]
