"""Several replicas on one PostgreSQL database."""

import time
from collections import Counter
from contextlib import ExitStack

import grpc
import psycopg
import pytest

from hardbank.clients.sdk import Client
from hardbank.clients.sdk._connection import Stubs
from hardbank.shared import names
from hardbank.shared.errors import UnauthenticatedError
from hardbank.v1 import campaign_pb2 as pb
from hardbank.v1.comparison_pb2 import GenerateAnalysisRequest
from hardbank.v1.mirror_gen_pb2 import RepairQuestionRequest
from hardbank.v1.mirror_gen_pb2_grpc import MirrorGenServiceStub
from hardbank.v1.verdict_pb2 import VERDICT_KIND_FILTERED_TOO_EASY
from tests.support import banks, periods, repairing
from tests.support.cluster import Cluster, eventually, health
from tests.support.materials import Materials
from tests.support.model_server import ModelServer
from tests.support.postgres import postgres_server
from tests.support.videos import number_in, write_counter

WHOLE = [list(names.SERVICES)] * 2


@pytest.fixture
def pair(tmp_path, postgres_url, agent):
    """Starts two replicas of everything. Each signs its calls to the profile "agent" with its own key."""
    started = []

    def start(limits=None, **settings):
        profiles = {
            "agent": {"spec": agent.url, "api_key_env": "KEY", **(limits or {})},
            **settings.pop("profiles", {}),
        }
        started.append(cluster := Cluster(tmp_path, postgres_url, WHOLE, profiles=profiles, **settings))
        for replica in [each.start(KEY=each.name, OPENAI_API_KEY="sk-scripted") for each in cluster.replicas]:
            replica.wait()
        return cluster

    yield start
    for cluster in started:
        cluster.__exit__()


def slowly(request):
    time.sleep(0.005)
    return "A"


def callers(agent):
    return Counter(headers["authorization"].removeprefix("Bearer ") for headers in agent.headers)


def test_shards_spread_over_replicas_and_a_campaign_outlasts_the_one_that_led_it(pair, agent, tmp_path):
    cluster, agent.script = pair(), slowly
    leader, other = cluster.replicas
    bank, states = banks.write(tmp_path / "bank.json", banks.plain(1)), set()
    with cluster.client(leader) as first, cluster.client(other) as second:
        while len(callers(agent)) < 2:  # Who takes a shard is a matter of chance.
            assert len(agent.requests) < 40
            first.harden(bank, solver="agent")
        agent.requests.clear()
        agent.hold_after(20)
        campaign_id = first.start(banks.write(bank, banks.plain(60)), solver="agent", concurrency=4).campaign_id
        agent.wait_for(21)

        leader.running.process.terminate()
        eventually(lambda: second.report(campaign_id).campaign.run == 2)
        agent.release()
        report = second.follow(campaign_id, on_progress=lambda campaign: states.add(campaign.state))

    leader.running.finish(expect=0)
    assert states <= {pb.CAMPAIGN_STATE_RUNNING, pb.CAMPAIGN_STATE_COMPLETED}
    assert (report.campaign.output_bank.question_count, len(agent.requests)) == (45, 60)


def most_repairs_at_once(cluster, model, concurrency):
    """Asks each replica for that many, as an Orchestrator that has stalled and its successor would."""
    cast, calls = repairing.cast(), []
    model.script = lambda request: time.sleep(0.1) or cast(request)
    commission = {"campaign_id": "c", "writer": {"spec": "writer"}, "limits": {"concurrency": concurrency}}
    with ExitStack() as channels:
        for replica, record in zip(cluster.replicas * concurrency, repairing.bank(2)[0], strict=False):
            request = RepairQuestionRequest(commission=commission, question=record)
            request.history.add(wording={"question": record["question"]}, verdict=VERDICT_KIND_FILTERED_TOO_EASY)
            stub = MirrorGenServiceStub(channels.enter_context(grpc.insecure_channel(replica.address)))
            calls.append(stub.RepairQuestion.future(request))
        assert sum(not call.exception() for call in calls) == 2 * concurrency, [call.exception() for call in calls]
    return model.most_at_once


def test_the_limits_of_a_profile_and_of_a_campaign_hold_over_replicas(pair, agent, tmp_path):
    with ModelServer() as model:
        writer = {"spec": "openai:writer", "base_url": model.url}
        cluster, agent.script = pair({"concurrency": 3, "daily_calls": 60}, profiles={"writer": writer}), slowly
        assert 0 < most_repairs_at_once(cluster, model, 2) <= 2
    with cluster.client() as client:
        files = [banks.write(tmp_path / f"{number}.json", banks.plain(40 + number)) for number in range(4)]
        agent.hold_after(0)
        started = [client.start(file, solver="agent", concurrency=8).campaign_id for file in files]
        agent.wait_for(3)
        agent.release()
        ended = [client.follow(campaign_id).campaign for campaign_id in started]

    assert agent.most_at_once == 3
    assert 60 <= len(agent.requests) < 60 + 3
    paused = [campaign for campaign in ended if campaign.pause_cause == pb.PAUSE_CAUSE_BUDGET]
    assert len(paused) >= 3 and 'the profile "agent" has reached its daily_calls of 60' in paused[0].state_reason


def test_what_one_replica_holds_or_was_writing_the_other_serves(pair, agent, tmp_path):
    with ModelServer() as model:
        cluster = pair(profiles={"wise": {"spec": "openai:scripted", "base_url": model.url}}, lease_seconds=3)
        dying, other = cluster.replicas
        model.script = periods.analyst()
        with grpc.insecure_channel(dying.address) as channel:
            material = Materials(Stubs(channel)).add(write_counter(tmp_path / "v.mp4", 2))
        with cluster.client(dying) as first, cluster.client(other) as second:
            bank = banks.write(tmp_path / "bank.json", periods.typed(4))
            campaign_id = first.evaluate(bank, target="t", solver=agent.url, analyst="none").campaign.campaign_id
            model.hold_after(0)
            with grpc.insecure_channel(dying.address) as channel:
                request = GenerateAnalysisRequest(campaign_id=campaign_id, analyst={"spec": "wise"})
                Stubs(channel).comparison.GenerateAnalysis(request)
            model.wait_for(1)
            assert periods.status(second.comparisons.analysis(campaign_id)) == "generating"

            dying.running.kill()
            model.release()

            eventually(lambda: periods.status(second.comparisons.analysis(campaign_id)) == "completed")
            with grpc.insecure_channel(other.address) as channel:
                (frame,) = Materials(Stubs(channel)).frames(material, times=[1.0])
            assert number_in(frame.jpeg) == 10

            cluster.shell("token", "create", "operator", "--role", "admin")
            with pytest.raises(UnauthenticatedError):
                list(second.campaigns())


def test_a_resume_between_two_steps_and_a_shard_that_never_starts_hang_nothing(hardbank, agent, postgres_url):
    hardbank.env["HARDBANK_DATABASE_URL"] = postgres_url
    address, bank = hardbank.serve().address, banks.write(hardbank.folder / "bank.json", banks.plain(4))
    # The first shard is left as it is when the answer to its dequeuing is lost. The first run halts after one step.
    faults = """
        CREATE SEQUENCE shards;
        CREATE FUNCTION lose() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            NEW.status = 'PENDING'; NEW.executor_id = (SELECT holder FROM orchestrator_leases); RETURN NEW; END $$;
        CREATE TRIGGER lose BEFORE INSERT ON dbos.workflow_status FOR EACH ROW
            WHEN (CASE WHEN NEW.name = 'shard' THEN nextval('public.shards') = 1 END) EXECUTE FUNCTION lose();
        CREATE FUNCTION halt() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            PERFORM pg_advisory_xact_lock(1); RETURN NEW; END $$;
        CREATE TRIGGER halt BEFORE INSERT ON dbos.operation_outputs FOR EACH ROW EXECUTE FUNCTION halt();
        SELECT pg_advisory_lock(1);
    """
    with Client(server=address, on_warning=lambda _: None) as client:
        with psycopg.connect(postgres_url, autocommit=True) as database:
            database.execute(faults)
            campaign_id = client.start(bank, solver=agent.url).campaign_id
            eventually(lambda: client.report(campaign_id).campaign.checkpoint.stage == pb.STAGE_GATES)
            client.resume(campaign_id)
            time.sleep(0.3)  # For the second run to reach its step.

        eventually(lambda: client.report(campaign_id).campaign.state == pb.CAMPAIGN_STATE_COMPLETED, 60)
    assert len(agent.requests) == 4


def test_commands_share_the_database_and_leave_one_anothers_campaigns_alone(hardbank, agent, postgres_url):
    hardbank.env |= {"HARDBANK_DATABASE_URL": postgres_url, "HARDBANK_LEASE_SECONDS": "3"}
    command = ("run", banks.write(hardbank.folder / "bank.json", banks.plain(12)), "--solver", agent.url, "--json")
    agent.hold_after(4)
    killed = hardbank.start(*command, "--concurrency", 2)
    agent.wait_for(6)

    assert [each["state"] for each in hardbank("campaign", "list", "--json", "--home", "other").json] == ["running"]
    killed.kill()
    agent.release()

    assert hardbank(*command, "--home", "third").json["kept"] == 9
    assert len(agent.requests) == 14
    assert not list(hardbank.folder.rglob("*.db"))


def test_readiness_follows_the_database_and_the_record(tmp_path):
    layout = [["orchestrator"], ["verdict-store"], ["agent-gate"], ["mirror-gen", "materials", "review", "comparison"]]
    with postgres_server() as postgres, Cluster(tmp_path, postgres.new_database(), layout) as cluster:
        front, record, gate, _ = cluster.replicas
        for replica in (front.start(), gate.start()):
            replica.wait()
        assert [health(gate.address, each) for each in ("", "liveness")] == ["NOT_SERVING", "SERVING"]

        record.start()
        eventually(lambda: health(gate.address) == health(front.address) == "SERVING")
        assert health(front.address, names.SERVICES["review"]) == "NOT_SERVING"

        postgres.stop("fast")
        eventually(lambda: health(gate.address) == health(front.address) == "NOT_SERVING")
        assert "cannot be reached" in front.running.stderr
        postgres.start()
        eventually(lambda: health(gate.address) == health(front.address) == "SERVING")


@pytest.mark.parametrize(
    ("url", "code", "said"),
    [
        ("mysql://user:hunter2@127.0.0.1/hardbank", 2, "should look like postgresql://"),
        ("postgresql://user:hunter2@127.0.0.1:port/hardbank", 2, "must look like postgresql://"),
        ("postgresql://user:hunter2@127.0.0.1:{port}/absent", 1, "the database absent at 127.0.0.1"),
    ],
)
def test_a_wrong_url_is_named_without_its_password(hardbank, postgres, url, code, said):
    hardbank.env["HARDBANK_DATABASE_URL"] = url.format(port=postgres.port)

    refused = hardbank("campaign", "list", expect=code).stderr

    assert said in refused and "hunter2" not in refused
