"""Tells from an error response what went wrong. Servers share few codes, so much rests on their wording."""

import json
import re
from collections.abc import Collection, Mapping
from typing import Any

from hardbank.shared.http import retry_after
from hardbank.shared.models.failure import Cause, Failure
from hardbank.shared.models.openai.response import GAVE_UP, as_map


def _pattern(*choices: str) -> re.Pattern[str]:
    return re.compile("|".join(choices), re.IGNORECASE)


_MAX_READ = 16 * 1024
_TRANSIENT = (408, 409, 425)
# Not the bare words "quota" and "billing": Gemini's and OpenAI's rate limits use them too.
_SPENT = _pattern(
    r"insufficient[_ ](?:quota|credits?|balance|funds)",
    r"billing_(?:hard_limit|not_active|error)",
    r"credit balance is too low",
    r"reached your .{0,40}usage limits?",
    r"spend(?:ing)?[_ ](?:limit|cap)",
    r"monthly .{0,30}(?:limit|cap|quota|threshold)",
    r"budget has been exceeded",
    r"arrearage|free allocated quota",
)
# DashScope gives its limit on tokens a minute the code, and at times the words, of OpenAI's spent credit.
_PER_MINUTE = _pattern(r"#token-limit|#rate-limit|(?<!free )allocated quota exceeded")
_NEVER_CLEARS = _pattern(r"per[ _-]?day", r"\blimit:? 0(?![\d.]\d|\d)", r'"quotaValue": "0"')
_BAD_KEY = _pattern(r"api[_ ]key[_ ](?:not valid|invalid|expired)", r"(?:invalid|incorrect|pass a valid)[_ ]api[_ ]key")
_NO_MODEL = _pattern(
    r'model_not_found|"model: ',
    r"\bmodel\b.{0,120}(?:not found|not exist)",
    r"(?:unknown|invalid|no such) model",
    r"not a valid model",
)
_OVERFLOW = _pattern(
    r"context_length_exceeded|exceed_context_size",
    r"maximum (?:context|model) length",
    r"exceeds? .{0,40}context",
    r"context (?:length|window) .{0,20}exceeded",
    r"(?:prompt|input) is too long",
    r"input token count|range of input length|input length .{0,40}exceeds",
    r"longer than the (?:model's |maximum )?(?:context|model) length",
    r"request[_ ]too[_ ]large",
)
_CUT_OFF = _pattern(r"output limit was reached")
_FILTERED = _pattern(
    r"content_filter|content_policy|content management policy|invalid_prompt|\bflagged\b|data_?inspection_?failed"
)
_TOOLS_OR_REASONING = _pattern(r"tools with reasoning")
_BUSY = _pattern(r"\bbusy\b|overloaded|pending requests|queue is full|too many")
_CROWDED = _pattern("context size has been exceeded")  # llama.cpp, when calls that each fit share one context.
_UNSUPPORTED = _pattern(
    r"support|requires|missing data|unknown|unrecogni[sz]ed|unexpected|invalid|deprecated|unavailable",
    r"not (?:permitted|allowed|enabled)|must|only|cannot|extra_forbidden",
)
_ABOUT_IMAGES = _pattern(r"image|\bvision\b|multi-?modal|mmproj|content must be a string")
_ABOUT_TOOLS = _pattern(r"\btools\b|tool[ _-](?:choice|use|calling)|function[ _]calling")
_ABOUT_FORMAT = _pattern(r"response[_ ]?(?:format|schema|mime)|json[_ ](?:schema|object|mode)|grammar")
_TOO_MANY_TOKENS = _pattern(r"too large|at most|less than|exceeds?\b|greater than|valid range|range of|maximum allowed")
_ECHO = re.compile(r"""['"]input['"]:""")
_RETRY_DELAY = re.compile(r'"retryDelay": "(\d+(?:\.\d+)?)s"')


def classify(status: int, headers: Mapping[str, str], body: bytes, sent: Collection[str]) -> Failure:
    """`sent` names the optional fields of the request, and "images" and "tools" if it had any."""
    error = _error(body)
    message = _message(error)
    said = f"HTTP {status} {message}".strip()
    if status < 300:  # Gateways send an upstream's error with a 200.
        if not isinstance(code := error.get("code"), int) or not 400 <= code < 600:
            code = 500
        status, said = code, said if error.get("message") else f"HTTP {status} with no completion in it"
    whole = own_words(json.dumps(error, ensure_ascii=False))
    field = _named_field(error.get("param"), own_words(message), sent)
    cause = _lasting(status, whole) or _of_request(status, whole, field, sent) or _of_server(status, whole, headers)
    if (wait := retry_after(headers)) is None and (delay := _RETRY_DELAY.search(whole)):
        wait = float(delay[1])
    return Failure(cause, said, field, wait)


def _error(body: bytes) -> dict[str, Any]:
    try:
        document = json.loads(body)
    except (ValueError, RecursionError):
        return {"message": re.sub(r"<[^<>]*>", " ", body[:_MAX_READ].decode(errors="replace"))}
    if isinstance(document, list) and document:
        document = document[0]
    choices = as_map(document).get("choices")
    choice = as_map(choices[0]) if isinstance(choices, list) and choices else {}
    why = choice.get("native_finish_reason") or choice.get("finish_reason")
    gave_up = choice.get("finish_reason") in GAVE_UP and f"its reply ended with {why}"
    error = as_map(document).get("error") or choice.get("error") or gave_up or document
    return error if isinstance(error, dict) else {"message": error}


def _message(error: dict[str, Any]) -> str:
    """With the words of the server behind a gateway, which OpenRouter gives as metadata.raw."""
    message = str(error.get("message") or error.get("detail") or "")
    if not (raw := as_map(error.get("metadata")).get("raw")):
        return message
    behind = _error((raw if isinstance(raw, str) else json.dumps(raw)).encode(errors="replace"))
    return f"{message}: {behind.get('message') or raw}"


def own_words(text: str) -> str:
    """Up to where a validation error echoes the request, in which a question may say anything."""
    return _ECHO.split(text[:_MAX_READ], maxsplit=1)[0]


def _lasting(status: int, text: str) -> Cause | None:
    """The cause, if it is one that every call would meet."""
    if 300 <= status < 400:
        return Cause.REDIRECT
    if status == 429 and _PER_MINUTE.search(text):
        return None
    if status == 402 or (status < 500 and _SPENT.search(text)) or (status == 429 and _NEVER_CLEARS.search(text)):
        return Cause.QUOTA
    if status == 401 or (status == 400 and _BAD_KEY.search(text)):
        return Cause.BAD_KEY
    if status in (400, 403, 404) and _NO_MODEL.search(text):
        return Cause.NO_SUCH_MODEL
    return Cause.BAD_KEY if status == 403 and not _FILTERED.search(text) else None


def _of_request(status: int, text: str, field: str, sent: Collection[str]) -> Cause | None:
    """What is wrong with this request. llama.cpp sends some of it as 500."""
    if status == 413 or _OVERFLOW.search(text):
        return Cause.OVERFLOW
    if status in (*_TRANSIENT, 429) or status > 501 or (status == 500 and not _UNSUPPORTED.search(text)):
        return None
    if _FILTERED.search(text):
        return Cause.FILTERED
    if _CUT_OFF.search(text):
        return Cause.CUT_OFF
    if "tools" in sent and _TOOLS_OR_REASONING.search(text):
        return Cause.TOOLS  # It names reasoning_effort too, but JSON actions cost less than a model that cannot reason.
    if field in ("max_tokens", "max_completion_tokens") and _TOO_MANY_TOKENS.search(text):
        return Cause.OUTPUT_LIMIT
    if field:
        return Cause.FIELD
    if "images" in sent and _ABOUT_IMAGES.search(text):
        return Cause.IMAGES
    # Gemini speaks of tools also when a history lacks their signatures.
    return Cause.TOOLS if "tools" in sent and _ABOUT_TOOLS.search(text) and "signature" not in text else None


def _of_server(status: int, text: str, headers: Mapping[str, str]) -> Cause:
    """The cause of any other error: a busy server, an outage, or else a refusal."""
    advice = headers.get("x-should-retry")
    if status in (429, 529) or (status == 503 and _BUSY.search(text)) or (status == 500 and _CROWDED.search(text)):
        return Cause.REFUSED if advice == "false" else Cause.THROTTLED
    if advice == "true" or (advice != "false" and (status in _TRANSIENT or (status >= 500 and status != 501))):
        return Cause.OUTAGE
    return Cause.NO_SUCH_MODEL if status == 404 else Cause.REFUSED


def _named_field(param: object, message: str, sent: Collection[str]) -> str:
    """The first field of ours that the error names. Any later one is advice."""
    fields = [name for name in sent if name not in ("images", "tools")]
    if isinstance(param, str) and (name := param.partition(".")[0]) in fields:
        return name
    places = {name: re.search(rf"\b{re.escape(name)}\b", message, re.IGNORECASE) for name in fields}
    if "response_format" in places:
        places["response_format"] = _ABOUT_FORMAT.search(message)
    return min(((found.start(), name) for name, found in places.items() if found), default=(0, ""))[1]
