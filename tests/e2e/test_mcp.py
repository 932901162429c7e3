"""`hardbank mcp`, called by the official client."""

import asyncio
from contextlib import asynccontextmanager

import mcp
import pytest

from hardbank.clients.sdk import Client
from tests.support import banks, panels
from tests.support.languages import sample
from tests.support.processes import COMMAND


@asynccontextmanager
async def connected(shell, *arguments):
    command = mcp.StdioServerParameters(command=COMMAND, args=["mcp", *arguments], cwd=shell.folder, env=shell.env)
    async with mcp.Client(command) as client:
        yield client


async def call(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content
    return result.structured_content


async def refusal(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error
    return result.content[0].text


async def finished(client, started):
    while (status := await call(client, "get_campaign_status", campaign_id=started["campaign_id"]))[
        "state"
    ] == "running":
        await asyncio.sleep(0.1)
    assert status["state"] == "completed", status
    return status


@pytest.mark.slow
async def test_a_client_lists_the_tools_runs_campaigns_and_files_a_review_with_no_server(hardbank, agent):
    banks.write(hardbank.folder / "hardbank.yaml", {"hardbank": {"profiles": {"ours": {"spec": agent.url}}}})
    banks.write(hardbank.folder / "bank.json", banks.plain(4))

    async with connected(hardbank) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert {"request_human_review", "start_campaign", "explain_verdict", "get_comparison"} <= tools.keys()
        assert tools["request_human_review"].input_schema["required"] == ["reason"]

        status = await finished(client, await call(client, "start_campaign", bank="bank.json", solver="ours"))
        story = await call(client, "explain_verdict", campaign_id="latest", question_id="q0")
        asked = {"campaign_id": "latest", "question_id": "q1", "reason": "Two options fit.", "urgency": "high"}
        review, repeat = [await call(client, "request_human_review", **asked) for _ in range(2)]

        assert status["verdicts"]["passed"] == 3
        assert (story["verdict"], story["decisions"][-1]["kind"]) == ("filtered_too_easy", "gate")
        assert repeat["review_id"] == review["review_id"]
        [listed] = hardbank("review", "list", "--json").json
        assert (listed["review_id"], listed["question_id"], listed["urgency"]) == (review["review_id"], "q1", "high")

        evaluation = {"bank": "bank@1", "target": "bot", "solver": "ours"}
        first = await finished(client, await call(client, "start_evaluation", **evaluation))
        await finished(client, await call(client, "start_evaluation", **evaluation))
        comparison = await call(client, "get_comparison", campaign_id="latest")
        assert (comparison["baseline_campaign_id"], comparison["paired"]["n"]) == (first["campaign_id"], 4)

        (hardbank.folder / "pl.csv").write_text(sample("csv", "pl", 3), "cp1250")
        guessed = await call(client, "start_campaign", bank="pl.csv", solver="ours", rounds=1)
        assert "pl.csv: it was read as cp1250" in guessed["file_warnings"][0]
        assert "not valid ascii" in await refusal(
            client, "start_evaluation", bank="pl.csv", target="a", encoding="ascii"
        )

        assert "outside" in await refusal(client, "start_campaign", bank="../bank.json")
        assert "no model's address" in await refusal(client, "start_campaign", bank="bank.json", solver=agent.url)
        assert "NO_SUCH_CAMPAIGN" in await refusal(client, "get_campaign_status", campaign_id="c-none")


@pytest.mark.slow
async def test_a_client_calibrates_reads_the_suspects_and_hardens_on_the_panel(hardbank, server):
    banks.write(hardbank.folder / "bank.json", panels.bank())
    panels.leaderboard(hardbank.folder / "panel.csv", range(4))
    panels.leaderboard(hardbank.folder / "rest.csv", [4, 5])

    async with connected(hardbank, "--server", server) as client:
        started = await call(client, "start_calibration", bank="bank.json", solvers=["leaderboard:panel.csv"])
        status, own = await finished(client, started), {"campaign_id": started["campaign_id"]}
        found = (await call(client, "list_suspects", **own, limit=5))["suspects"]
        later = (await call(client, "list_suspects", **own, limit=1, offset=4))["suspects"]
        story = await call(client, "explain_verdict", **own, question_id="q96")

        assert sorted(each["name"] for each in status["models"]) == panels.MODELS[:4]
        assert ({each["question_id"] for each in found}, later) == (panels.ids(panels.MISKEYED), found[4:])
        assert all(each["votes"] == {each["suggested_answer"]: 4} for each in found)
        assert story["calibration"]["picks"] == dict.fromkeys(panels.MODELS[:4], "B")

        options = {"solver": "leaderboard:panel.csv", "holdout": ["leaderboard:rest.csv"], "preset": "calibrated"}
        run = await call(client, "start_campaign", bank="bank.json", **options, target_accuracy=0.4, review_share=0)
        status = await finished(client, run)
        assert (status["cut"]["target_accuracy"], len(status["provenance"]["more_holdouts"])) == (0.4, 1)
        assert "outside" in await refusal(client, "start_calibration", bank="bank.json", solvers=["leaderboard:.."])


@pytest.mark.slow
async def test_the_tools_have_the_name_and_the_role_of_their_token(hardbank):
    address = hardbank.serve().address
    with Client(server=address) as anyone:
        hardbank.env["HARDBANK_TOKEN"] = anyone.tokens.create("assistant", role="reviewer").secret
    banks.write(hardbank.folder / "bank.json", banks.plain(4))
    question = {"question": "Which is a fruit?", "options": ["pear", "plum"], "answer": "A"}

    async with connected(hardbank, "--server", address) as client:
        review = await call(client, "request_human_review", question=question, reason="Both are.")

        assert (await call(client, "get_review", review_id=review["review_id"]))["requested_by"] == "assistant"
        assert "operator role" in await refusal(client, "start_campaign", bank="bank.json")
