"""A PostgreSQL that is full, and an Orchestrator that is cut off from it."""

from contextlib import closing

import pytest

from hardbank.shared.errors import DiskFullError
from hardbank.shared.names import SERVICES
from hardbank.v1 import campaign_pb2 as pb
from tests.chaos.models import KEYS, Repairer
from tests.support import banks, repairing
from tests.support.cluster import Cluster, eventually, health
from tests.support.postgres import postgres_server
from tests.support.relay import Relay


@pytest.mark.slow
def test_a_full_database_can_be_read_is_not_ready_and_loses_only_the_calls_in_flight(tmp_path, agent):
    bank = banks.write(tmp_path / "bank.json", banks.plain(200))
    with (
        postgres_server() as postgres,
        postgres.small_database(40) as url,
        Cluster(tmp_path, url, [SERVICES]) as cluster,
        cluster.start().client() as client,
    ):
        agent.hold_after(20)
        campaign_id = client.start(bank, solver=agent.url, concurrency=4).campaign_id
        agent.wait_for(24)
        with postgres.full():
            agent.release()
            eventually(lambda: health(cluster.address()) == "NOT_SERVING")
            with pytest.raises(DiskFullError, match="is full"):
                client.start(banks.write(tmp_path / "other.json", banks.plain(2000)), solver=agent.url)
            assert len(list(client.entries(campaign_id))) == 200
            assert [health(cluster.address(), each) for each in ("", "connected")] == ["NOT_SERVING", "SERVING"]

        eventually(lambda: health(cluster.address()) == "SERVING")
        eventually(lambda: client.campaign(campaign_id).state != pb.CAMPAIGN_STATE_RUNNING)
        assert client.follow(campaign_id).campaign.pause_cause == pb.PAUSE_CAUSE_DISK_FULL
        client.resume(campaign_id)
        report = client.follow(campaign_id)

    assert (report.campaign.state, report.overall.kept) == (pb.CAMPAIGN_STATE_COMPLETED, 150)
    assert 200 <= len(agent.requests) <= 200 + 4
    assert "Traceback" not in cluster.replicas[0].running.stderr


@pytest.mark.slow
def test_an_orchestrator_that_is_cut_off_stops_paying_before_another_takes_over(tmp_path, postgres_url):
    bank = banks.write(tmp_path / "bank.json", repairing.bank(4)[0])
    layout = [["orchestrator"], SERVICES]
    with (
        Repairer(latency=0.2) as model,
        closing(Relay(postgres_url)) as relay,
        Cluster(tmp_path, postgres_url, layout, profiles=model.profiles, lease_seconds=2) as cluster,
    ):
        leader, other = cluster.replicas
        cluster.shell.env |= KEYS
        leader.env["HARDBANK_DATABASE_URL"] = relay.url
        cluster.start()
        with cluster.client(leader) as client:
            campaign = client.start(bank, solver="solver", writer="writer", repair=True, rounds=2, concurrency=2)
        eventually(lambda: model.is_busy)
        with relay.reset(), cluster.client(other) as client:
            eventually(lambda: client.campaign(campaign.campaign_id).run > 1)
            model.latency = 0.05
            report = client.follow(campaign.campaign_id)

    paid = [request.text for request in model.server.requests if model.is_repairing(request)]
    assert report.campaign.state == pb.CAMPAIGN_STATE_COMPLETED
    assert len(paid) - 2 <= len(set(paid)) > 20
