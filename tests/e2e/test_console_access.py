"""Who gets into the console, and what other sites can do to it."""

import re
import ssl
import urllib.request

import pytest
import trustme

from hardbank.clients.console.app import PAGES
from hardbank.clients.sdk import Client
from tests.support import banks
from tests.support.console import Visitor, start_console
from tests.support.processes import free_ports
from tests.support.reviews import doubted

BANK = [("bank", "bank.csv", b"id,question,A,B,answer\nq,Which colour is the sky?,blue,green,A\n")]
CHOICES = {"solver": "local", "writer": "local", "preset": "basic"}


def paths(method):
    routes = [route for module in PAGES for route in module.router.routes if method in route.methods]
    return [re.sub(r"{\w+}", "x", route.path) for route in routes]


def test_with_tokens_no_route_answers_without_one_though_the_console_has_the_private_socket(guarded_console):
    stranger = guarded_console.visitor()
    for forged in ("", "hb_none", "hb_unknown", "%20", "x" * 600):
        stranger.cookies[f"hardbank_token{guarded_console.url.rpartition(':')[2]}"] = forged
        assert stranger.get("/admin/tokens").path == "/sign-in?to=%2Fadmin%2Ftokens"
    stranger = guarded_console.visitor()
    for path in paths("GET"):
        assert stranger.get(path).path.startswith("/sign-in"), path
    for path in paths("POST"):
        assert stranger.post(path).path == "/sign-in", path
    assert stranger.get("/healthz").body == b"ok\n"


def test_signing_in_sets_guarded_cookies_and_leads_only_to_our_own_pages(guarded_console):
    visitor, token = guarded_console.visitor(), guarded_console.tokens["viewer"]
    assert "unknown to this server" in visitor.post("/sign-in", token="hb_wrong").text
    assert "reads materials only" in visitor.post("/sign-in", token=guarded_console.tokens["agent"]).text
    for to, expected in [("/banks", "/banks"), ("//elsewhere.example", "/"), ("/\\elsewhere.example", "/")]:
        body = f"form_key={visitor.form_key}&token={token}&to={to}"
        reply = visitor.send(
            "POST", "/sign-in", body, {"Content-Type": "application/x-www-form-urlencoded"}, follow=False
        )
        assert reply.headers["location"] == expected
    assert [("HttpOnly" in each, "SameSite=lax" in each) for each in reply.headers.get_all("set-cookie")] == [
        (True, True)
    ] * 2
    assert token not in visitor.get("/campaigns").html
    visitor.post("/sign-out")
    assert visitor.get("/campaigns").path.startswith("/sign-in")


def test_a_revoked_token_is_signed_out_at_once(guarded_console):
    admin = guarded_console.visitor("admin")
    made = admin.post("/admin/tokens", name="passing guest", role="reviewer", lifetime="In 7 days")
    guest = Visitor(guarded_console.url, re.search(r"hb_[\w-]+", made.text)[0])
    token_id = re.search(r"passing guest (t-\w+)", made.text)[1]
    assert "Revoke the last admin" in made.html
    assert f"{token_id} reviewer just now in 7 days" in made.text
    with Client(home=guarded_console.shell.folder / ".hardbank") as owner:
        review = doubted(owner).review_id
        guest.post(f"/reviews/{review}/answer", none=1)
        assert owner.reviews.get(review).claimed_by == "passing guest"
        for other in owner.reviews.list():
            guest.post(f"/reviews/{other.review_id}/answer", none=1)
        queue = admin.get("/reviews/next").text
        assert "Other reviewers are working on" in queue and "Start reviewing" not in queue

        assert "hb_" not in admin.post(f"/admin/tokens/{token_id}/revoke").text

        assert "Start reviewing" in admin.get("/reviews").text
        assert not owner.reviews.get(review).claimed_by
    refused = guest.get("/banks")
    assert refused.path.startswith("/sign-in") and "You were signed out" in refused.text


@pytest.mark.slow
def test_each_role_is_offered_and_allowed_only_its_own_actions(guarded_console):
    operator, reviewer, viewer = map(guarded_console.visitor, ("operator", "reviewer", "viewer"))
    recorded = [*BANK, ("predictions", "answers.json", b'{"q": "B"}')]
    campaign = operator.upload("/campaigns/harden", recorded, **CHOICES | {"solver": "upload:"}).path
    with Client(home=guarded_console.shell.folder / ".hardbank") as owner:
        assert owner.follow(campaign.rpartition("/")[2]).overall.kept == 1
        review = doubted(owner).review_id

        def actions(visitor):
            pages = (campaign, f"{campaign}/question?id=q", f"{campaign}/analysis", f"/reviews/{review}")
            found = re.findall(
                r'<form[^>]* method="post" action="([^"?]*)', "".join(visitor.get(p).html for p in pages)
            )
            return {action.rpartition("/")[2] for action in found} - {"sign-out"}

        assert actions(viewer) == set()
        assert actions(reviewer) == {"flag", "answer", "skip"}
        assert actions(operator) == {"flag", "answer", "skip", "delete", "analyse"}
        assert reviewer.upload("/campaigns/harden", BANK, **CHOICES).status == 403
        assert "DeleteCampaign needs the operator role" in reviewer.post(f"{campaign}/delete").text
        assert [operator.get(f"/admin/{name}").status for name in ("tokens", "webhooks", "health")] == [403] * 3
        assert operator.post("/admin/tokens", name="me", role="admin").status == 403

        reviewer.post(f"/reviews/{review}/answer", letter="A")
        assert "claimed by reviewer person" in operator.post(f"/reviews/{review}/answer", letter="A").text
        reviewer.post(f"/reviews/{review}/decide", action="approve")
        assert owner.reviews.get(review).decision.reviewer == "reviewer person"


def test_a_form_cannot_name_a_file_or_for_a_non_admin_an_address(guarded_console, agent, tmp_path):
    operator, admin = map(guarded_console.visitor, ("operator", "admin"))
    secret = banks.write(tmp_path / "secret.json", {"do not read": "A"})
    assert 'value="inline:"' not in operator.get("/campaigns/new").html
    assert (
        operator.upload("/campaigns/harden", BANK, **CHOICES | {"solver": "inline:"}, address=agent.url).status == 403
    )
    for field in ("solver", "writer", "checker", "holdout", "captioner", "transcriber"):
        for value in (agent.url, f"recorded:{secret}"):
            reply = operator.upload("/campaigns/harden", BANK, **CHOICES | {field: value})
            assert f"The {field} must be one of" in reply.text
    named = CHOICES | {"solver": "inline:", "address": f"recorded:{secret}"}
    assert "address starts with" in admin.upload("/campaigns/harden", BANK, **named).text
    assert "Choose a bank" in admin.upload("/campaigns/harden", [], **CHOICES, bank=secret).text
    planted = [("bank", f"../../..{tmp_path}/planted.json", b"[]")]
    assert admin.upload("/campaigns/harden", planted, **CHOICES).status == 400
    assert not agent.requests
    assert not (tmp_path / "planted.json").exists()


def test_with_no_tokens_every_form_still_needs_its_key_and_our_origin(console):
    visitor = Visitor(console)
    for path in paths("POST"):
        for key in ("", "guessed"):
            assert "out of date, or came from another site" in visitor.post(path, form_key=key).text, path
    for foreign in ({"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}):
        assert visitor.post("/sign-out", foreign).status == 403
    assert visitor.post("/sign-out", {"Origin": console}).status == 200
    visitor.cookies.clear()
    assert visitor.send("POST", "/sign-out", "form_key=", {}).status == 403


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:1", 200), ("[::1]", 200), ("Team.example", 200), ("rebound.example", 421), ("127.0.0.1.example", 421)],
)
def test_only_known_names_reach_a_page_but_any_reaches_the_health_route(console, host, status):
    visitor = Visitor(console)
    reply = visitor.get("/banks", {"Host": host})
    assert (reply.status, visitor.get("/healthz", {"Host": host}).status) == (status, 200)
    policy = reply.headers["content-security-policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy


def test_nobody_gets_in_through_a_proxy_while_there_are_no_tokens(console, guarded_console):
    for relayed in ({"Host": "team.example"}, {"X-Forwarded-For": "192.0.2.1"}):
        assert Visitor(console).get("/banks", relayed).path.startswith("/sign-in")
    assert guarded_console.visitor("viewer").get("/banks", {"X-Forwarded-For": "192.0.2.1"}).path == "/banks"


@pytest.mark.slow
def test_beyond_loopback_it_needs_a_token_and_speaks_tls_when_given_a_certificate(hardbank, server, tmp_path):
    for named in ((), ("--server", server)):
        assert "no valid token" in hardbank("console", "--host", "0.0.0.0", "--port", 0, *named, expect=2).stderr
    hardbank("token", "create", "ana", "--role", "admin")
    authority, context = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(context)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem := tmp_path / "console.pem")
    hardbank.env |= {"HARDBANK_TLS_CERT": str(pem), "HARDBANK_TLS_KEY": str(pem)}
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context))
    with opener.open(start_console(hardbank, "--host", "0.0.0.0").url) as reply:
        assert "/sign-in" in reply.url and "Secure" in reply.headers["set-cookie"]


@pytest.mark.slow
def test_beyond_loopback_nobody_gets_in_through_a_server_that_starts_later_with_no_tokens(hardbank):
    port = free_ports()
    running = start_console(hardbank, "--host", "0.0.0.0", "--server", f"127.0.0.1:{port}")
    assert "do not answer yet" in running.stderr and "in the clear" in running.stderr
    visitor = Visitor(running.url)
    hardbank.serve(port=port)
    assert visitor.get("/campaigns").path.startswith("/sign-in")
    assert "no tokens yet" in visitor.post("/sign-in", token="hb_any").text


def test_the_consoles_own_token_is_never_lent_to_a_browser(hardbank, guarded_console):
    hardbank.env["HARDBANK_TOKEN"] = guarded_console.tokens["admin"]
    second = start_console(hardbank, "--home", guarded_console.shell.folder / ".hardbank")
    assert Visitor(second.url).get("/campaigns").path.startswith("/sign-in")
    assert "viewer person" in Visitor(second.url, guarded_console.tokens["viewer"]).get("/campaigns").text
