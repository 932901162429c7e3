"""ModelServer, with requests checked against the OpenAI SDK's types for chat completions."""

from openai.types.chat.completion_create_params import CompletionCreateParamsBase

from tests.support.model_server import ModelServer, error
from tests.support.vendors.sdk_types import Breach, check, check_strict


class ChatServer(ModelServer):
    model_name = "scripted"
    spec = "openai:scripted"

    def __init__(self):
        super().__init__()
        self.breaches = []

    def serve(self, request):
        body = request.body
        try:
            check({name: body[name] for name in body.keys() - {"stream"}}, CompletionCreateParamsBase)
            for tool in body.get("tools", []):
                check_strict(tool["function"])
            check_strict(body.get("response_format", {}).get("json_schema", {}))
        except Breach as breach:
            self.breaches.append(str(breach))
            return error(400, str(breach))
        return super().serve(request)
