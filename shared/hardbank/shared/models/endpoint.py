"""The settings of a model's endpoint. docs/endpoints.md describes them."""

import re
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import BeforeValidator, Field, JsonValue, PlainSerializer

_SERVER_DEFAULT = "default"
_SET_BY_US = {
    *("model", "messages", "tools", "stream", "n"),
    *("temperature", "response_format", "max_tokens", "max_completion_tokens"),
}
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_VARIABLE_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_OF_REASONING = re.compile(r"reason|think")
_HEADERS_SET_BY_US = {"content-length", "content-type", "transfer-encoding"}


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
    headers_env: dict[str, str] = {}  # For each header, the variable that holds its value.
    temperature: _Temperature = 0.0
    reasoning_effort: str | None = Field(default=None, pattern=r"^[a-z_]{1,20}$")  # Vendors keep adding levels.
    max_output_tokens: Integer = Field(default=4096, ge=1)
    token_field: Literal["auto", "max_tokens", "max_completion_tokens"] = "auto"
    response_format: Literal["json_schema", "json_object", "none"] = "json_schema"
    max_images: Integer | None = Field(default=None, ge=0)
    image_detail: Literal["auto", "low", "high"] = "auto"
    max_request_mb: Number | None = Field(default=None, gt=0)
    max_wait_seconds: Number = Field(default=300.0, gt=0, le=24 * 3600)
    stream: Literal["auto"] | bool = "auto"
    cache_points: Literal["auto", "cache_control", "breakpoint", "none"] = "auto"
    extra_body: dict[str, JsonValue] = {}

    @pydantic.field_validator("extra_body")
    @classmethod
    def _leaves_our_fields(cls, fields: dict[str, JsonValue]) -> dict[str, JsonValue]:
        if ours := sorted(fields.keys() & _SET_BY_US):
            raise ValueError(f"hardbank sets {', '.join(ours)} itself")
        return fields

    @pydantic.field_validator("headers_env")
    @classmethod
    def _names_headers_and_variables(cls, headers: dict[str, str]) -> dict[str, str]:
        """A wrong entry is not repeated, since it may be the secret itself."""
        if not all(map(_HEADER_NAME.fullmatch, headers)) or not all(map(_VARIABLE_NAME.fullmatch, headers.values())):
            raise ValueError("should name headers and the variables that hold them, as in {api-key: AZURE_KEY}")
        if ours := sorted(name for name in headers if name.lower() in _HEADERS_SET_BY_US):
            raise ValueError(f"hardbank sets {', '.join(ours)} itself")
        return headers

    @pydantic.model_validator(mode="after")
    def _has_one_effort(self) -> Self:
        if self.reasoning_effort and "reasoning_effort" in self.extra_body:
            raise ValueError("reasoning_effort is also in extra_body. Remove it there")
        return self

    @pydantic.model_serializer(mode="wrap")
    def _keeps_temperature_unset(self, dump: pydantic.SerializerFunctionWrapHandler) -> dict[str, Any]:
        fields: dict[str, Any] = dump(self)
        return {name: value for name, value in fields.items() if name != "temperature" or self.temperature_is_set}

    @property
    def temperature_is_set(self) -> bool:
        """Whether the user chose it. If not, the provider does: see Provider.temperature."""
        return "temperature" in self.model_fields_set

    @property
    def reasons(self) -> bool:
        """Whether the model is asked to reason."""
        return self.reasoning_effort not in (None, "none")

    @property
    def reasoning_fields(self) -> set[str]:
        """Those of `extra_body` that set how the model reasons. Each vendor has its own."""
        return {name for name, value in self.extra_body.items() if _OF_REASONING.search(f"{name} {value}")}

    def identity(self, base_url: str) -> dict[str, Any]:
        """All that can change an answer, given the base URL in force. It never holds the key or a header."""
        return {
            **({"reasoning_effort": self.reasoning_effort} if self.reasoning_effort else {}),
            "base_url": base_url,
            "temperature": self.temperature,
            "max_output_tokens": self.max_output_tokens,
            "token_field": self.token_field,
            "response_format": self.response_format,
            "max_images": self.max_images,
            "image_detail": self.image_detail,
            "extra_body": self.extra_body,
        }
