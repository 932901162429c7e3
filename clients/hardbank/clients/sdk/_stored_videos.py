"""The videos and timed text that the server holds, for an export."""

import mimetypes
from collections.abc import Iterable, Iterator
from functools import partial

from hardbank.clients.formats.export.videos import Video
from hardbank.clients.sdk._connection import Stubs, pages
from hardbank.shared.domain.material_ids import listed_id
from hardbank.v1 import materials_pb2 as pb
from hardbank.v1.question_pb2 import Question


def stored_videos(stubs: Stubs, material_set_id: str, questions: Iterable[Question]) -> dict[str, Video]:
    """As a campaign would have them: checked, and with their embedded subtitles."""
    if not material_set_id:
        return {}
    listed = pages(stubs.materials.ListMaterials, pb.ListMaterialsRequest(material_set_id=material_set_id))
    materials = {each.video_id: each for page in listed for each in page.materials}
    videos = {}
    for name in materials.keys() & {listed_id(question, materials) for question in questions}:
        material = materials[name]
        video = Video(problem=material.problem)
        if material.has_text:
            nodes = pages(
                stubs.materials.ListNodes, pb.ListNodesRequest(material_id=material.material_id, page_size=1000)
            )
            video = video._replace(text=[(it.start, it.end, it.text) for page in nodes for it in page.nodes if it.text])
        if material.has_video:
            first = stubs.materials.ReadMedia(pb.ReadMediaRequest(material_id=material.material_id, length=1))
            suffix = mimetypes.guess_extension(first.content_type) or ""
            video = video._replace(chunks=partial(_chunks, stubs, material.material_id), suffix=suffix)
        videos[name] = video
    return videos


def _chunks(stubs: Stubs, material_id: str) -> Iterator[bytes]:
    offset = 0
    while data := stubs.materials.ReadMedia(pb.ReadMediaRequest(material_id=material_id, offset=offset)).data:
        offset += len(data)
        yield data
