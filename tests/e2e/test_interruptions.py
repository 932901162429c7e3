"""Kills, Ctrl-C and second commands."""

import random
import signal
import time

import pytest

from tests.support import banks
from tests.support.processes import Shell, free_ports

IN_FLIGHT = 3


def script(request):
    return random.Random(request["question"]).choice("ABCD")


def prepare(shell, agent):
    """A campaign with mirrors and refills."""
    agent.script = script
    videos = [f"v{number}" for number in range(4)]
    records = [banks.temporal(f"{video}_{n}", n, video_id=video) for video in videos for n in (1, 4)]
    for at, video in enumerate(videos):
        banks.write(shell.folder / f"materials/{video}.json", banks.timeline(banks.EVENTS[: 12 - at]))
    bank = banks.write(shell.folder / "bank.json", [*records, *banks.plain(12)])
    return ("run", bank, "--materials", "materials", "--solver", agent.url, "--concurrency", IN_FLIGHT, "--out", "out")


@pytest.mark.slow
def test_kills_at_any_point_end_in_the_same_bank_and_repeat_only_calls_in_flight(hardbank, agent, tmp_path_factory):
    unbroken = Shell(tmp_path_factory.mktemp("unbroken"))
    unbroken.cold = True  # With a hash seed of its own.
    unbroken(*prepare(unbroken, agent))
    needed = len(agent.requests)
    assert any(line["origin"] == "generated" for line in unbroken.verdicts().values())
    agent.requests.clear()
    command = prepare(hardbank, agent)

    starting = hardbank.start(*command)
    while not (hardbank.folder / ".hardbank/orchestrator.db").exists():
        time.sleep(0.005)
    starting.kill()  # Among the first migrations.
    for point in (4, 18):
        agent.hold_after(point)
        running = hardbank.start(*command)
        agent.wait_for(point + IN_FLIGHT)
        running.kill()
    agent.release()
    refilling = hardbank.start(*command)
    refilling.wait_for("Round 2")
    refilling.kill()
    hardbank(*command)

    assert hardbank.final_bank() == unbroken.final_bank()
    assert hardbank.verdicts() == unbroken.verdicts()
    assert needed < len(agent.requests) <= needed + 3 * IN_FLIGHT
    assert len({request["attempt_id"] for request in agent.requests}) == needed


@pytest.mark.slow
def test_another_command_never_spends_on_a_killed_campaign(hardbank, agent):
    agent.hold_after(0)
    running = hardbank.start(*prepare(hardbank, agent))
    agent.wait_for(IN_FLIGHT)
    running.kill()
    agent.release()

    (listed,) = hardbank("campaign", "list", "--json").json
    hardbank("run", banks.write(hardbank.folder / "other.json", banks.plain(1)), "--solver", agent.url)

    assert (listed["state"], listed["pause_cause"]) == ("paused", "interrupted")
    assert len(agent.requests) == IN_FLIGHT + 1


@pytest.mark.parametrize("presses", [1, 2])
def test_ctrl_c_pauses_and_says_how_to_go_on(hardbank, agent, presses):
    bank = banks.write(hardbank.folder / "bank.json", banks.plain(400))
    command = ("run", bank, "--solver", agent.url, "--concurrency", IN_FLIGHT, "--out", "out")
    agent.hold_after(4)
    running = hardbank.start(*command)
    agent.wait_for(4 + IN_FLIGHT)

    running.process.send_signal(signal.SIGINT)
    running.wait_for("Pausing")
    if presses == 2:
        running.process.send_signal(signal.SIGINT)
    else:
        agent.release()

    assert "hardbank campaign resume c-" in running.finish(expect=3).stderr
    assert presses == 2 or len(hardbank.verdicts()) == 400 > len(agent.requests)
    agent.release()
    hardbank(*command)
    assert len(agent.requests) == 400 + (IN_FLIGHT if presses == 2 else 0)


@pytest.mark.slow
def test_a_second_command_looks_in_at_once_but_a_second_run_waits_its_turn(hardbank, agent):
    runs = [("run", banks.write(hardbank.folder / f"{n}.json", banks.plain(n)), "--solver", agent.url) for n in (1, 2)]
    agent.hold_after(0)
    first = hardbank.start(*runs[0])
    agent.wait_for(1)
    second = hardbank.start(*runs[1])

    second.wait_for("Waiting for it to end")
    assert [each["state"] for each in hardbank("campaign", "list", "--json").json] == ["running"]
    agent.release()

    first.finish(expect=0)
    second.finish(expect=0)
    assert len(agent.requests) == 3


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_restarted_server_goes_on_by_itself(hardbank, agent, how):
    port = free_ports()
    server = hardbank.serve(port=port)
    bank = banks.write(hardbank.folder / "bank.json", banks.plain(300))
    agent.hold_after(4)
    caller = hardbank.start("run", bank, "--solver", agent.url, "--concurrency", IN_FLIGHT)  # It finds the server.
    agent.wait_for(4 + IN_FLIGHT)
    caller.kill()

    server.process.send_signal(how)
    if how == signal.SIGKILL:
        server.process.wait()
    agent.release()
    server.finish()
    assert len(agent.requests) < 300
    hardbank.serve(port=port)

    assert hardbank("campaign", "watch", "latest", "--json").json["kept"] == 225
    assert len(agent.requests) == 300 + (IN_FLIGHT if how == signal.SIGKILL else 0)
