"""The videos and timed text that the server holds for a stored bank."""

import mimetypes
from collections.abc import Iterator
from functools import partial

from hardbank.clients.banks.versions import Version
from hardbank.clients.formats.export.videos import Video
from hardbank.clients.sdk._connection import Connection, Stubs, pages
from hardbank.shared.domain.material_ids import listed_id
from hardbank.shared.errors import InvalidInputError
from hardbank.v1 import materials_pb2 as pb


def stored_videos(connection: Connection, version: Version) -> dict[str, Video]:
    if not (material_set_id := version.material_set_id):
        message = f"no stored campaign that made {version.label} had materials; give the videos with --materials"
        raise InvalidInputError(message, reason="NO_MATERIALS")
    stubs = connection.stubs()
    listed = pages(stubs.materials.ListMaterials, pb.ListMaterialsRequest(material_set_id=material_set_id))
    materials = {each.video_id: each for page in listed for each in page.materials}
    videos = {}
    for name in materials.keys() & {listed_id(question, materials) for question in version.questions}:
        material = materials[name]
        video = Video(problem=material.problem)
        if material.has_text:
            nodes = pages(stubs.materials.ListNodes, pb.ListNodesRequest(material_id=material.material_id))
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
