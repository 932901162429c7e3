"""Where a vendor's API is, and what goes with every request to it."""

import re
from abc import abstractmethod
from typing import ClassVar

import aiohttp
from yarl import URL

from hardbank.shared.models.address import Address
from hardbank.shared.models.endpoint import EndpointSettings
from hardbank.shared.models.provider import Provider


class VendorApi(Provider):
    vendor_name: ClassVar[str]  # OpenTelemetry's.
    endings: ClassVar[re.Pattern[str]]  # What people add to the base URL, and the vendor's SDK adds itself.
    older_models: ClassVar[re.Pattern[str] | None] = None  # Those that work well at temperature 0.

    def __init__(
        self, model: str, settings: EndpointSettings, address: Address, session: aiohttp.ClientSession
    ) -> None:
        super().__init__(model, settings, address, session)
        self.telemetry_name = self.vendor_name
        url = URL(address.base_url)
        self.query = dict(url.query)  # Such as Azure's api-version.
        self.root = str(url.with_path(self.endings.sub("", url.path.rstrip("/")))).rstrip("/")

    @abstractmethod
    def key_headers(self) -> dict[str, str]:
        """The headers that carry the key."""

    @property
    def headers(self) -> dict[str, str]:
        key = self.key_headers() if self.address.key else {}
        return {name.lower(): value for name, value in (*key.items(), *self.address.headers)}

    @property
    def is_older_model(self) -> bool:
        return bool(self.older_models and self.older_models.match(self.model))

    def default_temperature(self) -> float | None:
        return super().default_temperature() if self.is_older_model else None
