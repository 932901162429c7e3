"""The prompts: plain text files, any of which a profile's `prompts` folder can replace."""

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
        texts = dict(_built_in())
        if overrides is not None:
            texts |= _checked(overrides, texts)
        self._texts = {
            name.removeprefix(f"{role}/"): text for name, text in texts.items() if name.startswith(f"{role}/")
        }
        self.hash = digest(self._texts)

    def __getitem__(self, name: str) -> str:
        return self._texts[name]

    def group(self, folder: str) -> dict[str, str]:
        prefix = f"{folder}/"
        return {
            name.removeprefix(prefix): text for name, text in sorted(self._texts.items()) if name.startswith(prefix)
        }


@cache
def _built_in() -> Mapping[str, str]:
    """Every shard opens its solver anew."""
    return _read(BUILT_IN)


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
