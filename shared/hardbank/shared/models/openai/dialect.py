"""What one server is sent. It starts from the settings, and changes with what the server refuses."""

import re
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from hardbank.shared.models.endpoint import EndpointSettings
from hardbank.shared.models.openai import caching
from hardbank.shared.models.types import Chat

_OTHER_TOKEN_FIELD = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
_PLAINER_FORMAT = {"json_schema": "json_object", "json_object": "none"}
_OPENAI_HOSTS = (".api.openai.com", ".openai.azure.com")

_WANTS_STREAM = re.compile(r"only supports? stream|non-streaming|enable the stream|not support http call", re.I)
_STREAM = re.compile(r"\bstream(?:ing)?\b", re.I)
_BOUNDS = re.compile(r"""\bminimum\b|["'`.]maximum\b|property maximum|(?:min|max)(?:Length|Items)|exclusiveM""")
_STRICT = re.compile(r"\bstrict\b|additional_?properties", re.I)
_REASONING = re.compile(r"""reasoning_(?:content|details|text|opaque)|thinking_blocks|["'`.]reasoning["'`:]""")
_LACKING = re.compile(r"missing|passed back|required|preserved|signature", re.I)


@dataclass(frozen=True, eq=False)
class Dialect:
    """A change is never undone and there are few, so adapting always ends."""

    token_field: str
    response_format: str
    optional: dict[str, Any]  # Fields that can be left out.
    required: dict[str, Any]  # Fields without which the model would be another.
    cache_points: str = "none"
    cache_key: bool = False
    strict: bool = True
    bounds: bool = True  # Whether schemas keep their limits on numbers and lengths.
    reasoning: Literal["returned", "in_every_turn", "left_out"] = "returned"
    stream: bool = False
    stream_is_settled: bool = False
    stream_options: bool = True
    token_field_switched: bool = False
    changes: tuple[str, ...] = ()  # In words, for people. Only those that bear on answers or on the bill.

    @classmethod
    def first(cls, settings: EndpointSettings, host: str, model: str = "", temperature: float | None = None) -> Self:
        at_openai = f".{host}".endswith(_OPENAI_HOSTS)
        # Elsewhere the old name is safer: a server that wants the new one says so, but Ollama just ignores that.
        guess = "max_completion_tokens" if at_openai else "max_tokens"
        points = caching.points_for(model) if settings.cache_points == "auto" else settings.cache_points
        routes_by_key = at_openai or points == "breakpoint" or caching.is_openais(model)
        return cls(
            guess if settings.token_field == "auto" else settings.token_field,
            settings.response_format,
            optional=({} if temperature is None else {"temperature": temperature}) | settings.extra_body,
            required={"reasoning_effort": settings.reasoning_effort} if settings.reasoning_effort else {},
            cache_points=points,
            cache_key=routes_by_key and settings.cache_points != "none",
            stream=settings.reasons if settings.stream == "auto" else settings.stream,
            stream_is_settled=settings.stream != "auto",
        )

    def sampling(self, chat: Chat, max_output_tokens: int) -> dict[str, Any]:
        """The settings to send. A format is left out beside tools, where it would forbid calling them."""
        fields = {self.token_field: max_output_tokens, **self.optional, **self.required}
        if chat.schema and not chat.tools and self.response_format != "none":
            fields["response_format"] = self.response_format
        return fields

    def without(self, refused: str) -> Self | None:
        """The next thing to try after a setting was refused, if there is one."""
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

    def following(self, words: str, chat: Chat) -> Self | None:
        """The next thing to try, if a refusal's words are about the form of the request."""
        return self._streaming(words) or self._schemas(words, chat) or self._history(words, chat) or self._cache(words)

    def streamed(self) -> Self | None:
        """For a server that takes long, and whose gateway may close a silent connection."""
        return None if self.stream or self.stream_is_settled else replace(self, stream=True)

    def unstreamed(self) -> Self | None:
        return (
            replace(self, stream=False, stream_is_settled=True) if self.stream and not self.stream_is_settled else None
        )

    def without_caching(self) -> Self | None:
        if self.cache_points != "none":
            return self._changed("cache points, so they are left out", cache_points="none")
        return replace(self, cache_key=False) if self.cache_key else None

    def _streaming(self, words: str) -> Self | None:
        if not self.stream:
            wanted = not self.stream_is_settled and _WANTS_STREAM.search(words)
            return replace(self, stream=True, stream_is_settled=True) if wanted else None
        if self.stream_options and "stream_options" in words:
            return replace(self, stream_options=False)
        return self.unstreamed() if _STREAM.search(words) else None

    def _schemas(self, words: str, chat: Chat) -> Self | None:
        if not (chat.schema or chat.tools):
            return None
        if self.bounds and _BOUNDS.search(words):
            return replace(self, bounds=False)
        if self.strict and _STRICT.search(words):
            return self._changed("strict schemas, so plain ones are sent", strict=False)
        return None

    def _history(self, words: str, chat: Chat) -> Self | None:
        if self.reasoning != "returned" or not _REASONING.search(words):
            return None
        if _LACKING.search(words):  # A turn that was stored without its reasoning, or that had none.
            return replace(self, reasoning="in_every_turn") if "reasoning_content" in words else None
        return replace(self, reasoning="left_out") if any(each.vendor_state for each in chat.messages) else None

    def _cache(self, words: str) -> Self | None:
        if self.cache_key and "prompt_cache_key" in words:
            return replace(self, cache_key=False)
        return self.without_caching() if "cache_control" in words or "prompt_cache_" in words else None

    def _changed(self, what: str, **fields: Any) -> Self:
        return replace(self, changes=(*self.changes, f"the server refused {what}"), **fields)
