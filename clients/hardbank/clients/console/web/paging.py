"""One page of a list. The services give only the next page's token, so the URL keeps the earlier ones."""

from collections.abc import Callable
from typing import Any, TypeVar

from starlette.requests import Request

from hardbank.clients.console.web.links import here

R = TypeVar("R")

PAGE_SIZE = 50
_STEPS_BACK = 20


class Pager:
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

    def _to(self, tokens: list[str]) -> str:
        return here(self._request, page=" ".join(tokens))
