"""What goes to a model, and what comes back."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, Field

Ending = Literal["finished", "truncated", "refused", "unfinished"]

MORE_ROOM = 4  # Times the output limit, for a try after a reply that was cut off.


@dataclass(frozen=True, repr=False)
class Image:
    data: bytes
    media_type: str = "image/jpeg"


@dataclass(frozen=True, repr=False)
class Audio:
    wav: bytes
    seconds: float


@dataclass(frozen=True)
class Upload:
    """A video file that a vendor holds."""

    name: str
    uri: str
    media_type: str
    expires: float  # In seconds since 1970.


@dataclass(frozen=True)
class Video:
    """The stretch of an upload that a model is shown, in seconds, with its sound."""

    upload: Upload
    start: float
    end: float
    fps: float
    whole: bool  # Whether that is all of it.


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: str
    extra: str = ""  # JSON that the server wants back with the call, such as Gemini's thought signature.


@dataclass(frozen=True)
class Message:
    role: Literal["system", "user", "assistant", "tool"]
    parts: tuple[str | Image, ...]
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str = ""
    vendor_state: str = ""  # That of the Completion which an assistant's message repeats.
    # Later requests repeat all that comes before and this many of its parts, so a vendor should cache up to there.
    cached_parts: int = 0


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: type[BaseModel]


@dataclass(frozen=True)
class Chat:
    messages: tuple[Message, ...]
    tools: tuple[Tool, ...] = ()
    schema: type[BaseModel] | None = None
    max_output_tokens: int | None = None  # Takes the place of the endpoint's setting.
    cache_key: str = ""  # The same for requests that start alike. Some vendors route by it.
    audio: Audio | None = None  # For a transcriber, in place of messages.
    memo: str = ""  # Never sent. It is stored with the reply, for a caller that must know how it asked.
    video: Video | None = None  # It is shown before all else that the user says.

    def count_images(self) -> int:
        return sum(isinstance(part, Image) for message in self.messages for part in message.parts)


@dataclass(frozen=True)
class Rehearsal:
    """What a role will send beyond one turn of text and frames, for the preflight to try."""

    tools: tuple[Tool, ...] = ()
    schemas: tuple[type[BaseModel], ...] = ()  # Asked for in a later turn, unless native tool calls work.
    context_tokens: int = 0


class Completion(BaseModel):
    """A model's reply. Only a finished one holds an answer or tool calls. The text of any other is for the record."""

    text: str = ""  # Without reasoning.
    tool_calls: list[ToolCall] = []
    ending: Ending
    input_tokens: int = 0  # Cached tokens included.
    output_tokens: int = 0  # Reasoning tokens included.
    cached_tokens: int = 0  # Read from the vendor's cache.
    cache_write_tokens: int = 0  # Written to it. They are counted within the input too.
    reasoning_tokens: int = 0
    usage_estimated: bool = False
    model: str = ""  # As the server names it.
    response_id: str = ""
    batch_id: str = ""  # The vendor's, for a reply that came in a batch.
    sent: dict[str, Any] = {}  # The sampling settings of the request that was answered.
    vendor_state: str = ""  # What the vendor wants back with this reply, such as its reasoning. Opaque.
    memo: str = ""  # Its Chat's.
    flaw: str = Field(default="", exclude=True)  # Why it must not be used, though it was paid for.

    @property
    def length(self) -> int:
        return len(self.text) + sum(len(call.arguments) for call in self.tool_calls)

    @property
    def is_empty(self) -> bool:
        """Whether it holds nothing and gives no cause for that, as from a server in trouble."""
        return not self.transcript and self.ending in ("finished", "unfinished")

    @property
    def transcript(self) -> str:
        """Its text, and then its tool calls."""
        if not self.tool_calls:
            return self.text.strip()
        return " ".join([self.text, *(f"{call.name} {call.arguments}" for call in self.tool_calls)]).strip()
