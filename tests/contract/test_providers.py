"""Every role against every provider, through the real services. Each scripted server holds to its vendor's rules."""

import uuid

import pytest

from hardbank.clients.sdk import Client
from hardbank.shared.models.registry import PROVIDERS
from hardbank.shared.names import PAUSE_CAUSES, STATES, VERDICTS
from tests.support import banks, periods
from tests.support.model_server import Reply, outage, spent_quota, tool_call, tool_calls
from tests.support.modelled import Modelled
from tests.support.processes import Shell
from tests.support.scripts import act, asking, roles
from tests.support.vendors import open_server
from tests.support.videos import write_counter

pytestmark = pytest.mark.slow  # Both processes import every vendor's SDK.

KEY = "sk-scripted-0123456789"
PROFILES = {
    "agent": {"reasoning_effort": "high", "input_price": 1, "output_price": 2},
    "json": {"actions": "json"},
    "cramped": {"context_tokens": 3000, "frames": 1},
    "once": {"mode": "one_call", "frames": 3},
}
LONG = banks.timeline([f"lifts the crate marked k{number}x off the lorry and sets it down" for number in range(90)])


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    shell, servers = Shell(tmp_path_factory.mktemp("providers")), {kind: open_server(kind) for kind in PROVIDERS}
    profiles = {
        f"{kind}-{name}": {"spec": server.spec, "base_url": server.url, "api_key_env": "HARDBANK_TEST_KEY"} | own
        for kind, server in servers.items()
        for name, own in PROFILES.items()
    }
    banks.write(shell.folder / "hardbank.yaml", {"hardbank": {"profiles": profiles}})
    shell.env |= {"HARDBANK_TEST_KEY": KEY, "HARDBANK_MAX_TRIES": "3"}
    running = shell.serve()
    yield running.address, servers
    shell.close()
    for server in servers.values():
        server.close()
    assert "Warning" not in running.finish(expect=0).stderr
    assert not [path for path in shell.folder.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]


class Vendor(Modelled):
    """Takes the names in PROFILES."""

    kind = ""

    def options(self, **given):
        options = super().options(**given)
        named = {role: options[role] for role in ("solver", "writer", "checker") if options.get(role) in PROFILES}
        return options | {role: f"{self.kind}-{name}" for role, name in named.items()}


@pytest.fixture(params=PROVIDERS)
def vendor(request, served, tmp_path):
    address, servers = served
    model = servers[request.param]
    model.requests.clear()
    model.breaches.clear()
    model.key = KEY
    with Client(server=address, on_warning=lambda _: None) as client:
        vendor = Vendor(client, model, None, tmp_path)
        vendor.kind = request.param
        yield vendor
    assert not model.breaches
    assert not getattr(model, "stored", [])


def explores(request):
    """Every kind of turn: a tool with no arguments, two calls at once with frames, words alone, and a mistake."""
    if request.tools and request.step == 1:
        return tool_calls(("look", {"start": 0, "end": 4, "count": 2}), ("search_video", {"query": "cat"}))
    turns = [
        act(request, "overview"),
        act(request, "look", start=0, end=4, count=2),
        "Let me think about that.",
        act(request, "open_node", node_id="none"),
        act(request, "answer", option="B"),
    ]
    return turns[request.step]


@pytest.mark.parametrize("profile", ["agent", "json"])
def test_the_agent_explores_and_its_reasoning_goes_back(vendor, profile):
    write_counter(vendor.materials / "v1.mp4", 4)
    vendor.timeline()
    vendor.model.script = explores

    run = vendor.harden(banks.plain(2, video_id="v1"), solver=profile, concurrency=1)

    assert run.counts == {"passed": 1, "filtered_too_easy": 1}
    last = vendor.model.requests[-1]
    assert (len(vendor.model.requests), len(last.images), bool(last.tools)) == (10, 2, profile == "agent")
    marker = {"anthropic": "'signature'", "gemini": "'thoughtSignature'", "openai-responses": "'encrypted_content'"}
    if vendor.kind in marker:
        assert str(last.native).count(marker[vendor.kind]) == 4
        assert "c2tpcF90aG91Z2h0" not in str(last.native)  # Gemini's word for reasoning that was dropped.


def test_a_compacted_history_is_still_accepted(vendor):
    vendor.timeline(LONG)
    vendor.model.script = lambda request: (
        act(request, "answer", option="B")
        if "last step" in request.last_text
        else act(request, "search_video", query=f"crate {uuid.uuid4().hex}")
    )

    run = vendor.harden(banks.plain(1, video_id="v1"), solver="cramped", max_steps=20)

    assert (run.counts, len(vendor.model.requests)) == ({"passed": 1}, 20)
    assert vendor.model.requests[-1].step < 19


def test_one_call_shows_frames_and_text_and_the_bill_is_the_vendors(vendor):
    write_counter(vendor.materials / "v1.mp4", 4)
    vendor.timeline()
    vendor.model.script = lambda request: Reply('{"reason": "Seen.", "answer": "A"}')
    billed = len(getattr(vendor.model, "bills", []))

    run = vendor.harden(banks.plain(2, video_id="v1"), solver="once")

    assert run.counts == {"passed": 1, "filtered_too_easy": 1}
    for request in vendor.model.requests:
        assert (request.schema, len(request.images), "opens the fridge" in request.text) == ("Choice", 3, True)
    if bills := getattr(vendor.model, "bills", [])[billed:]:
        spent = run.report.spend_by_role["solver"]
        assert (spent.input_tokens, spent.output_tokens) == tuple(sum(b[n] for b in bills) for n in ("input", "output"))


def test_the_checker_confirms_one_key_and_doubts_another(vendor):
    vendor.timeline()
    wrong = {"reason": "", "answer": None}

    def script(request):
        options = dict(line.split(". ", 1)[::-1] for line in request.last_text.splitlines() if line[1:3] == ". ")
        if request.schema == "Check":
            return {"reason": "It is shown.", "right_options": [options["red"]]}
        return wrong | {"answer": options["yellow"]}

    vendor.model.script = script

    run = vendor.harden(banks.plain(2, video_id="v1"), solver="once", checker="agent", preset="strict")

    assert {name: VERDICTS[entry.verdict.kind] for name, entry in run.entries.items()} == {
        "q0": "passed",
        "q1": "pending_review",
    }
    assert asking(vendor.model, "Check")


def test_the_writer_writes_a_mirror_and_a_question_and_both_are_critiqued(vendor):
    vendor.timeline()
    vendor.model.script = roles()
    records = [banks.temporal("t", task_type="Action Recognition")]

    run = vendor.harden(records, solver="once", writer="agent", rounds=2)

    assert run.entries["t"].verdict.mirror.question == "What does she do right after she washes a cup?"
    assert len(run.written) == len(asking(vendor.model, "QuestionReply")) == 1
    assert len(asking(vendor.model, "CriticReply")) >= 2


def test_the_analyst_analyses_a_period_and_tells_what_changed(vendor, agent):
    evaluations = periods.Periods(vendor, agent)
    evaluations.run(analyst=f"{vendor.kind}-agent")

    report = evaluations.report(analyst=f"{vendor.kind}-agent")

    assert report.analysis.conclusion == periods.ANALYSIS["conclusion"]
    assert periods.NARRATIVE["summary"] in str(report.comparison)
    assert report.spend_by_role["analyst"].calls == 2


def test_no_failure_is_a_miss_and_only_our_layer_retries(vendor):
    replies = [outage(), Reply("It is", "length"), Reply(None, "content_filter"), tool_call("nothing")]
    vendor.model.script = lambda request: replies[int(request.text.partition("box ")[2][0])]

    run = vendor.harden(banks.plain(4), solver="once")

    assert run.counts == {"undecided": 1, "unanswered": 3}
    assert "Service unavailable" in run.entries["q0"].verdict.reason
    failing = [request for request in vendor.model.requests if "box 0" in request.text]
    assert len(failing) == 3 * run.calls.attempts_failed


def test_spent_credit_and_a_cap_pause_the_campaign_and_it_resumes(vendor):
    vendor.model.script = lambda request: spent_quota()
    run = vendor.harden(banks.plain(8), solver="once", concurrency=1)
    assert (STATES[run.campaign.state], PAUSE_CAUSES[run.campaign.pause_cause]) == ("paused", "provider")

    vendor.model.script = lambda request: "A"
    vendor.model.requests.clear()
    run = vendor.resume(run, max_calls=run.report.spend.calls + 3)
    assert (PAUSE_CAUSES[run.campaign.pause_cause], len(vendor.model.requests)) == ("budget", 3)

    assert vendor.resume(run, max_calls=100).counts == {"passed": 6, "filtered_too_easy": 2}
    assert len(vendor.model.requests) == 8
