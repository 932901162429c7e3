"""The provider for Toy, whose API takes a prompt and images and gives text."""

import base64
import json

from hardbank.shared.http import read_body, retry_after
from hardbank.shared.models.failure import Cause, Failure
from hardbank.shared.models.provider import Provider
from hardbank.shared.models.schemas import instruction
from hardbank.shared.models.types import Chat, Completion, Image

_CAUSES = {401: Cause.BAD_KEY, 429: Cause.THROTTLED}


class ToyProvider(Provider):
    default_url = "https://api.toy.example"

    async def send(self, chat: Chat) -> Completion | Failure:
        if chat.tools:
            return Failure(Cause.TOOLS, "Toy takes no tools")
        parts = [part for message in chat.messages for part in message.parts]
        if chat.schema:
            parts.append(instruction(chat.schema))
        request = {
            "model": self.model,
            "prompt": "\n".join(part for part in parts if isinstance(part, str)),
            "images": [base64.b64encode(part.data).decode() for part in parts if isinstance(part, Image)],
            "limit": chat.max_output_tokens or self.settings.max_output_tokens,
        }
        async with self.session.post(
            f"{self.address.base_url}/complete",
            json=request,
            headers={"Toy-Key": self.address.key},
            proxy=self.address.proxy,
            allow_redirects=False,
        ) as response:
            body = await read_body(response, 1024 * 1024)
        if response.status != 200 or not body:
            cause = _CAUSES.get(response.status, Cause.OUTAGE)
            return Failure(cause, f"HTTP {response.status}", retry_after=retry_after(response.headers))
        reply = json.loads(body)
        return Completion(text=reply["text"], ending="truncated" if reply["cut_off"] else "finished")
