"""Overload, slow watchers and a full disk."""

import json
import re
import subprocess
import threading
from collections import Counter

import grpc
import pytest

from hardbank.clients.sdk import Client
from hardbank.clients.sdk._connection import Stubs
from hardbank.shared.errors import OverloadedError
from hardbank.v1 import campaign_pb2 as pb
from hardbank.v1.orchestrator_pb2 import WatchCampaignRequest
from hardbank.v1.verdict_store_pb2 import UploadBankRequest
from tests.support import banks
from tests.support.cluster import eventually, health
from tests.support.processes import COMMAND

_OWN_MOUNTS = ["unshare", "--map-root-user", "--mount"]


@pytest.mark.slow
def test_overload_is_refused_and_watchers_that_never_read_hold_up_no_campaign(hardbank, agent):
    hardbank.env |= {"HARDBANK_MAX_REQUESTS": "2", "HARDBANK_MAX_CAMPAIGNS": "1"}
    address = hardbank.serve().address
    first, second = (banks.write(hardbank.folder / f"{size}.json", banks.plain(size)) for size in (300, 4))
    # With no room to receive in, the server's writes to these watchers cannot complete.
    deaf = [("grpc.http2.lookahead_bytes", 1), ("grpc.http2.bdp_probe", 0)]
    with Client(server=address, on_warning=lambda _: None) as client, grpc.insecure_channel(address, deaf) as channel:
        agent.hold_after(0)
        campaign_id = client.start(first, solver=agent.url).campaign_id
        with pytest.raises(OverloadedError, match="max_campaigns"):
            client.start(second, solver=agent.url)
        request = WatchCampaignRequest(campaign_id=campaign_id)
        watchers = [Stubs(channel).orchestrator.WatchCampaign(request) for _ in range(9)]
        (refused,) = eventually(lambda: [watcher for watcher in watchers if watcher.done()])
        assert refused.code() == grpc.StatusCode.RESOURCE_EXHAUSTED and "8 watchers" in refused.details()

        agent.release()
        eventually(lambda: client.report(campaign_id).campaign.state == pb.CAMPAIGN_STATE_COMPLETED)


def test_uploads_beyond_the_limit_are_refused_until_one_ends(hardbank):
    hardbank.env["HARDBANK_MAX_REQUESTS"] = "2"
    address, finish = hardbank.serve().address, threading.Event()

    def slowly():
        yield UploadBankRequest(name="slow", questions=banks.messages(banks.plain(1)))
        finish.wait()

    with grpc.insecure_channel(address) as channel:
        upload = Stubs(channel).verdict_store.UploadBank
        uploads = [upload.future(slowly()) for _ in range(3)]
        (refused,) = eventually(lambda: [each for each in uploads if each.done()])
        assert (refused.code(), health(address)) == (grpc.StatusCode.RESOURCE_EXHAUSTED, "SERVING")

        finish.set()
        assert Counter(each.code().name for each in uploads) == {"OK": 2, "RESOURCE_EXHAUSTED": 1}
        assert upload(slowly()).bank.question_count == 1


@pytest.mark.slow
def test_a_full_disk_stops_the_campaign_with_the_cause_damages_nothing_and_can_be_read(hardbank, agent):
    if subprocess.run(["sh", "-c", " ".join([*_OWN_MOUNTS, "true"])], capture_output=True).returncode:
        pytest.skip("this user cannot mount a small file system")
    banks.write(hardbank.folder / "bank.json", banks.plain(200))
    run = f"{COMMAND} run bank.json --solver {agent.url} --concurrency 4 --home disk/home --json"
    script = f"""
        mkdir disk && mount -t tmpfs -o size=64m small disk
        {run} > full.json 2> full.txt & running=$!
        until [ -e fill ]; do sleep 0.05; done
        cat /dev/zero > disk/filler; touch filled
        wait $running; echo $? > full.code
        rm -f disk/home/*-shm; cat /dev/zero >> disk/filler
        {COMMAND} campaign list --home disk/home --json > listed.json
        rm disk/filler && {run}
        {COMMAND} serve --home disk/home --port 0 2> served.txt & serving=$!
        trap "kill $serving; exit 1" TERM
        until grep -q Serving served.txt; do sleep 0.05; done
        cat /dev/zero > disk/filler; touch filled_again
        until [ -e free ]; do sleep 0.05; done
        rm disk/filler
        until [ -e stop ]; do sleep 0.05; done
        kill $serving; wait $serving
    """
    agent.hold_after(40)
    running = hardbank.start(*_OWN_MOUNTS[1:], "sh", "-c", script, command=_OWN_MOUNTS[0])
    agent.wait_for(44)
    (hardbank.folder / "fill").touch()
    eventually((hardbank.folder / "filled").exists)
    agent.release()

    eventually((hardbank.folder / "filled_again").exists)
    address = re.search(r"Serving .* at (\S+)\n", (hardbank.folder / "served.txt").read_text())[1]
    with Client(server=address) as client:
        (listed,) = json.loads((hardbank.folder / "listed.json").read_text())
        assert len(list(client.entries(listed["campaign_id"]))) == 200
    assert health(address) == "NOT_SERVING"
    (hardbank.folder / "free").touch()
    eventually(lambda: health(address) == "SERVING")
    (hardbank.folder / "stop").touch()

    report = running.finish(expect=0).json

    said = (hardbank.folder / "full.txt").read_text()
    assert (hardbank.folder / "full.code").read_text() == "3\n", said
    assert "is full" in said and "Traceback" not in said, said
    assert (report["state"], report["kept"]) == ("completed", 150)
    assert 200 <= len(agent.requests) <= 200 + 4
