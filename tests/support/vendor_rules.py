"""Rules that vendors' servers have, for a ModelServer."""

import json
import uuid

from tests.support.model_server import error


def keeps_reasoning(server, field, *, checks_value=True):
    """Each reply comes with reasoning in this field, and a history that does not give it back is refused."""
    given = []

    def reasoning():
        thought = f"Thinking {uuid.uuid4().hex}"
        given.append([{"type": "reasoning.encrypted", "data": thought}] if field == "reasoning_details" else thought)
        return {field: given[-1]}

    def refuse(request):
        returned = [message.get(field) for message in request.messages if message["role"] == "assistant"]
        if all(each in given if checks_value else each for each in returned):
            return None
        words = f"The `{field}` in the thinking mode must be passed back to the API."
        return error(400, "Provider returned error", metadata={"raw": json.dumps({"error": {"message": words}})})

    server.reasoning, server.refuse = reasoning, refuse


def refuses_tools_with_reasoning(request):
    if request.tools and request.body.get("reasoning_effort") != "none":
        words = "Function tools with reasoning_effort are not supported for this model in /v1/chat/completions."
        return error(400, words, param="reasoning_effort")
    return None
