"""The optional fields that a server is sent, and how they change when it refuses one."""

from dataclasses import dataclass, replace
from typing import Any, Self

from hardbank.shared.models.endpoint import EndpointSettings
from hardbank.shared.models.types import Chat

_OTHER_TOKEN_FIELD = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
_PLAINER_FORMAT = {"json_schema": "json_object", "json_object": "none"}
_OPENAI_HOSTS = (".api.openai.com", ".openai.azure.com")


@dataclass(frozen=True, eq=False)
class Dialect:
    """The fields that one server is sent. A change is never undone and there are few, so adapting always ends."""

    token_field: str
    response_format: str
    optional: dict[str, Any]  # Fields that can be left out.
    token_field_switched: bool = False
    changes: tuple[str, ...] = ()  # In words, for people.

    @classmethod
    def first(cls, settings: EndpointSettings, host: str) -> Self:
        # Elsewhere the old name is safer: a server that wants the new one says so, but Ollama just ignores that.
        guess = "max_completion_tokens" if f".{host}".endswith(_OPENAI_HOSTS) else "max_tokens"
        temperature = {} if settings.temperature is None else {"temperature": settings.temperature}
        return cls(
            guess if settings.token_field == "auto" else settings.token_field,
            settings.response_format,
            temperature | settings.extra_body,
        )

    def sampling(self, chat: Chat, max_output_tokens: int) -> dict[str, Any]:
        """The settings to send. A format is left out beside tools, where it would forbid calling them."""
        fields = {self.token_field: max_output_tokens, **self.optional}
        if chat.schema and not chat.tools and self.response_format != "none":
            fields["response_format"] = self.response_format
        return fields

    def without(self, refused: str) -> Self | None:
        """The next thing to try, if there is one."""
        if refused == self.token_field and not self.token_field_switched:
            other = _OTHER_TOKEN_FIELD[refused]
            return self._changed(f"{refused}, so {other} is sent", token_field=other, token_field_switched=True)
        if refused == "response_format" and (plainer := _PLAINER_FORMAT.get(self.response_format)):
            return self._changed(f"{refused} {self.response_format}, so {plainer} is sent", response_format=plainer)
        if refused in self.optional:
            effect = ". Answers are now samples, and a changed one may be noise" if refused == "temperature" else ""
            kept = {name: value for name, value in self.optional.items() if name != refused}
            return self._changed(f"{refused}, so it is left out{effect}", optional=kept)
        return None

    def _changed(self, what: str, **fields: Any) -> Self:
        return replace(self, changes=(*self.changes, f"the server refused {what}"), **fields)
