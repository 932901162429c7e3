"""Reads a form, once it is known to come from one of our own pages."""

import hmac
import math
from collections.abc import Collection
from contextlib import suppress

from starlette.datastructures import FormData
from starlette.requests import Request

from hardbank.clients.console.web import cookies
from hardbank.shared import limits
from hardbank.shared.errors import InvalidInputError, NotAllowedError

_MAX_BYTES = 4 * limits.MAX_QUESTION_BYTES
_LARGEST_NUMBER = 10**15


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
            raise InvalidInputError(f"the {name} must be one of: {', '.join(filter(None, choices))}")
        return chosen

    def number(self, name: str) -> float | None:
        if not (text := self.text(name)):
            return None
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not 0 <= value <= _LARGEST_NUMBER:
            raise InvalidInputError(f"{name.replace('_', ' ')} must be a number from 0 to {_LARGEST_NUMBER:,}")
        return value

    def share(self, name: str) -> float | None:
        """A field in percent, as a fraction."""
        with suppress(InvalidInputError):
            if (value := self.number(name)) is None or value <= 100:
                return None if value is None else round(value / 100, 12)
        raise InvalidInputError(f"the {name.replace('_', ' ')} must be a percentage from 0 to 100")

    def count(self, name: str) -> int | None:
        if (value := self.number(name)) is not None and not value.is_integer():
            raise InvalidInputError(f"{name.replace('_', ' ')} must be a whole number")
        return None if value is None else int(value)


async def read_form(request: Request, *, with_files: bool = False) -> Form:
    if not with_files:
        length = request.headers.get("content-length", "0")
        if "transfer-encoding" in request.headers or not length.isdigit() or int(length) > _MAX_BYTES:
            raise InvalidInputError(f"a form can hold {_MAX_BYTES >> 20} MiB", reason="TOO_LARGE")
    form = Form(await request.form(max_files=limits.MAX_BANK_FILES if with_files else 0))
    key = cookies.read(request, cookies.FORM_KEY)
    if not (key and hmac.compare_digest(key.encode(), form.text("form_key").encode(errors="replace"))):
        await form.data.close()
        raise NotAllowedError("this form is out of date, or came from another site. Load the page again")
    return form
