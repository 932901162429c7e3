"""The patterns of `--video-pattern`, which accept a video whose path is not just its id."""

import re
from collections.abc import Iterator

from hardbank.clients.formats.materials.listing import parts_of
from hardbank.shared import wording
from hardbank.shared.errors import InvalidInputError

_PLACE = re.compile(r"\{(id|name)\}")
_MAX_STARS = 3


class Pattern:
    """The end of a path, less its extension. `{id}` is the id, `{name}` its last part, and `*` any text in a name."""

    def __init__(self, text: str) -> None:
        pieces = _PLACE.split("/".join(parts_of(text)))
        if len(pieces) != 3 or re.search(r"[{}]", pieces[0] + pieces[2]) or text.count("*") > _MAX_STARS:
            raise InvalidInputError(
                f"{wording.option('--video-pattern')} takes one {{id}} or {{name}} and up to {_MAX_STARS} stars, "
                f"as in {wording.quoted('{id}_*')} or {wording.quoted('train/{name}')}, not '{text[:200]}'",
                reason="BAD_SETTING",
            )
        before, place, after = pieces
        self.by_name = place == "name"
        self._before = re.compile(f"(?:^|/){_regex(before)}\\Z")
        self._after = re.compile(_regex(after))
        self._open_start, self._open_end = before.endswith("*"), after.startswith("*")

    def ids_in(self, path: str) -> Iterator[str]:
        """The stretches of a path that could stand in the pattern's place, the longest first."""
        places = range(len(path) + 1)
        starts = [
            at for at in places if self._before.search(path, 0, at) and not (self._open_start and _cuts(path, at))
        ]
        ends = [at for at in places if self._after.fullmatch(path, at) and not (self._open_end and _cuts(path, at))]
        found = (path[start:end] for start in starts for end in ends if start < end)
        yield from sorted((each for each in found if not (self.by_name and "/" in each)), key=len, reverse=True)


def loose(name: str) -> str:
    """The same for names that differ in case, or in the leading zeros that a spreadsheet drops."""
    return name.lstrip("0") or "0" if name.isdigit() else name.casefold()


def _regex(glob: str) -> str:
    return "[^/]*".join(map(re.escape, glob.split("*")))


def _cuts(path: str, at: int) -> bool:
    """A star never takes part of a word, or `{id}*` would give v1 the video of v10."""
    return 0 < at < len(path) and path[at - 1].isalnum() and path[at].isalnum()
