"""Each provider's scripted model server behind its vendor's batch API."""

import json
import re
from contextlib import contextmanager

from tests.support.batches.anthropic import AnthropicBatchServer
from tests.support.batches.gemini import GeminiBatchServer
from tests.support.batches.openai import OpenAIBatchServer
from tests.support.model_server import ModelServer
from tests.support.vendors.anthropic import AnthropicServer
from tests.support.vendors.gemini import GeminiServer
from tests.support.vendors.responses import ResponsesServer

KEY = {"SCRIPTED_KEY": "sk-scripted"}
VENDORS = {
    "openai": (ModelServer, OpenAIBatchServer),
    "openai-responses": (ResponsesServer, OpenAIBatchServer),
    "anthropic": (AnthropicServer, AnthropicBatchServer),
    "gemini": (GeminiServer, GeminiBatchServer),
}


@contextmanager
def batch_vendor(kind):
    """A BatchServer, with its `model` server and a `profile` that leads to it. It takes only KEY."""
    model_server, batch_server = VENDORS[kind]
    with model_server() as model, batch_server(model.url) as server:
        model.key, server.model = KEY["SCRIPTED_KEY"], model
        server.profile = {"spec": getattr(model, "spec", "openai:scripted"), "base_url": server.url}
        server.profile |= {"mode": "one_call", "api_key_env": "SCRIPTED_KEY", "input_price": 1, "output_price": 2}
        yield server
        assert not getattr(model, "breaches", [])


def box(request):
    """The number of the question of `banks.plain` that a request asks."""
    return int(re.search(r"box (\d+)", json.dumps(request))[1])


def asked_directly(vendor):
    return [body for body in map(json.loads, vendor.direct) if re.search("Which colour is box", json.dumps(body))]
