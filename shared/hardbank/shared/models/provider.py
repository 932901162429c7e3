"""What a provider implements: one try at one call to a vendor's API. The providers are listed in `registry`.

ModelClient adds the time-out, throttle, retries and spans, and Model the call store, caps and fingerprint.
"""

from abc import ABC, abstractmethod
from typing import IO, Any, ClassVar

import aiohttp

from hardbank.shared.models.address import Address
from hardbank.shared.models.batches.api import BatchApi, Reply
from hardbank.shared.models.endpoint import EndpointSettings
from hardbank.shared.models.failure import Cause, Failure
from hardbank.shared.models.types import Chat, Completion, Upload


class Provider(ABC):
    """One model at one address, under one set of settings."""

    default_url: ClassVar[str]
    operation: ClassVar[str] = "chat"  # OpenTelemetry's gen_ai.operation.name.
    max_video_bytes: ClassVar[int] = 0  # A provider that takes whole videos sets it, and has the three video methods.

    def __init__(
        self, model: str, settings: EndpointSettings, address: Address, session: aiohttp.ClientSession
    ) -> None:
        self.model = model
        self.settings = settings
        self.address = address
        self.session = session
        self.telemetry_name = address.kind  # OpenTelemetry's gen_ai.provider.name.
        self.may_cut_prompts = False  # Whether the server might shorten a long prompt, and not refuse it.
        self.adaptations: tuple[str, ...] = ()  # What is sent otherwise than the settings say, and why.
        self.left_out: frozenset[str] = frozenset()  # The settings that the server refused, and is sent no more.

    @property
    def temperature(self) -> float | None:
        """The temperature to send, or None for none."""
        return self.settings.temperature if self.settings.temperature_is_set else self.default_temperature()

    def default_temperature(self) -> float | None:
        """For a profile that sets none. Reasoning models refuse 0, or go round in circles with it."""
        return None if self.settings.reasons else 0.0

    def identity(self) -> dict[str, Any]:
        """All that can change an answer. It is part of the model's fingerprint."""
        return self.settings.identity(self.address.base_url) | {"temperature": self.temperature}

    @abstractmethod
    async def send(self, chat: Chat) -> Completion | Failure:
        """Makes one try, and never a second. It may let aiohttp's errors pass, which count as an outage."""

    async def list_models(self) -> list[str] | Failure:
        """The endpoint's models, for `hardbank doctor`. It must cost nothing."""
        return Failure(Cause.REFUSED, "its provider has no listing")

    def batch_api(self) -> BatchApi | None:
        """The vendor's batch API. A provider that gives one also implements the next two methods."""
        return None

    async def batch_request(self, chat: Chat) -> tuple[bytes, dict[str, Any]]:
        """The body that `send` would post, as JSON on one line, and the settings in it, as in Completion.sent."""
        raise NotImplementedError

    async def batch_reply(self, reply: Reply, sent: dict[str, Any]) -> Completion | Failure:
        """Reads the reply to such a request, maybe in another process."""
        raise NotImplementedError

    def adapt_to(self, failure: Failure, chat: Chat) -> None:
        """Learns from a request that was refused in a batch, as `send` would, so that the next may differ."""
        return

    def video_tokens(self, seconds: float, fps: float) -> int:
        """About what a stretch of video costs, with its sound."""
        raise NotImplementedError

    async def upload_video(self, file: IO[bytes], content_type: str) -> Upload | Failure:
        """Makes one try."""
        raise NotImplementedError

    async def video_is_ready(self, upload: Upload) -> bool | Failure:
        """Makes one try. False while it is processed, VIDEO_GONE once it is lost, and REFUSED if it was no use."""
        raise NotImplementedError
