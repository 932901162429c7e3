"""Reads a form, once it is known to come from one of our own pages."""

import hmac
import math
import os
import shutil
import tempfile
from collections.abc import AsyncGenerator, Collection
from contextlib import suppress
from typing import BinaryIO, NamedTuple, cast

from starlette.datastructures import FormData
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from hardbank.clients.console.web import cookies
from hardbank.shared import limits
from hardbank.shared.errors import InvalidInputError, NotAllowedError

_MAX_BYTES = 4 * limits.MAX_QUESTION_BYTES
_LARGEST_NUMBER = 10**15


class FieldError(InvalidInputError):
    """A refusal of what one field holds. The page points at that field."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


class Form:
    def __init__(self, data: FormData) -> None:
        self.data = data

    def text(self, name: str) -> str:
        return next(iter(self.texts(name)), "")

    def texts(self, name: str) -> list[str]:
        return [each.replace("\r\n", "\n").strip() for each in self.data.getlist(name) if isinstance(each, str)]

    def lines(self, name: str) -> list[str]:
        return [line.strip() for line in self.text(name).splitlines() if line.strip()]

    def choice(self, name: str, choices: Collection[str]) -> str:
        if (chosen := self.text(name)) not in choices:
            raise FieldError(name, f"the {name} must be one of: {', '.join(filter(None, choices))}")
        return chosen

    def number(self, name: str) -> float | None:
        if not (text := self.text(name)):
            return None
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not 0 <= value <= _LARGEST_NUMBER:
            raise FieldError(name, f"{name.replace('_', ' ')} must be a number from 0 to {_LARGEST_NUMBER:,}")
        return value

    def share(self, name: str) -> float | None:
        """A field in percent, as a fraction."""
        with suppress(InvalidInputError):
            if (value := self.number(name)) is None or value <= 100:
                return None if value is None else round(value / 100, 12)
        raise FieldError(name, f"the {name.replace('_', ' ')} must be a percentage from 0 to 100")

    def count(self, name: str) -> int | None:
        if (value := self.number(name)) is not None and not value.is_integer():
            raise FieldError(name, f"{name.replace('_', ' ')} must be a whole number")
        return None if value is None else int(value)


async def read_form(request: Request, *, with_files: bool = False) -> Form:
    if with_files and request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        try:
            form = Form(await _KeyFirstParser(request).parse())
        except MultiPartException as error:
            raise InvalidInputError(f"the form could not be read: {error.message}") from error
    else:
        length = request.headers.get("content-length", "0")
        if "transfer-encoding" in request.headers or not length.isdigit() or int(length) > _MAX_BYTES:
            raise InvalidInputError(f"a form can hold {_MAX_BYTES >> 20} MiB", reason="TOO_LARGE")
        form = Form(await request.form(max_files=0))
    _require_key(request, form)
    return form


class _KeyFirstParser(MultiPartParser):
    """Takes no file, and no more than a small form's worth of bytes, until it has seen the form's key."""

    def __init__(self, request: Request) -> None:
        super().__init__(request.headers, self._body(), max_files=limits.MAX_BANK_FILES)
        self._request = request
        self._has_key = False
        self._spool: BinaryIO | None = None

    def on_headers_finished(self) -> None:
        super().on_headers_finished()
        if upload := self._current_part.file:
            self._check_key()
            if self._spool:
                upload.file.close()
            self._spool = self._spool or upload.file
            upload.file = cast("BinaryIO", _Section(self._spool))

    def _check_key(self) -> None:
        if not self._has_key:
            _require_key(self._request, Form(FormData(self.items)))
            self._has_key = True

    async def _body(self) -> AsyncGenerator[bytes]:
        length, received, cap = self.headers.get("content-length", ""), 0, upload_cap()
        cap.check(int(length) if length.isdigit() else 0)
        async for chunk in self._request.stream():
            if received > _MAX_BYTES:
                self._check_key()
            cap.check(received := received + len(chunk))
            yield chunk


class _Section:
    """One file in the spool that a form's files share. A spool for each would hold a megabyte or an open file."""

    def __init__(self, spool: BinaryIO) -> None:
        self._spool = spool
        self._end = self._size = self._at = 0

    def write(self, data: bytes) -> None:
        self._end = self._spool.seek(0, os.SEEK_END) + self._spool.write(data)
        self._size += len(data)

    def seek(self, offset: int) -> None:
        self._at = offset

    def read(self, size: int = -1) -> bytes:
        left = self._size - self._at
        self._spool.seek(self._end - left)
        data = self._spool.read(left if size < 0 else min(size, left))
        self._at += len(data)
        return data

    def close(self) -> None:
        self._spool.close()


class UploadCap(NamedTuple):
    most_bytes: int
    refusal: str

    def check(self, size: int) -> None:
        if size > self.most_bytes:
            raise InvalidInputError(self.refusal, reason="TOO_LARGE")


def upload_cap() -> UploadCap:
    most = limits.MAX_UPLOAD_BYTES
    cause = f"a form's files can come to {most >> 30} GiB"
    if (room := shutil.disk_usage(tempfile.gettempdir()).free // 2) < most:  # Each file is spooled, and then copied.
        most, cause = room, f"{cause}, but the console's temporary folder has room for only {room >> 20:,} MiB"
    return UploadCap(most, f"{cause}. The hardbank command sends files straight to the services")


def _require_key(request: Request, form: Form) -> None:
    key = cookies.read(request, cookies.FORM_KEY)
    if not (key and hmac.compare_digest(key.encode(), form.text("form_key").encode(errors="replace"))):
        raise NotAllowedError("this form is out of date, or came from another site. Load the page again")
