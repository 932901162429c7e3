"""Addresses of pages. Users' ids and names can hold any character, so they go in the query."""

import re
from collections.abc import Callable, Sequence
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

from starlette.requests import Request

from hardbank.shared.errors import InvalidInputError

R = TypeVar("R")

PAGE_SIZE = 50
_STEPS_BACK = 20
_LOCAL = re.compile(r"/(?!/)[\w/?&=%+.~-]*", re.ASCII)


def link(*parts: str, **query: object) -> str:
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return "/" + "/".join(quote(part, safe="") for part in parts) + (f"?{urlencode(given)}" if given else "")


def here(request: Request, **changes: object) -> str:
    """This page, with other values in its query. None removes one."""
    return link(*request.scope["path"].strip("/").split("/"), **{**request.query_params, **changes})


def local(path: str) -> str:
    """`path` if it stays on this console, and else the first page."""
    return path if _LOCAL.fullmatch(path) else "/"


class Pager:
    """One page of a list. The services give only the next page's token, so the URL keeps the earlier ones."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._tokens = request.query_params.get("page", "").split()
        self.first = here(request, page=None) if self._tokens else ""
        self.previous = self._to(self._tokens[:-1]) if self._tokens else ""
        self.next = ""

    def fetch(self, call: Callable[[Any], R], asked: Any) -> R:
        asked.page_size, asked.page_token = PAGE_SIZE, "".join(self._tokens[-1:])
        found: Any = call(asked)
        if found.next_page_token:
            self.next = self._to([*self._tokens[-_STEPS_BACK:], found.next_page_token])
        return found  # type: ignore[no-any-return]

    def cut(self, whole: Sequence[R]) -> Sequence[R]:
        """This page of a list that is at hand. Its tokens are offsets."""
        token = "".join(self._tokens[-1:]) or "0"
        if not re.fullmatch("[0-9]{1,9}", token):
            raise InvalidInputError("there is no such page of this list")
        end = int(token) + PAGE_SIZE
        if end < len(whole):
            self.next = self._to([*self._tokens[-_STEPS_BACK:], str(end)])
        return whole[end - PAGE_SIZE : end]

    def _to(self, tokens: list[str]) -> str:
        return here(self._request, page=" ".join(tokens))
