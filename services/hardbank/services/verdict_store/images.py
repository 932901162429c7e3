"""Images, stored by content. They are rows, so a bank's backup is never without them."""

import time
from collections.abc import Iterable, Sequence

import sqlalchemy as sa

from hardbank.services.verdict_store import tables
from hardbank.shared import image_files
from hardbank.shared.database.engine import insert_new
from hardbank.shared.domain.images import carried
from hardbank.shared.errors import InvalidInputError, NotFoundError
from hardbank.v1.question_pb2 import Image, Question
from hardbank.v1.verdict_pb2 import Entry

_columns = tables.images.c


def describe(files: Sequence[bytes]) -> list[Image]:
    described = []
    for number, data in enumerate(files, 1):
        try:
            described.append(image_files.describe(data))
        except InvalidInputError as error:
            raise InvalidInputError(f"file {number} cannot be stored: {error}", reason=error.reason) from error
    return described


def add(connection: sa.Connection, images: Sequence[Image], files: Sequence[bytes]) -> None:
    rows = [
        {"sha256": image.sha256, "media_type": image.media_type, "stored_at": int(time.time()), "data": data}
        for image, data in zip(images, files, strict=True)
    ]
    insert_new(connection, tables.images, rows)


def find(connection: sa.Connection, sha256s: Sequence[str]) -> list[str]:
    stored = set(connection.scalars(sa.select(_columns.sha256).where(_columns.sha256.in_(sha256s))))
    return [sha256 for sha256 in sha256s if sha256 in stored]


def get(connection: sa.Connection, sha256: str) -> Image:
    row = connection.execute(tables.images.select().where(_columns.sha256 == sha256)).first()
    if row is None:
        message = f'the image "{sha256[:80]}" is not stored. Give the bank again, with its images beside it'
        raise NotFoundError(message, reason="NO_SUCH_IMAGE")
    return Image(sha256=sha256, media_type=row.media_type, data=row.data)


def orphans(connection: sa.Connection, used_elsewhere: Iterable[str], before: float) -> dict[str, int]:
    """The sizes of the images that were stored before that time, and that no bank or campaign has."""
    query = sa.select(_columns.sha256, sa.func.length(_columns.data)).where(_columns.stored_at <= before)
    sizes: dict[str, int] = dict(connection.execute(query).all())
    used = set(used_elsewhere)
    for table in (tables.questions, tables.entries, tables.earlier_entries) if sizes else ():
        for body in connection.scalars(sa.select(table.c.body).execution_options(yield_per=1000)):
            question = Question.FromString(body) if table is tables.questions else Entry.FromString(body).question
            used.update(image.sha256 for image in carried(question))
    return {sha256: size for sha256, size in sizes.items() if sha256 not in used}


def delete(connection: sa.Connection, sha256s: Iterable[str]) -> None:
    for sha256 in sha256s:
        connection.execute(tables.images.delete().where(_columns.sha256 == sha256))
