"""The client against a real llama-server. The model is too small to be right, so this holds it to the protocol."""

from typing import Literal

import pytest
from pydantic import BaseModel

from hardbank.services.mirror_gen.model.replies import MirrorReply
from hardbank.shared.errors import PreconditionError
from hardbank.shared.http import open_session
from hardbank.shared.models.client import ModelClients
from hardbank.shared.models.endpoint import EndpointSettings
from hardbank.shared.models.errors import ContextOverflowError
from hardbank.shared.models.preflight import preflight
from hardbank.shared.models.typed import parse
from hardbank.shared.models.types import Chat, Message, Rehearsal
from hardbank.shared.telemetry.export import Exporter
from tests.support.llama import MODEL, llama_server


class Choice(BaseModel):
    answer: Literal["A", "B"]


def user(text, **options):
    return Chat((Message("user", (text,)),), **options)


async def test_a_real_server_answers_and_its_refusals_are_understood(monkeypatch):
    monkeypatch.setenv("RIGHT_KEY", "right-key")
    monkeypatch.setenv("WRONG_KEY", "wrong-key")
    with llama_server(context=512, key="right-key") as url:
        async with open_session() as session:
            clients = ModelClients(Exporter(), "test", session)
            client = clients.get(
                f"openai:{MODEL}", EndpointSettings(base_url=url, api_key_env="RIGHT_KEY", max_output_tokens=24)
            )
            limits = {"timeout": 120, "max_tries": 1}

            found = await preflight(client, images=0, tools=True, timeout=120)
            assert not found.tools
            assert found.warnings == [f"{MODEL}: native tool calls are off: the server silently drops tools"]

            typed = await client.chat(user("Which is a fruit? A. apple B. stone", schema=Choice), **limits)
            assert parse(typed, Choice).answer in "AB"
            assert (typed.model, typed.usage_estimated) == (MODEL, False)
            assert typed.input_tokens > 30

            cut = await client.chat(user("What is the capital of France?", max_output_tokens=7), **limits)
            assert (cut.ending, cut.output_tokens) == ("truncated", 7)
            assert "Paris" in cut.text  # The conversion kept the model whole.

            streaming = clients.get(f"openai:{MODEL}", client.settings.model_copy(update={"stream": True}))
            streamed = await streaming.chat(user("What is the capital of France?", max_output_tokens=7), **limits)
            assert (streamed.text, streamed.ending, streamed.input_tokens) == (cut.text, cut.ending, cut.input_tokens)
            assert streamed.cached_tokens

            rehearsal = Rehearsal(schemas=(MirrorReply,), context_tokens=2048)
            found = await preflight(client, images=0, tools=False, timeout=120, rehearsal=rehearsal)
            assert found.sent["response_format"] == "json_schema"
            assert len(found.warnings) == 1 and "2,048 tokens failed" in found.warnings[0]

            with pytest.raises(ContextOverflowError):
                await client.chat(user("one two three " * 400), **limits)
            with pytest.raises(PreconditionError, match="vision model") as refused:
                await preflight(client, images=2, tools=False, timeout=120)
            assert refused.value.reason == "IMAGES_REFUSED"

            stranger = clients.get(f"openai:{MODEL}", EndpointSettings(base_url=url, api_key_env="WRONG_KEY"))
            with pytest.raises(PreconditionError, match="refused the key in WRONG_KEY"):
                await preflight(stranger, images=0, tools=False, timeout=120)
