"""Where the services keep their tables."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from hardbank.shared.config.settings import HardbankSection


@dataclass(frozen=True)
class Storage:
    """SQLite files in the home, or one PostgreSQL database that other processes share."""

    home: Path
    url: str | None = field(default=None, repr=False)

    @classmethod
    def of(cls, config: HardbankSection) -> Self:
        return cls(config.home.absolute(), config.database_url.get_secret_value() if config.database_url else None)
