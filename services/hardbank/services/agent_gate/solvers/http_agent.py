"""The user's own agent, behind an HTTP POST that carries the Solver contract as JSON."""

import base64
import json
import math
from collections.abc import Sequence
from typing import Any

import aiohttp

from hardbank.services.agent_gate.solvers.base import CallError
from hardbank.services.agent_gate.solvers.own_agent import OwnAgent
from hardbank.shared.config.settings import Profile
from hardbank.shared.http import proxy_for, read_body, retry_after
from hardbank.shared.long_replies import off_loop
from hardbank.shared.models.metered import Models
from hardbank.shared.rpc.security import trusting
from hardbank.v1.model_pb2 import Usage
from hardbank.v1.solver_pb2 import AnswerRequest, AnswerResponse, RightOptions
from hardbank.v1.verdict_pb2 import Attempt

_MAX_REPLY_BYTES = 1024 * 1024
_TRANSIENT = (408, 409, 425, 429)


class HttpAgent(OwnAgent):
    def __init__(self, profile: Profile, settings: object, models: Models) -> None:
        super().__init__(profile, settings, models)
        self._session = models.session
        self._address = profile.spec
        self._proxy = proxy_for(self.url.scheme, self.url.hostname or "", self.url.port)
        self._tls = trusting(profile.tls_ca) if profile.tls_ca else True

    async def send(self, request: AnswerRequest, timeout: float) -> Attempt:
        try:
            async with self._session.post(
                self._address,
                json=_request_to_json(request),
                headers=self.headers(),
                timeout=aiohttp.ClientTimeout(total=timeout, ceil_threshold=math.inf),
                allow_redirects=False,
                proxy=self._proxy,
                ssl=self._tls,
            ) as response:
                body = await read_body(response, _MAX_REPLY_BYTES)
        except TimeoutError as error:
            raise CallError(f"no reply within {timeout:g} s", transient=True) from error
        except aiohttp.ClientError as error:
            sent = not isinstance(error, aiohttp.ClientConnectorError)
            raise CallError(self.quoted(str(error)) or type(error).__name__, transient=True, sent=sent) from error
        if body is None:
            raise CallError("its reply is larger than 1 MiB", transient=False)
        if not 200 <= response.status < 300:
            raise CallError(
                f"HTTP {response.status} {self.quoted(body.decode(errors='replace'))}".strip(),
                transient=response.status >= 500 or response.status in _TRANSIENT,
                retry_after=retry_after(response.headers),
                usage=_declared(body),
            )
        return await off_loop(len(body), self._read, body, request.options)

    def _read(self, body: bytes, options: Sequence[str]) -> Attempt:
        try:
            return self.read(_response_from_json(json.loads(body)), options)
        except (ValueError, RecursionError) as error:
            # A broken protocol is a fault to mend, and says nothing about what the agent knows.
            why = "it is not JSON" if isinstance(error, json.JSONDecodeError) else str(error)
            said = self.quoted(body.decode(errors="replace"))
            raise CallError(
                f"its reply cannot be used, because {why}: {said}", transient=False, usage=_declared(body)
            ) from error


def _request_to_json(request: AnswerRequest) -> dict[str, Any]:
    body: dict[str, Any] = {
        "attempt_id": request.attempt_id,
        "question_id": request.question_id,
        "question": request.question,
        "options": list(request.options),
        "view": request.view,
        "max_steps": request.max_steps,
    }
    if request.video_id:
        body["video_id"] = request.video_id
    if request.material_id:
        body["material_id"] = request.material_id
    if request.HasField("clip"):
        body["clip"] = {"start": request.clip.start, "end": request.clip.end}
    if request.images:
        body["images"] = [
            {"media_type": image.media_type, "data": base64.b64encode(image.data).decode()} for image in request.images
        ]
    if request.view == "evidence":
        body["evidence"] = [{"start": part.start, "end": part.end, "text": part.text} for part in request.evidence]
        body["lines_left_out"], body["needs_whole_clip"] = request.lines_left_out, request.needs_whole_clip
    return body


def _response_from_json(body: Any) -> AnswerResponse:
    """Raises ValueError, with the cause, for a reply that breaks the protocol."""
    if not isinstance(body, dict) or not body.keys() & {"answer", "reply", "out_of_steps"}:
        raise ValueError('it has neither "answer" nor "reply"')
    if body.get("error") and not (body.get("answer") or body.get("reply")):
        raise ValueError("it reports an error")
    reply = body.get("reply")
    if not isinstance(reply, str | None):
        raise ValueError('"reply" must be text')
    response = AnswerResponse(reply=_encodable(reply or ""), out_of_steps=body.get("out_of_steps") is True)
    if isinstance(answer := body.get("answer"), list):
        response.right_options.CopyFrom(RightOptions(answers=map(_answer, answer)))
    else:
        response.answer = _answer(answer)
    response.usage.CopyFrom(_usage(body))
    return response


def _usage(body: Any) -> Usage:
    usage, given = Usage(), body.get("usage") if isinstance(body, dict) else None
    for name in ("input_tokens", "output_tokens"):
        if isinstance(given, dict) and type(count := given.get(name)) is int and 0 <= count < 2**40:
            setattr(usage, name, count)
    return usage


def _declared(body: bytes) -> Usage:
    """The usage in a reply that is of no other use."""
    try:
        return _usage(json.loads(body))
    except (ValueError, RecursionError):
        return Usage()


def _answer(answer: object) -> str:
    if isinstance(answer, str | None):
        return _encodable(answer or "")
    # A number could be an index from 0, an index from 1 or an option's text.
    raise ValueError('"answer" must be a letter, an option\'s text or null')


def _encodable(text: str) -> str:
    """JSON can hold half of a surrogate pair, as when a reply was cut inside an emoji."""
    return text.encode(errors="replace").decode()
