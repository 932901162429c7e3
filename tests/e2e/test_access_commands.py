"""Tokens, binding and TLS, through the command."""

import grpc
import pytest
import trustme

from hardbank.clients.sdk import Client, UnauthenticatedError
from hardbank.shared.names import SERVICES
from tests.support import banks
from tests.support.guarded import outcome
from tests.support.processes import free_ports


@pytest.mark.slow
def test_a_server_stays_on_loopback_without_a_valid_token_and_revoking_the_last_one_opens_nothing(hardbank):
    assert "token create" in hardbank("serve", "--host", "0.0.0.0", "--port", 0, expect=2).stderr
    assert "HARDBANK_SERVICE_KEY" in hardbank("serve", "materials", "--host", "::", "--port", 0, expect=2).stderr
    secret = hardbank("token", "create", "ana", "--role", "admin").stdout.strip()
    server = hardbank.serve()

    assert "HARDBANK_TOKEN" in hardbank("campaign", "list", "--server", server.address, expect=2).stderr
    hardbank.env["HARDBANK_TOKEN"] = secret
    revoked = hardbank("token", "revoke", "ana", "--server", server.address)
    assert "ana" in revoked.stdout and "No admin's token is left" in revoked.stderr
    del hardbank.env["HARDBANK_TOKEN"]

    [listed] = hardbank("token", "list", "--json").json
    assert (listed["name"], listed["role"], bool(listed["revoked"])) == ("ana", "admin", True)
    with Client(server=server.address) as anyone, pytest.raises(UnauthenticatedError):
        list(anyone.campaigns())
    server.process.terminate()
    server.finish(expect=0)
    assert "no valid token" in hardbank("serve", "--host", "0.0.0.0", "--port", 0, expect=2).stderr


def test_one_service_alone_answers_until_its_home_has_a_token(hardbank):
    alone = hardbank.serve("verdict-store", f"--peer=orchestrator=127.0.0.1:{free_ports()}")
    rpc = "hardbank.v1.VerdictStoreService/ListBanks"

    with grpc.insecure_channel(alone.address) as channel:
        assert outcome(channel, rpc, None) == "OK"
        hardbank("token", "create", "ana", "--role", "admin")
        assert outcome(channel, rpc, None) == "UNAVAILABLE"


def test_a_campaign_runs_over_tls_across_two_homes_that_share_a_service_key(hardbank, agent):
    authority = trustme.CA()
    certificate = authority.issue_cert("hardbank.test")
    authority.cert_pem.write_to_path(hardbank.folder / "ca.pem")
    certificate.cert_chain_pems[0].write_to_path(hardbank.folder / "cert.pem")
    certificate.private_key_pem.write_to_path(hardbank.folder / "key.pem")
    trust = {"tls_ca": str(hardbank.folder / "ca.pem"), "tls_server_name": "hardbank.test"}
    settings = {"tls_cert": "cert.pem", "tls_key": "key.pem", **trust}
    banks.write(hardbank.folder / "hardbank.yaml", {"hardbank": settings})
    hardbank.env["HARDBANK_SERVICE_KEY"] = "k" * 32
    port, rest = free_ports(), [service for service in SERVICES if service != "agent-gate"]
    front = hardbank.serve(*rest, f"--peer=agent-gate=127.0.0.1:{port}")
    hardbank.serve("agent-gate", "--home=far", *(f"--peer={each}={front.address}" for each in rest), port=port)
    with Client(home=hardbank.folder / ".hardbank") as owner:
        secret = owner.tokens.create("ana", role="admin").secret
    config = banks.write(hardbank.folder / "client.yaml", {"hardbank": trust})

    with Client(server=front.address, token=secret, config=config, on_warning=lambda _: None) as client:
        report = client.harden(banks.write(hardbank.folder / "bank.json", banks.plain(4)), solver=agent.url)

    assert report.overall.kept == 3
    stranger = grpc.ssl_channel_credentials(trustme.CA().cert_pem.bytes())
    named = [("grpc.ssl_target_name_override", "hardbank.test")]
    for channel in (grpc.insecure_channel(front.address), grpc.secure_channel(front.address, stranger, named)):
        with channel:
            assert outcome(channel, "hardbank.v1.OrchestratorService/ListCampaigns", secret) == "UNREACHABLE"
    hardbank.env["HARDBANK_TLS_KEY"] = "ca.pem"
    assert "not the unencrypted key" in hardbank("serve", "--home=third", "--port=0", expect=2).stderr
