"""A video's bytes, in the ranges that a player asks for, and the images of questions.

A browser that cannot play the file gets converted clips of it, or else frames.
"""

import io
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Annotated

from fastapi import APIRouter, Query
from starlette.responses import Response, StreamingResponse

from hardbank.clients.console.web.request_context import Get
from hardbank.shared.errors import UnavailableError
from hardbank.shared.image_files import plain
from hardbank.v1.materials_pb2 import GetClipRequest, GetFramesRequest, ReadMediaRequest, ReadMediaResponse
from hardbank.v1.question_pb2 import Clip
from hardbank.v1.verdict_store_pb2 import GetImageRequest

router = APIRouter()

Seconds = Annotated[float, Query(ge=0, allow_inf_nan=False)]

_RANGE = re.compile(r"bytes=([0-9]{0,18})-([0-9]{0,18})")
_CHUNK_BYTES = 1024 * 1024


@router.get("/media/{material_id}")
def video(context: Get, material_id: str) -> Response:
    def read(offset: int, length: int) -> ReadMediaResponse:
        return context.services.stubs.materials.ReadMedia(
            ReadMediaRequest(material_id=material_id, offset=offset, length=length)
        )

    def chunks(start: int, end: int) -> Iterator[bytes]:
        while start < end:
            if not (data := read(start, min(end - start, _CHUNK_BYTES)).data):
                raise UnavailableError("the video's file is shorter than it was")
            yield data
            start += len(data)

    file = read(0, 1)
    return _in_ranges(context, file.size, file.content_type, chunks)


@router.get("/media/{material_id}/clip")
def clip(context: Get, material_id: str, start: Seconds, end: Seconds) -> Response:
    asked = GetClipRequest(material_id=material_id, clip=Clip(start=start, end=end))
    webm = context.services.stubs.materials.GetClip(asked).webm
    return _in_ranges(context, len(webm), "video/webm", lambda first, last: [webm[first:last]])


@router.get("/media/{material_id}/frame")
def frame(context: Get, material_id: str, at: Seconds) -> Response:
    found = context.services.stubs.materials.GetFrames(GetFramesRequest(material_id=material_id, times=[at]))
    return Response(found.frames[0].jpeg, media_type="image/jpeg")


@router.get("/images/{sha256}")
def image(context: Get, sha256: str) -> Response:
    found = context.services.stubs.verdict_store.GetImage(GetImageRequest(sha256=sha256)).image
    if found.media_type != "image/tiff":  # The one type that browsers do not show.
        return Response(found.data, media_type=found.media_type)
    plain(found.data).save(file := io.BytesIO(), "png")
    return Response(file.getvalue(), media_type="image/png")


def _in_ranges(context: Get, size: int, media_type: str, read: Callable[[int, int], Iterable[bytes]]) -> Response:
    wanted = _range(context.request.headers.get("range", ""), size)
    start, end = wanted or (0, size)
    if wanted and start >= end:
        return Response(None, 416, {"content-range": f"bytes */{size}"})
    headers = {"accept-ranges": "bytes", "content-length": str(end - start)}
    if wanted:
        headers["content-range"] = f"bytes {start}-{end - 1}/{size}"
    return StreamingResponse(read(start, end), 206 if wanted else 200, headers, media_type)


def _range(header: str, size: int) -> tuple[int, int] | None:
    """From the first byte up to, but not with, the last. Anything but one sound range asks for the whole file."""
    first, last = found.groups() if (found := _RANGE.fullmatch(header)) else ("", "")
    if not first:
        return (max(size - int(last), 0), size) if last else None
    if last and int(last) < int(first):
        return None
    return int(first), min(int(last) + 1, size) if last else size
