"""Uploads that arrive as a stream of messages."""

from collections.abc import AsyncIterator
from typing import TypeVar

from google.protobuf.message import Message

from hardbank.shared import limits
from hardbank.shared.errors import InvalidInputError

M = TypeVar("M", bound=Message)


async def gather_upload(messages: AsyncIterator[M], items: str, most: int) -> M:
    """The first message, with the repeated field `items` of all the others added to its own."""
    whole = None
    size = 0
    async for message in messages:
        if whole is None:
            whole = message
        else:
            getattr(whole, items).extend(getattr(message, items))
        size += message.ByteSize()
        if len(getattr(whole, items)) > most or size > limits.MAX_FILE_BYTES:
            raise InvalidInputError(
                f"an upload can hold {most:,} {items} and {limits.MAX_FILE_BYTES >> 20} MiB", reason="TOO_LARGE"
            )
    if whole is None:
        raise InvalidInputError("the upload is empty", reason="EMPTY_UPLOAD")
    return whole
