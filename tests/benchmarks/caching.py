"""Bills this checkout and release 0.1.0 for the same work, on a scripted server with a vendor's rules for caching.

It is a simulation. The server follows the vendors' documents, and the video's text and the replies are model-written.
"""

import json
import re
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path
from unittest import mock

from tests.benchmarks import release
from tests.benchmarks.workload import conclude
from tests.support import banks
from tests.support.agent import Raw
from tests.support.model_server import ModelServer, Reply, tool_calls
from tests.support.vendors.anthropic import AnthropicServer
from tests.support.vendors.server import LEAST_CACHED, fingerprint, without
from tests.support.videos import write_counter

VIDEOS, SECONDS, STEPS = 12, 120, 20
FRAME_TOKENS = 512 * 288 // 750
READ, OUTPUT = 0.1, 5  # Prices, in plain input tokens.
LOOK_BACK = 20
LEAST_READ, MOST_COST = 0.7, 0.5
# A model's name tells hardbank which cache points it takes. The figure is the price of a write.
NATIVE = "Anthropic"
RULES = {
    NATIVE: ("anthropic/claude-sonnet-5-5", 1.25),  # 0.1.0 has no other way there than a gateway.
    "Anthropic, by a gateway": ("anthropic/claude-sonnet-5-5", 1.25),
    "OpenAI from GPT-5.6": ("gpt-5.6", 1.25),
    "Any shared prefix": ("deepseek-chat", 1),
}
THOUGHT = "So far the person has only moved between the rooms, so I will check the next stretch for what they pick up."


class CachingServer(ModelServer):
    """What a request writes can be read only once its reply has begun."""

    def __init__(self):
        super().__init__()
        self.script, self.bill, self._cache, self._lock = _reply, Counter(), set(), threading.Lock()

    def serve(self, request):
        blocks = _blocks(request.body)
        ends = [at for at, (_, tokens, _) in enumerate(blocks) if tokens >= LEAST_CACHED]
        marked = [at for at in ends if blocks[at][2]]
        if "claude" in request.model:
            written, readable = marked, [at for at in ends if any(0 <= point - at <= LOOK_BACK for point in marked)]
        elif "gpt" in request.model:
            written = readable = marked + ends[-1:]
        else:
            written = readable = ends
        with self._lock:
            read = max((blocks[at][1] for at in readable if blocks[at][0] in self._cache), default=0)
        time.sleep(0.2)
        if (reply := super().serve(request)).status != 200:
            return reply
        document = json.loads(reply.body)
        used = {"input": blocks[-1][1], "read": read, "written": blocks[written[-1]][1] - read if written else 0}
        with self._lock:
            self._cache |= {blocks[at][0] for at in written}
            if request not in self.preflights:
                self.bill.update(used, output=document["usage"]["completion_tokens"], calls=1)
        details = {"cached_tokens": read, "cache_write_tokens": used["written"]}
        document["usage"] |= {"prompt_tokens": used["input"], "prompt_tokens_details": details}
        return Raw(body=json.dumps(document).encode())


def _blocks(body):
    """For each part of the prompt: a hash of all up to its end, the tokens of that, and whether it is a cache point."""
    parts = [*body.get("tools", []), body.get("response_format", {})]
    for message in body["messages"]:
        content = message.get("content") or []
        parts += [{"type": "text", "text": content}] if isinstance(content, str) else content
        parts += message.get("tool_calls", [])
    found, prefix, tokens = [], "", 0
    for part in parts:
        plain = without(without(part, "cache_control"), "prompt_cache_breakpoint")
        tokens += FRAME_TOKENS if "image_url" in part else len(plain.get("text") or json.dumps(plain)) // 4
        found.append((prefix := fingerprint(prefix, plain), tokens, plain != part))
    return found


def _reply(request):
    """An exploration goes round a search, a look at four frames and the overview."""
    if not request.tools:
        return {"reason": THOUGHT, "answer": "A"}
    step = int(re.findall(r"Step (\d+) of", request.last_text)[-1])
    search = next(name for name in request.tools if name.startswith("search"))
    look = ("look", {"start": step * 5, "end": step * 5 + 10, "count": 4})
    action = [("overview", {}), (search, {"query": banks.EVENTS[step % 6]}), look][step % 3]
    calls = tool_calls(("answer", {"option": "A"}) if step == STEPS else action).message["tool_calls"]
    return Reply(THOUGHT, "tool_calls", tool_calls=calls)


def _write_inputs(folder):
    (folder / "videos").mkdir()
    for video in range(VIDEOS):
        write_counter(folder / f"videos/v{video}.mp4", SECONDS + video, rate=1, size=(512, 288))
        said = [f"In room {video} the person {banks.EVENTS[at % 6]}." for at in range(SECONDS // 3)]
        cues = [{"start": 3 * at, "end": 3 * at + 3, "text": text} for at, text in enumerate(said)]
        banks.write(folder / f"videos/v{video}.json", cues)
    scattered = [each | {"video_id": f"v{at % VIDEOS}"} for at, each in enumerate(banks.plain(5 * VIDEOS))]
    banks.write(folder / "one_call.json", scattered)
    banks.write(folder / "agent.json", scattered[:6])


def _run(folder, mode, spec, url, variables):
    """Gives the solver's spend, as it is reported."""
    profile = {"spec": spec, "base_url": url, "mode": mode}
    banks.write(folder / "hardbank.yaml", {"hardbank": {"profiles": {"it": profile}}})
    flags = ["--materials", "videos", "--solver", "it", "--rounds", 1, "--home", tempfile.mkdtemp(dir=folder)]
    return release.hardbank(folder, "run", f"{mode}.json", *flags, **variables)["spend"]["by_role"]["solver"]


def bill(folder, mode, model, variables):
    with CachingServer() as server:
        return server.bill, _run(folder, mode, f"openai:{model}", server.url, variables)


def native_bill(folder, mode):
    with AnthropicServer() as server, mock.patch("tests.support.vendors.server.IMAGE_TOKENS", FRAME_TOKENS):
        server.script, server.thinks = _reply, False
        reported = _run(folder, mode, server.spec, server.url, {"ANTHROPIC_API_KEY": "scripted"})
        return sum((Counter(each, calls=1) for each in server.bills), Counter()), reported


def cost(used, write_price):
    plain = used["input"] - used["read"] - used["written"]
    return plain + used["read"] * READ + used["written"] * write_price + used["output"] * OUTPUT


def main():
    findings = []
    with tempfile.TemporaryDirectory() as name:
        _write_inputs(folder := Path(name))
        released = release.unpack(folder / "release")
        print(f"{'':50}{'calls':>6}{'input':>10}{'0.1.0':>10}{'read':>6}{'0.1.0':>7}{'cost':>6}")
        for mode, work in (("agent", f"{STEPS}-step explorations"), ("one_call", "five questions a video")):
            before = {model: bill(folder, mode, model, released)[0] for model in dict(RULES.values())}
            for rule, (model, write_price) in RULES.items():
                now, reported = native_bill(folder, mode) if rule == NATIVE else bill(folder, mode, model, {})
                then = before[model]
                assert now["calls"] == then["calls"]
                assert (now["read"], now["written"]) == (reported["cache_read_tokens"], reported["cache_write_tokens"])
                read, ratio = now["read"] / now["input"], cost(now, write_price) / cost(then, write_price)
                counts = f"{now['calls']:6}{now['input']:10,}{then['input']:10,}"
                print(f"{work:25}{rule:25}{counts}{read:6.0%}{then['read'] / then['input']:7.0%}{ratio:6.2f}")
                findings.append((f"{work}, {rule}: at least {LEAST_READ:.0%} is read", read >= LEAST_READ))
                if write_price > 1:  # Under the last rule, 0.1.0 already reads much.
                    findings.append((f"{work}, {rule}: it costs at most {MOST_COST} of 0.1.0's", ratio <= MOST_COST))
    conclude(*findings)


if __name__ == "__main__":
    main()
