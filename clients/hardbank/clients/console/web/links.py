"""Addresses of pages. Users' ids and names can hold any character, so they go in the query."""

import re
from urllib.parse import quote, urlencode

from starlette.requests import Request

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
