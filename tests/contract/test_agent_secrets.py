"""An agent's key in its address, and its certificate."""

from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import grpc
import pytest
import trustme

from hardbank.clients.sdk import Client, InvalidInputError
from hardbank.services.orchestrator.servicer import listed_profiles
from hardbank.shared.access.addresses import HIDDEN, echoes_of
from hardbank.shared.config.profiles import resolve_profile
from hardbank.shared.config.settings import HardbankSection
from hardbank.v1 import orchestrator_pb2 as pb
from hardbank.v1 import solver_pb2_grpc
from hardbank.v1.model_pb2 import ModelSpec
from hardbank.v1.solver_pb2 import AnswerResponse
from hardbank.v1.verdict_store_pb2 import ListAttemptsRequest, ListDecisionsRequest
from tests.support import banks
from tests.support.agent import Raw, ScriptedAgent

KEY = "s3cr3t/Va1ue+x"


@pytest.mark.parametrize(
    ("query", "said", "kept"),
    [
        ("api_key=abc&v=2", "Cannot POST /?api_key=abc&v=2", "Cannot POST /?#"),
        ("api_key=abc&v=2", "abc is no key for v2 or 2 abcs", "# is no key for v2 or 2 abcs"),
        ("k=long%2Fsecret", "refused long/secret, long%2fsecret and long%2Fsecret", "refused #, # and #"),
        ("k=long/secret+1", "refused long%2Fsecret+1 and long/secret 1", "refused # and #"),
        ("k=long%2Fsecret%3D%2B", r"long\/secret=+ long&#x2F;secret\u003d%2B long%252Fsecret%253D%252B", "# # #"),
        ("k=abc&v=2", r"/?k=abc&amp;v=2 or /?k=abc\u0026v=2", "/?# or /?#"),
        ("justOneLongWord", "who is justOneLongWord?", "who is #?"),
    ],
)
def test_a_query_is_found_however_it_is_repeated(query, said, kept):
    assert echoes_of(f"https://agent.test/?{query}").sub("#", said) == kept


def test_profiles_that_are_named_by_their_addresses_stay_apart_and_show_no_key():
    first, second = (f"https://agent.test/?api_key=Va1ue{number}" for number in (1, 2))
    profiles = HardbankSection(profiles={first: {"daily_calls": 1}, second: {"daily_calls": 2}}).profiles
    listed = [each.name for each in listed_profiles(profiles).profiles]

    found = [resolve_profile(profiles, ModelSpec(spec=each), "solver") for each in (first, second, *listed)]
    with pytest.raises(InvalidInputError, match="no solver named") as refusal:
        resolve_profile(profiles, ModelSpec(spec=first.removeprefix("https://")), "solver")

    assert [(each.spec, each.daily_calls) for each in found[:2]] == [(first, 1), (second, 2)]
    assert {(each.name, each.spec) for each in found[2:]} == {(each.name, each.spec) for each in found[:2]}
    assert "Va1ue" not in f"{listed} {refusal.value}"


@pytest.mark.slow
def test_the_agent_gets_its_query_and_nothing_but_the_backup_gives_it_out(tmp_path, agent, caplog):
    caplog.set_level("DEBUG", "hardbank")
    address = f"{agent.url}?api_key={quote(KEY, safe='')}"
    replies = {
        "q0": Raw(404, f"Cannot POST {address}".encode()),
        "q1": {"reply": f"The key {KEY} is out of credit"},
        "q2": Raw(headers={"Content-Length": "many"}),  # The client's error quotes the address.
    }
    agent.script = lambda request: replies.get(request["question_id"], "B")
    bank = banks.write(tmp_path / "bank.json", banks.plain(4))
    config = banks.write(tmp_path / "config.yaml", {"hardbank": {"max_tries": 1, "webhook_allow": agent.url}})

    with Client(home=tmp_path / "home", config=config, on_warning=caplog.handler.stream.write) as client:
        report = client.harden(bank, solver=address, out=tmp_path / "out")
        named = {"campaign_id": report.campaign.campaign_id}
        stubs = client.stubs
        given = [
            report,
            client.resume(report.campaign.campaign_id),
            *client.watch(report.campaign.campaign_id),
            client.evaluations.schedule(bank, target="ours", solver=address, cron="0 0 1 1 *"),
            stubs.orchestrator.ListSchedules(pb.ListSchedulesRequest()),
            stubs.orchestrator.ListCampaigns(pb.ListCampaignsRequest()),
            *stubs.orchestrator.ReadDocument(pb.ReadDocumentRequest(report=named)),
            stubs.verdict_store.ListDecisions(ListDecisionsRequest(**named)),
            *(stubs.verdict_store.ListAttempts(ListAttemptsRequest(**named, question_id=each)) for each in replies),
            *(path.read_text() for path in (tmp_path / "out").iterdir()),
        ]
        with pytest.raises(InvalidInputError, match="hides its query"):
            client.harden(bank, solver=report.campaign.harden.solver.spec)
        client.webhooks.add(agent.url, events=["review.requested"])
        notes = client.ops.back_up(tmp_path / "backup.zip").result.notes

    assert set(agent.paths) == {f"/?api_key={KEY.replace('+', '%2B')}"}
    assert report.campaign.harden.solver.spec == f"{agent.url}?{HIDDEN}"
    everything = "".join(map(str, given)) + caplog.text
    assert f"Cannot POST {agent.url}?{HIDDEN}" in everything
    assert f"The key {HIDDEN} is out of credit" in everything
    assert "Va1ue" not in everything
    assert [note.kind for note in notes] == ["secrets", "secrets"]
    assert "1 agent URL" in notes[0].text
    assert "1 webhook" in notes[1].text


class _Solver(solver_pb2_grpc.SolverServicer):
    def Answer(self, request, context):
        return AnswerResponse(answer="B")


@pytest.mark.slow
def test_an_agent_behind_tls_is_asked_only_if_its_authority_is_trusted(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    certificate = authority.issue_cert("127.0.0.1")
    server = grpc.server(ThreadPoolExecutor(2))
    solver_pb2_grpc.add_SolverServicer_to_server(_Solver(), server)
    pair = (certificate.private_key_pem.bytes(), certificate.cert_chain_pems[0].bytes())
    port = server.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials([pair]))
    server.start()
    https = ScriptedAgent(certificate)
    https.script = lambda request: "B"
    addresses = [f"grpcs://127.0.0.1:{port}", f"grpc://127.0.0.1:{port}", https.url]
    profiles = {f"p{at}": {"spec": each, "tls_ca": str(tmp_path / "ca.pem")} for at, each in enumerate(addresses)}
    config = banks.write(tmp_path / "config.yaml", {"hardbank": {"max_tries": 1, "profiles": profiles}})
    bank = banks.write(tmp_path / "bank.json", banks.plain(1))

    try:
        with Client(home=tmp_path / "home", config=config, on_warning=lambda _: None) as client:

            def verdict(solver):
                return next(client.entries(client.harden(bank, solver=solver).campaign.campaign_id)).verdict

            for address in (addresses[0], addresses[2]):
                assert "certificate" in verdict(address).reason.lower()
            assert [verdict(name).pick for name in profiles] == ["green"] * 3
    finally:
        server.stop(0)
        https.close()
