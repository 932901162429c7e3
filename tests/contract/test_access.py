"""Tokens and roles, on one server whose VerdictStore, AgentGate and Review run in a second process."""

import json
from dataclasses import dataclass
from datetime import timedelta
from queue import Queue

import grpc
import pytest
from google.protobuf import descriptor_pool
from grpc_health.v1 import health_pb2, health_pb2_grpc

from hardbank.clients.sdk import (
    Client,
    InvalidInputError,
    NotAllowedError,
    NotFoundError,
    PreconditionError,
    UnauthenticatedError,
)
from hardbank.services.access.servicer import Access
from hardbank.shared.access.callers import Role
from hardbank.shared.access.guard import Guard
from hardbank.shared.access.least_roles import LEAST_ROLES
from hardbank.shared.database.storage import Storage
from hardbank.shared.names import SERVICES
from hardbank.v1.access_pb2 import ROLE_SERVICE, ROLE_VIEWER, CreateTokenRequest
from hardbank.v1.access_pb2_grpc import AccessServiceStub
from hardbank.v1.campaign_pb2 import CAMPAIGN_STATE_COMPLETED
from hardbank.v1.question_pb2 import Question
from hardbank.v1.verdict_store_pb2 import UploadBankRequest
from hardbank.v1.verdict_store_pb2_grpc import VerdictStoreServiceStub
from tests.support import banks
from tests.support.agent import ScriptedAgent
from tests.support.guarded import ROLES, bearer, make_tokens, outcome, reflected_rpcs
from tests.support.processes import Shell, free_ports

BEHIND = ["verdict-store", "agent-gate", "review"]
REFUSALS = {"NO_TOKEN", "INVALID_TOKEN", "ROLE_TOO_LOW", "NO_ROLE_FOR_RPC"}


@dataclass
class Team:
    shell: Shell
    agent: ScriptedAgent
    front: str
    behind: str
    secrets: dict

    def client(self, role=None, secret=None):
        return Client(server=self.front, token=secret or self.secrets.get(role), on_warning=lambda _: None)

    def token(self, name, role):
        with self.client("admin") as admin:
            return admin.tokens.create(name, role=role)

    def revoke(self, id_or_name):
        with self.client("admin") as admin:
            return admin.tokens.revoke(id_or_name)


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    shell, agent, port = Shell(tmp_path_factory.mktemp("team")), ScriptedAgent(), free_ports()
    banks.write(shell.folder / "hardbank.yaml", {"hardbank": {"profiles": {"ours": {"spec": agent.url}}}})
    rest = [service for service in SERVICES if service not in BEHIND]
    front = shell.serve(*rest, *(f"--peer={service}=127.0.0.1:{port}" for service in BEHIND))
    behind = shell.serve(*BEHIND, *(f"--peer={service}={front.address}" for service in rest), port=port)
    secrets = make_tokens(front.address)
    yield Team(shell, agent, front.address, behind.address, secrets)
    agent.close()
    shell.close()
    front.finish(expect=0)
    behind.finish(expect=0)
    written = b"".join(path.read_bytes() for path in shell.folder.rglob("*") if path.is_file())
    assert b"viewer person" in written
    assert not any(secret.encode() in written for secret in secrets.values()), "a token is in a log or a database"


@pytest.mark.parametrize("door", ["front", "behind"])
@pytest.mark.slow
def test_every_rpc_refuses_a_missing_token_and_each_role_below_its_own(team, door):
    with grpc.insecure_channel(getattr(team, door)) as channel:
        found = reflected_rpcs(channel)
        ours = {rpc for rpc in found if not rpc.startswith(("grpc.health.", "grpc.reflection."))}
        if door == "front":
            assert ours == set(LEAST_ROLES)
        else:
            assert {rpc.partition("/")[0] for rpc in ours} == {
                "hardbank.v1.MaintenanceService",
                *map(SERVICES.get, BEHIND),
            }

        for rpc in sorted(ours):
            assert outcome(channel, rpc, None) == "NO_TOKEN", rpc
            assert outcome(channel, rpc, "hb_made-up") == "INVALID_TOKEN", rpc
            for role in ROLES:
                result = outcome(channel, rpc, team.secrets[role])
                if Role[role.upper()] < LEAST_ROLES[rpc]:
                    assert result == "ROLE_TOO_LOW", (rpc, role)
                else:
                    assert result not in REFUSALS, (rpc, role)


def test_an_agent_only_reads_materials_and_a_viewer_only_reads():
    def allowed(role):
        return [rpc.removeprefix("hardbank.v1.").split("/") for rpc, least in LEAST_ROLES.items() if least <= role]

    assert {service for service, _ in allowed(Role.AGENT)} == {"MaterialsService"}
    assert all(name.startswith(("Get", "List", "Watch", "Search", "Read", "Count")) for _, name in allowed(Role.VIEWER))


def test_no_upload_of_an_ordinary_caller_can_carry_a_model():
    """The guard looks for inline models in a request, and not in each message of a stream."""

    def reachable(message, seen):
        if message and message.full_name not in seen:
            seen.add(message.full_name)
            for field in message.fields:
                reachable(field.message_type, seen)
        return seen

    import hardbank.services.process  # noqa: F401 (it loads every contract)

    ordinary = [rpc.replace("/", ".") for rpc, least in LEAST_ROLES.items() if least < Role.SERVICE]
    uploads = [each for each in map(descriptor_pool.Default().FindMethodByName, ordinary) if each.client_streaming]
    assert uploads
    assert not [each.name for each in uploads if "hardbank.v1.ModelSpec" in reachable(each.input_type, set())]


async def test_an_rpc_that_has_no_role_is_refused_even_to_the_owner():
    guard = Guard(None, "key", [], on_loopback=True, behind=False)

    with pytest.raises(NotAllowedError, match="no role may call"):
        await guard.admit("hardbank.v1.OrchestratorService/BrandNew", None, {}, "unix:")


async def test_beyond_loopback_a_service_admits_no_stranger_even_if_the_orchestrator_has_no_tokens(tmp_path):
    call = ("hardbank.v1.VerdictStoreService/ListBanks", None, {}, "ipv4:127.0.0.1:1")
    near, far = (
        Guard(Access(Storage(tmp_path), None, None), "key", [], on_loopback=each, behind=True) for each in (True, False)
    )

    assert (await near.admit(*call)).caller == ("", Role.ADMIN)
    with pytest.raises(UnauthenticatedError):
        await far.admit(*call)


def test_health_needs_no_token(team):
    with grpc.insecure_channel(team.front) as channel:
        answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())

    assert answer.status == health_pb2.HealthCheckResponse.SERVING


@pytest.mark.parametrize("door", ["front", "behind"])
def test_only_a_service_can_speak_for_another_caller(team, door):
    claim = [("hardbank-caller-bin", json.dumps(["boss", Role.ADMIN]).encode())]

    with grpc.insecure_channel(getattr(team, door)) as channel:
        for secret, refusal in [(None, "NO_TOKEN"), (team.secrets["viewer"], "ROLE_TOO_LOW")]:
            assert outcome(channel, "hardbank.v1.VerdictStoreService/Record", secret, claim) == refusal


def test_the_service_key_is_private_and_cannot_make_tokens(team):
    path = team.shell.folder / ".hardbank/run/service.key"
    claim = [("hardbank-caller-bin", json.dumps(["boss", Role.ADMIN]).encode())]

    with grpc.insecure_channel(team.front) as channel:
        assert outcome(channel, "hardbank.v1.VerdictStoreService/Record", path.read_text()) == "OK"
        assert outcome(channel, "hardbank.v1.AccessService/CreateToken", path.read_text(), claim) == "ROLE_TOO_LOW"
    assert path.stat().st_mode & 0o077 == 0


@pytest.mark.slow
def test_an_operator_runs_a_profile_and_only_an_admin_describes_a_model_inline(team, tmp_path):
    bank = banks.write(tmp_path / "bank.json", banks.plain(4))
    asked = len(team.agent.requests)

    with team.client("operator") as operator:
        for role in ("solver", "writer"):
            for call in (operator.start, operator.estimate):
                with pytest.raises(NotAllowedError, match=f"the {role} must be a profile"):
                    call(bank, **{role: team.agent.url})
        with pytest.raises(NotAllowedError, match="the analyst must be a profile"):
            operator.evaluations.start(bank, target="bot", solver="ours", analyst="openai:any")
        with pytest.raises(NotAllowedError, match="the solver must be a profile"):
            operator.evaluations.schedule(bank, target="bot", cron="0 0 1 1 *", solver=team.agent.url)
        assert len(team.agent.requests) == asked
        assert operator.harden(bank, solver="ours").campaign.state == CAMPAIGN_STATE_COMPLETED
    with team.client("admin") as admin:
        assert admin.harden(bank, solver=team.agent.url).campaign.state == CAMPAIGN_STATE_COMPLETED


def test_a_forwarded_decision_is_recorded_under_the_tokens_name(team):
    question = Question(question="Which is a fruit?", options=["pear", "plum"], answer="A")

    with team.client("reviewer") as reviewer:
        review_id = reviewer.reviews.request(question, "Both are.").review_id
        decided = reviewer.reviews.complete(review_id, "reject", notes="Both.", reviewer="someone else")

    assert decided.decision.reviewer == "reviewer person"


def test_revoking_ends_an_open_watch_and_spares_the_others(team, tmp_path):
    leaver = team.token("leaver", "viewer")
    team.agent.hold_after(len(team.agent.requests))
    with team.client("operator") as operator, team.client(secret=leaver.secret) as gone:
        campaign_id = operator.start(banks.write(tmp_path / "bank.json", banks.plain(3)), solver="ours").campaign_id
        cut, spared = gone.watch(campaign_id), operator.watch(campaign_id)
        next(cut), next(spared)

        team.revoke("leaver")

        with pytest.raises(UnauthenticatedError, match="revoked"):
            list(cut)
        with pytest.raises(UnauthenticatedError):
            list(gone.banks())
        team.agent.release()
        assert list(spared)[-1].state == CAMPAIGN_STATE_COMPLETED


@pytest.mark.parametrize("door", ["front", "behind"])
def test_revoking_ends_an_upload_to_another_process(team, door):
    leaver, parts = team.token(f"uploader at {door}", "operator"), Queue()
    with grpc.insecure_channel(getattr(team, door)) as channel:
        parts.put(UploadBankRequest(name="unfinished"))
        stub = VerdictStoreServiceStub(channel)
        upload = stub.UploadBank.future(iter(parts.get, None), metadata=bearer(leaver.secret))
        with pytest.raises(grpc.FutureTimeoutError):
            upload.result(timeout=0.3)

        team.revoke(leaver.token.token_id)

        assert upload.exception(timeout=20).code() == grpc.StatusCode.UNAUTHENTICATED
        parts.put(None)


def test_a_repeated_request_gives_one_token_and_only_its_last_secret_works(team):
    request, admin = (
        CreateTokenRequest(name="twice", role=ROLE_VIEWER, request_id="once"),
        bearer(team.secrets["admin"]),
    )
    with grpc.insecure_channel(team.front) as channel:
        first, second = (AccessServiceStub(channel).CreateToken(request, metadata=admin) for _ in range(2))
        rpc = "hardbank.v1.OrchestratorService/ListCampaigns"

        assert first.token == second.token
        assert [outcome(channel, rpc, each.secret) for each in (first, second)] == ["INVALID_TOKEN", "OK"]
        with pytest.raises(grpc.RpcError, match="role must be one of"):
            AccessServiceStub(channel).CreateToken(CreateTokenRequest(name="x", role=ROLE_SERVICE), metadata=admin)


def test_bad_names_roles_and_secrets_are_refused_without_quoting_a_secret(team):
    for name, role in [("", "viewer"), ("two\nlines", "viewer"), ("x" * 101, "viewer"), ("x", "service")]:
        with pytest.raises(InvalidInputError):
            team.token(name, role)
    team.token("twin", "viewer"), team.token("twin", "viewer")
    with pytest.raises(PreconditionError, match="several tokens"):
        team.revoke("twin")
    with pytest.raises(NotFoundError) as missing:
        team.revoke(team.secrets["viewer"])
    with pytest.raises(InvalidInputError) as unsendable:
        team.client(secret="hb_caf\xe9")

    assert team.secrets["viewer"] not in str(missing.value)
    assert "hb_caf" not in str(unsendable.value)


def test_the_homes_own_user_needs_no_token_but_is_held_to_one_that_is_given(team):
    home = team.shell.folder / ".hardbank"

    with Client(home=home) as owner:
        assert "admin person" in [token.name for token in owner.tokens.list()]
    with Client(home=home, token=team.secrets["viewer"]) as viewer, pytest.raises(NotAllowedError):
        list(viewer.tokens.list())


@pytest.mark.slow
def test_a_token_is_refused_once_it_expires_and_its_open_stream_ends(team):
    with team.client("admin") as admin:
        made = admin.tokens.create("visitor", role="operator", lifetime=timedelta(seconds=2))
        with pytest.raises(InvalidInputError, match="lifetime"):
            admin.tokens.create("visitor", role="operator", lifetime=timedelta(0))
    assert made.token.expire_time.ToDatetime() - made.token.create_time.ToDatetime() == timedelta(seconds=2)
    never = Queue()

    with grpc.insecure_channel(team.behind) as channel:
        assert outcome(channel, "hardbank.v1.VerdictStoreService/ListBanks", made.secret) == "OK"
        with pytest.raises(grpc.RpcError, match="expired"):
            VerdictStoreServiceStub(channel).UploadBank(iter(never.get, None), metadata=bearer(made.secret), timeout=20)
        never.put(None)
        assert outcome(channel, "hardbank.v1.VerdictStoreService/ListBanks", made.secret) == "INVALID_TOKEN"
