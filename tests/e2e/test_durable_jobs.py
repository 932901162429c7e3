"""Ticks, analyses and operations as DBOS workflows, where several processes share the database."""

import signal
import threading

import grpc
import psycopg

from hardbank.clients.sdk._connection import Stubs
from hardbank.shared import names
from hardbank.shared.maintenance.actions import STATES
from hardbank.v1.comparison_pb2 import GenerateAnalysisRequest
from hardbank.v1.ops_pb2 import RestoreBackupRequest
from tests.support import banks, periods
from tests.support.cluster import Cluster, eventually
from tests.support.model_server import ModelServer


def test_a_tick_during_a_command_waits_for_a_server(hardbank, agent, postgres_url):
    hardbank.env["HARDBANK_DATABASE_URL"] = postgres_url
    bank = banks.write(hardbank.folder / "bank.json", periods.typed(1))
    server = hardbank.serve()
    server.process.terminate()
    server.finish(expect=0)
    with psycopg.connect(postgres_url, autocommit=True) as database:

        def ticks(schedule):
            query = "SELECT status FROM dbos.workflow_status WHERE workflow_uuid LIKE %s"
            return [status for (status,) in database.execute(query, [f"sched-{schedule}%"])]

        database.execute("UPDATE dbos.workflow_schedules SET schedule = '* * * * * *'")
        when = ("--cron", "* * * * * *", "--time-zone", "Asia/Kolkata")
        hardbank("schedule", "add", bank, "--target", "t", "--solver", agent.url, *when)
        agent.hold_after(0)
        command = hardbank.start("run", bank, "--solver", agent.url)
        eventually(lambda: len(ticks("upkeep-daily")) >= 3)
        agent.release()
        command.finish(expect=0)

        assert set(ticks("upkeep-daily")) == {"ENQUEUED"}
        assert len(agent.requests) == 1

        hardbank.serve()
        eventually(lambda: set(ticks("upkeep-daily")) == {"SUCCESS"})
        eventually(lambda: "SUCCESS" in ticks("evaluate-%+05:30"))
        agent.wait_for(2)


def test_comparison_alone_resumes_what_a_dead_replica_wrote_with_a_workflow_or_without(tmp_path, agent, postgres_url):
    layout = [[each for each in names.SERVICES if each != names.COMPARISON], [names.COMPARISON], [names.COMPARISON]]
    with ModelServer() as model:
        profiles = {"wise": {"spec": "openai:scripted", "base_url": model.url}}
        with Cluster(tmp_path, postgres_url, layout, profiles=profiles, lease_seconds=3) as cluster:
            cluster.shell.env["OPENAI_API_KEY"] = "sk-scripted"
            front, first, second = cluster.replicas
            for replica in (front.start(), first.start()):
                replica.wait()
            model.script = periods.analyst()
            model.hold_after(0)
            with cluster.client() as client, grpc.insecure_channel(front.address) as channel:
                bank = banks.write(tmp_path / "bank.json", periods.typed(2))
                campaign_id = client.evaluate(bank, target="t", solver=agent.url, analyst="none").campaign.campaign_id
                request = GenerateAnalysisRequest(campaign_id=campaign_id, analyst={"spec": "wise"})
                Stubs(channel).comparison.GenerateAnalysis(request)
                model.wait_for(1)
                first.running.kill()
                with psycopg.connect(postgres_url, autocommit=True) as database:  # As 0.1.0 and a restore leave it.
                    assert database.execute("DELETE FROM dbos.workflow_status WHERE name = 'job:analysis'").rowcount

                second.start().wait()
                model.wait_for(2)
                first.start().wait()
                assert periods.status(client.comparisons.analysis(campaign_id)) == "generating"
                assert len(model.requests) == 2
                second.running.kill()
                model.release()

                eventually(lambda: periods.status(client.comparisons.analysis(campaign_id)) == "completed")
        assert len(model.requests) == 3


def test_a_restore_whose_replica_dies_is_interrupted_and_not_run_again(tmp_path, postgres_url):
    def stalled():
        yield RestoreBackupRequest(options={"confirmation": "restore"})
        over.wait()

    over = threading.Event()
    with Cluster(tmp_path, postgres_url, [list(names.SERVICES)] * 2, lease_seconds=3) as cluster:
        dying, other = cluster.start().replicas
        with grpc.insecure_channel(dying.address) as channel, cluster.client(other) as client:

            def states():
                return [STATES[each.state] for each in client.ops.history()]

            restore = Stubs(channel).ops.RestoreBackup.future(stalled())
            assert eventually(states) == ["running"]
            dying.running.kill()
            over.set()
            assert restore.exception()

            eventually(lambda: states() == ["interrupted"])
            client.ops.run("prune-frames")

            assert states() == ["succeeded", "interrupted"]


WAITING = "until the open transactions in PostgreSQL end"
WAITING_FOR_A_TRANSACTION = (
    "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'virtualxid' AND datname = current_database()"
)


def test_a_server_is_not_frozen_while_dbos_waits_to_make_its_tables(hardbank, postgres_url):
    """DBOS waits for every open transaction. A frozen process could not end its own, and nothing would ever start."""
    hardbank.env |= {"HARDBANK_DATABASE_URL": postgres_url, "HARDBANK_LEASE_SECONDS": "3"}
    with psycopg.connect(postgres_url, autocommit=True) as database, psycopg.connect(postgres_url) as reader:
        reader.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        server = hardbank.start("serve", "--port", 0)
        eventually(lambda: database.execute(WAITING_FOR_A_TRANSACTION).fetchone())

        def lease():
            return database.execute("SELECT until FROM orchestrator_leases").fetchone()

        first = lease()
        eventually(lambda: lease() > first, seconds=20)

    assert server.wait_for("Serving ")
    assert [line for line in server.stderr.splitlines() if "Serving " not in line and WAITING not in line] == []


def test_servers_that_wait_for_a_transaction_say_so_and_can_be_stopped(hardbank, postgres_url, tmp_path):
    """The second also waits for the first's lock, for longer than the 30 s after which DBOS gives up."""
    hardbank.env |= {"HARDBANK_DATABASE_URL": postgres_url}
    with psycopg.connect(postgres_url, autocommit=True) as database, psycopg.connect(postgres_url) as reader:
        reader.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        first = hardbank.start("serve", "--port", 0)
        eventually(lambda: database.execute(WAITING_FOR_A_TRANSACTION).fetchone())
        second, stopped = (hardbank.start("serve", "--port", 0, "--home", tmp_path / name) for name in "ab")
        assert all(server.wait_for(WAITING) for server in (first, second, stopped))

        stopped.process.send_signal(signal.SIGINT)
        assert "cut off" in stopped.finish(1).stderr
        assert second.process.poll() is None

    assert first.wait_for("Serving ") and second.wait_for("Serving ")
