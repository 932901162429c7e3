"""What a user can declare about the materials, where their files do not say it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from hardbank.clients.formats.materials.patterns import Pattern
from hardbank.shared import wording
from hardbank.shared.config.settings import HardbankSection
from hardbank.shared.errors import InvalidInputError

_LEAST_RATE, _MOST_RATE = 0.001, 1000


@dataclass(frozen=True)
class MaterialSettings:
    patterns: tuple[Pattern, ...] = ()
    frame_rate: float | None = None
    allow_text_only: bool = False
    ask_anyway: bool = False

    @classmethod
    def of(cls, options: Mapping[str, Any], config: HardbankSection) -> Self:
        """The SDK's options, or the flags of the same names, laid over the config."""
        patterns, rate, text_only = (
            getattr(config, name) if options.get(name) in (None, [], ()) else options[name]
            for name in ("video_patterns", "frame_rate", "allow_text_only")
        )
        if rate is not None and not _LEAST_RATE <= rate <= _MOST_RATE:
            message = f"{wording.option('--frame-rate')} must be from {_LEAST_RATE} to {_MOST_RATE}"
            raise InvalidInputError(message, reason="BAD_SETTING")
        anyway = bool(options.get("ask_anyway"))
        parsed = tuple(map(Pattern, [patterns] if isinstance(patterns, str) else patterns))
        return cls(parsed, rate, text_only or anyway, anyway)


DEFAULTS = MaterialSettings()
