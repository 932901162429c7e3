"""The Solver contract as JSON, for agents that speak HTTP."""

from typing import Any

from hardbank.v1.solver_pb2 import AnswerRequest, AnswerResponse, RightOptions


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
    if request.view == "evidence":
        body["evidence"] = [{"start": part.start, "end": part.end, "text": part.text} for part in request.evidence]
    return body


def response_from_json(body: Any) -> AnswerResponse:
    """Raises ValueError, with the cause, for a reply that breaks the protocol."""
    if not isinstance(body, dict) or not body.keys() & {"answer", "reply", "out_of_steps"}:
        raise ValueError('it has neither "answer" nor "reply"')
    if body.get("error") and not (body.get("answer") or body.get("reply")):
        raise ValueError("it reports an error")
    reply = body.get("reply")
    if not isinstance(reply, str | None):
        raise ValueError('"reply" must be text')
    response = AnswerResponse(
        reply=_encodable(reply or ""),
        out_of_steps=body.get("out_of_steps") is True,
    )
    if isinstance(answer := body.get("answer"), list):
        response.right_options.CopyFrom(RightOptions(answers=map(_answer, answer)))
    else:
        response.answer = _answer(answer)
    usage = body.get("usage")
    for name in ("input_tokens", "output_tokens"):
        if isinstance(usage, dict) and type(count := usage.get(name)) is int and 0 <= count < 2**40:
            setattr(response.usage, name, count)
    return response


def _answer(answer: object) -> str:
    if isinstance(answer, str | None):
        return _encodable(answer or "")
    # A number could be an index from 0, an index from 1 or an option's text.
    raise ValueError('"answer" must be a letter, an option\'s text or null')


def _encodable(text: str) -> str:
    """JSON can hold half of a surrogate pair, as when a reply was cut inside an emoji."""
    return text.encode(errors="replace").decode()
