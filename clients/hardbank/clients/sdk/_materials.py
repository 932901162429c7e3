"""Reads a folder or zip of materials, and uploads it."""

from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from hardbank.clients.formats.materials import read_materials
from hardbank.clients.sdk._connection import Stubs
from hardbank.shared.batching import chunks
from hardbank.v1.materials_pb2 import UploadMaterialsRequest


class MaterialFiles:
    """Reads the files at once, so that a bad one is refused before a service starts."""

    def __init__(self, path: Path, video_ids: Collection[str], home: Path, warn: Callable[[str], None]) -> None:
        self._videos = list(read_materials(path, video_ids, warn))

    def upload(self, stubs: Stubs) -> str:
        """The material set's id. Empty when the files hold nothing."""
        return stubs.materials.UploadMaterials(self._messages()).material_set_id if self._videos else ""

    def _messages(self) -> Iterator[UploadMaterialsRequest]:
        for video_id, cues in self._videos:
            for chunk in chunks(cues):
                yield UploadMaterialsRequest(video_id=video_id, cues=chunk)
