"""The two processes beside hardbank in the throughput benchmark: a slow agent, and a bare loop that calls it."""

import asyncio
import json
import sys
from pathlib import Path

import aiohttp


async def agent(latency):
    from aiohttp import web

    async def answer(request):
        await request.read()
        await asyncio.sleep(latency)
        return web.json_response({"answer": "A"})

    application = web.Application()
    application.router.add_post("/", answer)
    runner = web.AppRunner(application, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
    print(f"http://127.0.0.1:{runner.addresses[0][1]}/", flush=True)
    await asyncio.to_thread(sys.stdin.read)  # It ends with the benchmark.


async def bare_loop(bank, address, concurrency):
    """Asks every question and stores nothing."""
    slots = asyncio.Semaphore(concurrency)

    async def ask(session, question):
        body = {"question": question["question"], "options": question["options"]}
        async with slots, session.post(address, json=body) as response:
            return (await response.json())["answer"] == question["answer"]

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        print(sum(await asyncio.gather(*(ask(session, question) for question in json.loads(bank.read_text())))))


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["agent", latency]:
            asyncio.run(agent(float(latency)))
        case ["loop", bank, address, concurrency]:
            asyncio.run(bare_loop(Path(bank), address, int(concurrency)))
