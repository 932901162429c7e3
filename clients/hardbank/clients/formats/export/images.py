"""The images of an export. Records name each by its reference, and its bytes are fetched only as they are written."""

import base64
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from hardbank.clients.formats.containers.image_spool import ImageSpool
from hardbank.shared.domain.images import REFERENCE, carried, from_reference, reference
from hardbank.shared.errors import NotFoundError
from hardbank.v1.question_pb2 import Image, Question

ImageBytes = Callable[[Image], bytes]  # Raises NotFoundError for an image that it does not have.

_REFERENCE = re.compile(rb"(?<![\w/])" + REFERENCE.pattern.encode())
_ROWS_AT_ONCE = 32


def no_images(image: Image) -> bytes:
    raise NotFoundError(f"the image {reference(image)} is not at hand", reason="NO_SUCH_IMAGE")


def image_files(questions: Iterable[Question], image_bytes: ImageBytes) -> dict[str, Callable[[], bytes]]:
    """The files to write beside records that hold references, by their paths."""
    return {reference(image): partial(image_bytes, image) for each in questions for image in carried(each)}


def embedded_in_text(content: bytes, image_bytes: ImageBytes, *, as_uris: bool) -> Iterator[bytes]:
    """A file of JSON or a table, with base64 for its references. A data URI has a comma, so it is not for a table."""
    at = 0
    for found in _REFERENCE.finditer(content):
        image = from_reference(found[0].decode()) or Image()
        yield content[at : found.start()] + (f"data:{image.media_type};base64,".encode() if as_uris else b"")
        yield base64.b64encode(image_bytes(image))
        at = found.end()
    yield content[at:]


def with_data_uris(records: Any, spool: ImageSpool) -> Any:
    """JSON that needs no file beside it. An image that the spool lacks stays a reference."""

    def uri(found: re.Match[str]) -> str:
        image = from_reference(found[0]) or Image()
        is_held = spool.holds(image)
        return f"data:{image.media_type};base64,{base64.b64encode(spool.read(image)).decode()}" if is_held else found[0]

    return json.loads(REFERENCE.sub(uri, json.dumps(records)))


def embedded_in_parquet(content: bytes, image_bytes: ImageBytes, form: str) -> Iterator[bytes]:
    """A Parquet file with the images for its references. The form "struct" is Hugging Face's Image feature."""
    import pyarrow
    from pyarrow import parquet

    def filled(value: Any, form: str) -> Any:
        if isinstance(value, list):
            return [filled(part, form) for part in value]
        if value is None:
            return None
        if form in ("base64", "data_uri"):
            return b"".join(embedded_in_text(value.encode(), image_bytes, as_uris=form == "data_uri")).decode()
        data = image_bytes(image) if (image := from_reference(value)) else None
        return (
            {"bytes": data, "path": value.rpartition("/")[2] if data else value} if form == "struct" else data or b"?"
        )

    table = parquet.read_table(pyarrow.BufferReader(content))
    types = {
        "struct": pyarrow.struct({"bytes": pyarrow.binary(), "path": pyarrow.string()}),
        "binary": pyarrow.binary(),
    }
    schema, forms, features = table.schema, {}, {}
    for at, column in enumerate(table.schema):
        is_list = pyarrow.types.is_list(column.type)
        texts = (pyarrow.concat_arrays(table[at].chunks).flatten() if is_list else table[at]).to_pylist()
        texts = [text for text in texts if text is not None]
        if all(isinstance(text, str) for text in texts) and any(map(REFERENCE.search, texts)):
            # Images among text, as in options, can only be text themselves.
            is_mixed = not all(map(from_reference, texts)) and "image" not in column.name.lower()
            forms[column.name] = "data_uri" if is_mixed else form
            if kind := types.get(forms[column.name]):
                schema = schema.set(at, column.with_type(pyarrow.list_(kind) if is_list else kind))
            if forms[column.name] == "struct":
                features[column.name] = [{"_type": "Image"}] if is_list else {"_type": "Image"}
    schema = schema.with_metadata({"huggingface": json.dumps({"info": {"features": features}})})
    with parquet.ParquetWriter(sink := _Sink(), schema) as writer:
        for start in range(0, len(table), _ROWS_AT_ONCE):
            cells = table.slice(start, _ROWS_AT_ONCE).to_pydict()
            writer.write(pyarrow.table(cells | {name: filled(cells[name], forms[name]) for name in forms}, schema))
            yield from sink.take()
    yield from sink.take()


class _Sink(io.RawIOBase):
    """A file that is emptied as it is written."""

    def __init__(self) -> None:
        self._parts: list[bytes] = []

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._parts.append(bytes(data))
        return len(data)

    def take(self) -> list[bytes]:
        parts, self._parts = self._parts, []
        return parts
