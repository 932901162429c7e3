"""The provider for servers that speak OpenAI's audio transcriptions. Its completion's text is a Transcript."""

import json
import math
import re
from typing import Any
from urllib.parse import urlsplit

import aiohttp
from pydantic import BaseModel
from yarl import URL

from hardbank.shared.http import read_body
from hardbank.shared.limits import MAX_TEXT_LENGTH
from hardbank.shared.models.failure import Cause, Failure
from hardbank.shared.models.openai.failures import classify
from hardbank.shared.models.openai.provider import OpenAIProvider
from hardbank.shared.models.openai.response import as_map
from hardbank.shared.models.tokens import AUDIO_TOKENS_A_SECOND, text_tokens
from hardbank.shared.models.types import Chat, Completion

_PATH = "/audio/transcriptions"
_MAX_REPLY_BYTES = 4 * 1024 * 1024
_ABOUT_FORMAT = re.compile(rb"verbose_json|response_format")
_NOT_SPEECH = re.compile(r"<\|[^<>]{0,40}\|>|[\[(] ?(?:blank_audio|silence|no speech) ?[\])]|\x00", re.IGNORECASE)
_WINDOW_SECONDS = 30  # Whisper pads sound to this, and its times may run into the padding.


class Transcript(BaseModel):
    lines: list[tuple[float, float, str]]  # Start, end and text. Times count from the start of the sound.
    is_timed: bool = True  # If not, its one line spans the whole sound.
    is_blank: bool = False  # The server gave no text at all, not even any that was then dropped.


class TranscriptionProvider(OpenAIProvider):
    operation = "transcribe"
    _format = "verbose_json"

    def identity(self) -> dict[str, Any]:
        return {"base_url": self.address.base_url, "fields": self._fields()}

    async def send(self, chat: Chat) -> Completion | Failure:
        assert chat.audio is not None
        used = self._format
        form = aiohttp.FormData([("model", self.model), ("response_format", used), *self._fields()])
        form.add_field("file", chat.audio.wav, filename="speech.wav", content_type="audio/wav")
        address, base = self.address, urlsplit(self.address.base_url)
        url = URL(base._replace(path=base.path.rstrip("/").removesuffix(_PATH) + _PATH, fragment="").geturl())
        headers = {"authorization": f"Bearer {address.key}"} if address.key else {}
        headers |= {name.lower(): value for name, value in address.headers}
        async with self.session.post(
            url, data=form, headers=headers, proxy=address.proxy, allow_redirects=False
        ) as response:
            body = await read_body(response, _MAX_REPLY_BYTES)
        if body is None:
            return Failure(Cause.REFUSED, f"its reply is larger than {_MAX_REPLY_BYTES >> 20} MiB")
        if response.status == 200 and (completion := read_transcription(_decoded(body), chat.audio.seconds)):
            return completion
        if response.status in (400, 422, 500, 501) and used != "json" and _ABOUT_FORMAT.search(body):
            self._format = "json"
            return Failure(Cause.ADAPTED, "it does not take verbose_json")
        return classify(response.status, response.headers, body, ())

    def _fields(self) -> list[tuple[str, str]]:
        """The profile's own fields, such as `language`. A list is sent as the SDK sends it."""
        fields = dict(self.settings.extra_body)
        if self.settings.temperature_is_set:
            fields["temperature"] = self.settings.temperature
        return [
            (f"{name}[]" if isinstance(value, list) else name, each if isinstance(each, str) else json.dumps(each))
            for name, value in fields.items()
            for each in (value if isinstance(value, list) else [value])
            if each is not None
        ]


def read_transcription(document: Any, seconds: float) -> Completion | None:
    """None when the document is no transcription. `seconds` is the length of the sound."""
    document = as_map(document)
    segments = [as_map(each) for each in listed] if isinstance(listed := document.get("segments"), list) else []
    if document.get("error") or not (isinstance(document.get("text"), str) or segments):
        return None
    in_segments = " ".join(_words(segment.get("text")) for segment in segments).strip()
    text = _words(document.get("text")) or in_segments
    is_blank = not (in_segments or str(document.get("text") or "").strip())
    if _letters(in_segments) < 0.9 * _letters(text):  # None were given, or they leave words out.
        segments = []
    spoken = [segment for segment in segments if _words(segment.get("text")) and not _is_silence(segment)]
    if all(_has_times(segment, seconds) for segment in spoken) and (segments or not text):
        times = [(_number(each["start"]), min(_number(each["end"]), seconds), _words(each["text"])) for each in spoken]
        transcript = Transcript(lines=[line for line in times if line[0] < seconds], is_blank=is_blank)
    else:
        said = " ".join(_words(segment["text"]) for segment in spoken) or text
        transcript = Transcript(lines=[(0, seconds, said[:MAX_TEXT_LENGTH])], is_timed=False)
    usage = as_map(document.get("usage"))
    read = _count(usage.get("input_tokens") or usage.get("prompt_tokens"))
    written = _count(usage.get("output_tokens") or usage.get("completion_tokens"))
    return Completion(
        text=transcript.model_dump_json(),
        ending="finished",
        input_tokens=read or math.ceil(seconds * AUDIO_TOKENS_A_SECOND),
        output_tokens=written or text_tokens(text),
        usage_estimated=not read,
    )


def _decoded(body: bytes) -> Any:
    try:
        return json.loads(body.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None


def _words(text: Any) -> str:
    """Empty when it holds no word."""
    if not isinstance(text, str):
        return ""
    words = " ".join(_NOT_SPEECH.sub(" ", text.encode(errors="replace").decode()).split())
    return words[:MAX_TEXT_LENGTH] if _letters(words) else ""


def _letters(text: str) -> int:
    return sum(map(str.isalnum, text))


def _is_silence(segment: dict[str, Any]) -> bool:
    """Whisper's own rule: it doubts that there is speech, and is unsure of the words."""
    return _number(segment.get("no_speech_prob")) > 0.6 and _number(segment.get("avg_logprob")) < -1


def _has_times(segment: dict[str, Any], seconds: float) -> bool:
    """Some servers give nulls or zeros, or count in another unit."""
    start, end = _number(segment.get("start")), _number(segment.get("end"))
    return 0 <= start <= end <= seconds + _WINDOW_SECONDS and end > 0


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def _count(value: Any) -> int:
    return int(number) if 0 < (number := _number(value)) < 2**31 else 0
