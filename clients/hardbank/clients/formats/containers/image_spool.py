"""Holds the images of a bank that is being read on disk, so that its records need hold only references."""

import hashlib
import os
import tempfile
import weakref
from collections.abc import Callable
from functools import cached_property, partial
from typing import IO

from hardbank.shared import image_files, limits
from hardbank.shared.domain.images import from_reference, reference
from hardbank.shared.errors import InvalidInputError, NotFoundError
from hardbank.v1.question_pb2 import Image

_UNREADABLE = "(an image that cannot be shown: {})"


class ImageSpool:
    def __init__(self) -> None:
        self.forms: dict[str, str] = {}  # By file, how it held the first image that was taken out of it.
        self._references: dict[str, str] = {}  # By hash.
        self._readers: dict[str, Callable[[], bytes]] = {}
        self._taken = 0

    def take(self, data: bytes, read_again: Callable[[], bytes] | None = None) -> str:
        """The text that stands for these bytes in a record. `image` says what it means."""
        self._taken += len(data)
        if self._taken > limits.MAX_IMAGE_SET_BYTES:
            raise InvalidInputError(
                f"a bank can have {limits.MAX_IMAGE_SET_BYTES >> 30} GiB of images", reason="TOO_LARGE"
            )
        if (sha256 := hashlib.sha256(data).hexdigest()) not in self._references:
            try:
                self._references[sha256] = reference(image_files.describe(data))
            except InvalidInputError as error:
                return _UNREADABLE.format(str(error).replace(",", ""))  # It may stand in a CSV, unquoted.
            self._readers[sha256] = read_again or self._append(data)
        return self._references[sha256]

    @staticmethod
    def image(text: str) -> Image | None:
        """What a text from `take` stands for. None for any other text."""
        before, after = _UNREADABLE.split("{}")
        return Image(problem=text[len(before) : -len(after)]) if text.startswith(before) else from_reference(text)

    def holds(self, image: Image) -> bool:
        return image.sha256 in self._readers

    def read(self, image: Image) -> bytes:
        if not self.holds(image):
            raise NotFoundError(f"{reference(image)} is not beside the bank", reason="NO_SUCH_IMAGE")
        data = self._readers[image.sha256]()
        if hashlib.sha256(data).hexdigest() != image.sha256:
            message = f"{image.name or 'an image'}: it changed while it was being read; try again"
            raise InvalidInputError(message, reason="UNREADABLE_FILE")
        return data

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def _append(self, data: bytes) -> Callable[[], bytes]:
        try:
            start = self._file.tell()
            self._file.write(data)
            self._file.flush()
        except OSError as error:
            message = f"the bank's images cannot be held in {tempfile.gettempdir()}: {error.strerror}. Set TMPDIR"
            raise InvalidInputError(message, reason="UNWRITABLE_FILE") from error
        return partial(os.pread, self._file.fileno(), len(data), start)
