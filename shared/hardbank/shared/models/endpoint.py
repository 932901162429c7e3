"""The settings of an OpenAI-compatible endpoint. docs/endpoints.md describes them."""

import os
from typing import Annotated, Any, Literal

import pydantic
from pydantic import BeforeValidator, Field, JsonValue, PlainSerializer

_OPENAI = "https://api.openai.com/v1"
_SERVER_DEFAULT = "default"
_SET_BY_US = {
    *("model", "messages", "tools", "stream", "n"),
    *("temperature", "response_format", "max_tokens", "max_completion_tokens"),
}


def _no_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("should be a number, not true or false")
    return value


_Count = Annotated[int, BeforeValidator(_no_boolean)]
_Number = Annotated[float, BeforeValidator(_no_boolean), Field(allow_inf_nan=False)]
# In the config a null means "not set", so "send no temperature" needs a word of its own, also in a dump.
_Temperature = Annotated[
    Annotated[_Number, Field(ge=0, le=2)] | None,
    BeforeValidator(lambda value: None if value == _SERVER_DEFAULT else value),
    PlainSerializer(lambda value: _SERVER_DEFAULT if value is None else value),
]


class EndpointSettings(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(frozen=True)

    base_url: str = ""
    api_key_env: str = ""
    temperature: _Temperature = 0.0
    max_output_tokens: _Count = Field(default=4096, ge=1)
    token_field: Literal["auto", "max_tokens", "max_completion_tokens"] = "auto"
    response_format: Literal["json_schema", "json_object", "none"] = "json_schema"
    max_images: _Count | None = Field(default=None, ge=0)
    image_detail: Literal["auto", "low", "high"] = "auto"
    max_request_mb: _Number | None = Field(default=None, gt=0)
    max_wait_seconds: _Number = Field(default=300.0, gt=0, le=24 * 3600)
    extra_body: dict[str, JsonValue] = {}

    @pydantic.field_validator("extra_body")
    @classmethod
    def _leaves_our_fields(cls, fields: dict[str, JsonValue]) -> dict[str, JsonValue]:
        if ours := sorted(fields.keys() & _SET_BY_US):
            raise ValueError(f"hardbank sets {', '.join(ours)} itself")
        return fields

    def url(self) -> str:
        """The base URL in force. `address.locate` checks it."""
        return (self.base_url or os.environ.get("OPENAI_BASE_URL", "").strip() or _OPENAI).strip().rstrip("/")

    def key_variable(self) -> str:
        return self.api_key_env or "OPENAI_API_KEY"

    def identity(self) -> dict[str, Any]:
        """All that can change an answer, and never the key."""
        return {
            "base_url": self.url(),
            "temperature": self.temperature,
            "max_output_tokens": self.max_output_tokens,
            "token_field": self.token_field,
            "response_format": self.response_format,
            "max_images": self.max_images,
            "image_detail": self.image_detail,
            "extra_body": self.extra_body,
        }
