"""The settings of a model's endpoint. docs/endpoints.md describes them."""

from typing import Annotated, Any, Literal

import pydantic
from pydantic import BeforeValidator, Field, JsonValue, PlainSerializer

_SERVER_DEFAULT = "default"
_SET_BY_US = {
    *("model", "messages", "tools", "stream", "n"),
    *("temperature", "response_format", "max_tokens", "max_completion_tokens"),
}


def _no_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("should be a number, not true or false")
    return value


Integer = Annotated[int, BeforeValidator(_no_boolean)]
Number = Annotated[float, BeforeValidator(_no_boolean), Field(allow_inf_nan=False)]
# In the config a null means "not set", so "send no temperature" needs a word of its own, also in a dump.
_Temperature = Annotated[
    Annotated[Number, Field(ge=0, le=2)] | None,
    BeforeValidator(lambda value: None if value == _SERVER_DEFAULT else value),
    PlainSerializer(lambda value: _SERVER_DEFAULT if value is None else value),
]


class EndpointSettings(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(frozen=True)

    base_url: str = ""
    api_key_env: str = ""
    temperature: _Temperature = 0.0
    max_output_tokens: Integer = Field(default=4096, ge=1)
    token_field: Literal["auto", "max_tokens", "max_completion_tokens"] = "auto"
    response_format: Literal["json_schema", "json_object", "none"] = "json_schema"
    max_images: Integer | None = Field(default=None, ge=0)
    image_detail: Literal["auto", "low", "high"] = "auto"
    max_request_mb: Number | None = Field(default=None, gt=0)
    max_wait_seconds: Number = Field(default=300.0, gt=0, le=24 * 3600)
    extra_body: dict[str, JsonValue] = {}

    @pydantic.field_validator("extra_body")
    @classmethod
    def _leaves_our_fields(cls, fields: dict[str, JsonValue]) -> dict[str, JsonValue]:
        if ours := sorted(fields.keys() & _SET_BY_US):
            raise ValueError(f"hardbank sets {', '.join(ours)} itself")
        return fields

    def identity(self, base_url: str) -> dict[str, Any]:
        """All that can change an answer, given the base URL in force. It never holds the key."""
        return {
            "base_url": base_url,
            "temperature": self.temperature,
            "max_output_tokens": self.max_output_tokens,
            "token_field": self.token_field,
            "response_format": self.response_format,
            "max_images": self.max_images,
            "image_detail": self.image_detail,
            "extra_body": self.extra_body,
        }
