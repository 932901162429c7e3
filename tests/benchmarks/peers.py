"""The two processes beside hardbank in the speed benchmarks: a slow chat endpoint, and a bare loop that calls it."""

import asyncio
import json
import random
import sys
import time
from pathlib import Path

import aiohttp


def completion(text):
    return {
        "id": "1",
        "object": "chat.completion",
        "created": 0,
        "model": "m",
        "choices": [{"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120},
    }


async def endpoint(least, most):
    """Always picks A, after `least` to `most` seconds. GET /v1/calls gives when each question began and ended."""
    from aiohttp import web

    latencies, calls = random.Random(0), []

    async def chat(request):
        body = await request.read()
        began = time.monotonic()
        await asyncio.sleep(latencies.uniform(least, most))
        if b"Which colour" in body:  # And not a preflight.
            calls.append((began, time.monotonic()))
        as_json = b"response_format" in body
        return web.json_response(completion('{"reason": "It looks so.", "answer": "A"}' if as_json else "ANSWER: A"))

    async def take_calls(_):
        response = web.json_response(calls)
        calls.clear()
        return response

    application = web.Application()
    application.add_routes([web.post("/v1/chat/completions", chat), web.get("/v1/calls", take_calls)])
    runner = web.AppRunner(application, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
    print(f"http://127.0.0.1:{runner.addresses[0][1]}/v1", flush=True)
    await asyncio.to_thread(sys.stdin.read)  # It ends with the benchmark.


async def bare_loop(bank, base_url, concurrency):
    """Asks every question and stores nothing."""
    slots = asyncio.Semaphore(concurrency)

    async def ask(session, question):
        options = [f"{letter}. {option}" for letter, option in zip("ABCD", question["options"], strict=True)]
        body = {"model": "m", "messages": [{"role": "user", "content": "\n".join([question["question"], *options])}]}
        async with slots, session.post(f"{base_url}/chat/completions", json=body) as response:
            return (await response.json())["choices"][0]["message"]["content"][-1] == question["answer"]

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        print(sum(await asyncio.gather(*(ask(session, question) for question in json.loads(bank.read_text())))))


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["endpoint", least, most]:
            asyncio.run(endpoint(float(least), float(most)))
        case ["loop", bank, base_url, concurrency]:
            asyncio.run(bare_loop(Path(bank), base_url, int(concurrency)))
