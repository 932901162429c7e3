"""Calls to the Materials service, as a caller with only the protos would make them."""

import hashlib
from contextlib import contextmanager

import grpc
import pytest

from hardbank.clients.sdk._connection import pages
from hardbank.shared.rpc.status import from_rpc_error
from hardbank.v1 import materials_pb2 as pb
from hardbank.v1.question_pb2 import Clip


class Materials:
    def __init__(self, stubs):
        self.rpc = stubs.materials

    def send(self, path):
        """Uploads a file."""
        data = path.read_bytes()
        self.rpc.UploadMedia(iter(media_messages(data)))
        return pb.Media(sha256=sha256(data), name=path.name)

    def upload(self, *messages):
        return self.rpc.UploadMaterials(iter(messages)).material_set_id

    def listed(self, material_set_id):
        listing = pages(self.rpc.ListMaterials, pb.ListMaterialsRequest(material_set_id=material_set_id))
        return {material.video_id: material for page in listing for material in page.materials}

    def add(self, path=None, cues=()):
        """The Material of one video."""
        return self.listed(self.upload(video("v", cues, media=path and self.send(path))))["v"]

    def nodes(self, material):
        listing = pages(self.rpc.ListNodes, pb.ListNodesRequest(material_id=material.material_id))
        return [node for page in listing for node in page.nodes]

    def lines(self, material):
        return [(node.start, node.end, node.text) for node in self.nodes(material) if node.text]

    def frames(self, material, clip=None, **fields):
        request = pb.GetFramesRequest(material_id=material.material_id, clip=_clip(clip), **fields)
        return list(self.rpc.GetFrames(request).frames)

    def search(self, material, *queries, clip=None, limit=0):
        request = pb.SearchRequest(material_id=material.material_id, queries=queries, clip=_clip(clip), limit=limit)
        return self.rpc.Search(request)


def video(video_id, cues=(), **fields):
    return pb.UploadMaterialsRequest(video_id=video_id, cues=as_cues(cues), **fields)


def as_cues(cues):
    """Takes Cues, or (start, end, text)."""
    return [cue if isinstance(cue, pb.Cue) else pb.Cue(start=cue[0], end=cue[1], text=cue[2]) for cue in cues]


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def media_messages(data, chunk=4096):
    parts = [pb.UploadMediaRequest(data=data[start : start + chunk]) for start in range(0, len(data), chunk)]
    return [pb.UploadMediaRequest(sha256=sha256(data), size=len(data)), *parts]


@contextmanager
def refused(code, reason, saying=""):
    with pytest.raises(grpc.RpcError) as caught:
        yield
    error = from_rpc_error(caught.value)
    assert (error.code, error.reason) == (code, reason or code), error
    assert saying in str(error)


def _clip(bounds):
    return bounds and Clip(start=bounds[0], end=bounds[1])
