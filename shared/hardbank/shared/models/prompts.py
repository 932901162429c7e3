"""The prompts: plain text files, any of which a profile's `prompts` folder can replace."""

import json
import logging
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from hardbank.shared.config.settings import suggestion
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.hashing import digest
from hardbank.shared.text_files import read_text

_log = logging.getLogger(__name__)
BUILT_IN = Path(__file__).parent.parent / "prompts"
_OPEN_GROUPS = ("solver/skills/", "writer/patterns/")  # A user may add files here.


class Prompts:
    """The prompts of one role, by their path within it, such as "skills/counting"."""

    def __init__(self, role: str, overrides: Path | None) -> None:
        own = {} if overrides is None else _checked(overrides, _built_in())
        self._texts = _of_role(role, {**_built_in(), **own})
        self.hash = digest(self._texts)
        # What the hash is, and what it was with each earlier set of built-in prompts.
        self.hashes = {self.hash, *(digest(_of_role(role, earlier | own)) for earlier in _history())}

    def __getitem__(self, name: str) -> str:
        return self._texts[name]

    def group(self, folder: str) -> dict[str, str]:
        prefix = f"{folder}/"
        return {
            name.removeprefix(prefix): text for name, text in sorted(self._texts.items()) if name.startswith(prefix)
        }


@cache
def _built_in() -> Mapping[str, str]:
    """The built-in prompts, read once, since every shard opens its solver anew."""
    return _read(BUILT_IN)


@cache
def _history() -> list[dict[str, str]]:
    """Every set of built-in prompts so far. They tell an upgrade from a change to the user's own prompts."""
    return [json.loads(path.read_bytes()) for path in (BUILT_IN / "history").glob("*.json")]


def _of_role(role: str, texts: Mapping[str, str]) -> dict[str, str]:
    return {name.removeprefix(f"{role}/"): text for name, text in texts.items() if name.startswith(f"{role}/")}


def _read(folder: Path) -> dict[str, str]:
    paths = [path.relative_to(folder) for path in folder.rglob("*.md") if not path.name.startswith(".")]
    return {path.with_suffix("").as_posix(): read_text(folder / path, None, _log.warning).strip() for path in paths}


def _checked(folder: Path, known: Mapping[str, str]) -> dict[str, str]:
    if not (texts := _read(folder)):
        raise InvalidInputError(f"{folder} holds no prompts. `hardbank prompts DIR` writes a set", reason="BAD_PROMPT")
    for name, text in texts.items():
        if name not in known and not name.startswith(_OPEN_GROUPS):
            raise InvalidInputError(
                f"{folder / name}.md is no prompt of ours. {suggestion(name, known)}", reason="BAD_PROMPT"
            )
        if not text:
            raise InvalidInputError(f"{folder / name}.md is empty", reason="BAD_PROMPT")
    return texts
