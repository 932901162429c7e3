"""The paths and models that a tool call may name. The model behind it may be acting on text that it read."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from hardbank.shared.access.addresses import profile_name
from hardbank.shared.config.profiles import LEADERBOARD, RECORDED
from hardbank.shared.config.settings import HardbankSection
from hardbank.shared.domain.lineage import split_reference
from hardbank.shared.errors import InvalidInputError, NotAllowedError
from hardbank.v1.question_pb2 import Bank


class PathPolicy:
    def __init__(self, roots: Sequence[Path], config: HardbankSection) -> None:
        """With no `roots` it allows the current folder, unless that is the user's home folder or one above it."""
        here = Path.cwd()
        self._roots = [root.expanduser().resolve() for root in roots]
        if missing := [root for root in self._roots if not root.is_dir()]:
            raise InvalidInputError(f"--root {missing[0]} is not a folder")
        if not roots and not Path.home().resolve().is_relative_to(here):
            self._roots = [here]
        self._home = config.home.resolve()
        self._profiles = config.profiles.keys()

    def path(self, given: str) -> Path:
        """A file or folder below a root, with no link in it that leads out. A relative path starts at the first."""
        if not self._roots:
            raise NotAllowedError("no folder is open to these tools; start `hardbank mcp` with --root DIR")
        if "\0" in given:
            raise InvalidInputError("a path cannot hold a null character")
        path = self._roots[0] / given
        self._check(path, given, set())
        return path

    def bank(self, given: str) -> Path | Bank:
        """A stored bank for NAME@N or NAME@latest, unless there is a file of that name within reach."""
        if split_reference(given):
            with suppress(NotAllowedError):
                if os.path.exists(path := self.path(given)):  # noqa: PTH110 (Path.exists can raise)
                    return path
            return Bank(bank_id=given)  # Unlike text, this is never taken for a path.
        return self.path(given)

    def model(self, name: str | None) -> str | None:
        """Checks a model's name. An address would let the caller send the bank, or the user's API key, anywhere."""
        if name is None or ":" not in name or profile_name(name) in self._profiles:
            return name
        for kind in (RECORDED, LEADERBOARD):
            if name.startswith(kind):
                return f"{kind}{self.path(name.removeprefix(kind))}"
        raise NotAllowedError(
            "name local, a profile, recorded:FILE or leaderboard:PATH. These tools take no model's address"
        )

    def models(self, names: str | Sequence[str] | None) -> list[str] | None:
        if names is None:
            return None
        return [self.model(name) or "" for name in ([names] if isinstance(names, str) else names)]

    def _check(self, path: Path, given: str, seen: set[Path]) -> None:
        real = Path(os.path.realpath(path))
        below = [real.relative_to(root) for root in self._roots if real.is_relative_to(root)]
        if real.is_relative_to(self._home) or not any(_is_visible(each) for each in below):
            # The same words whether or not the file exists.
            raise NotAllowedError(
                f'"{given}" is, or holds, something that is hidden or outside {", ".join(map(str, self._roots))}',
                reason="OUT_OF_REACH",
            )
        if real not in seen and os.path.isdir(real):  # noqa: PTH112 (Path.is_dir raises for a name that is too long)
            seen.add(real)
            with os.scandir(real) as entries:
                inner = [each for each in entries if each.is_symlink() or each.is_dir()]
            for entry in inner:
                if not entry.name.startswith("."):  # The readers pass over these.
                    self._check(Path(entry.path), given, seen)


def _is_visible(relative: Path) -> bool:
    return not any(part.startswith(".") for part in relative.parts)
