"""The Solver contract as JSON, for agents that speak HTTP."""

from typing import Any

from hardbank.v1.solver_pb2 import AnswerRequest, AnswerResponse


def request_to_json(request: AnswerRequest) -> dict[str, Any]:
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
    return body


def response_from_json(body: Any) -> AnswerResponse:
    """Raises ValueError, with the cause, for a reply that breaks the protocol."""
    if not isinstance(body, dict) or not body.keys() & {"answer", "reply", "out_of_steps"}:
        raise ValueError('it has neither "answer" nor "reply"')
    reply = body.get("reply")
    if not isinstance(reply, str | None):
        raise ValueError('"reply" must be text')
    response = AnswerResponse(
        answer=_encodable(_answer(body.get("answer"))),
        reply=_encodable(reply or ""),
        out_of_steps=body.get("out_of_steps") is True,
    )
    usage = body.get("usage")
    for name in ("input_tokens", "output_tokens"):
        if isinstance(usage, dict) and type(count := usage.get(name)) is int and 0 <= count < 2**40:
            setattr(response.usage, name, count)
    return response


def _answer(answer: object) -> str:
    if isinstance(answer, list):  # None, or several, is no answer to a question with one key.
        answer = answer[0] if len(answer) == 1 else None
    if isinstance(answer, str | None):
        return answer or ""
    # A number could be an index from 0, an index from 1 or an option's text.
    raise ValueError('"answer" must be a letter, an option\'s text or null')


def _encodable(text: str) -> str:
    """JSON can hold half of a surrogate pair, as when a reply was cut inside an emoji."""
    return text.encode(errors="replace").decode()
