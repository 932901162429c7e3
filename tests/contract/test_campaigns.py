"""A campaign's life, and the conventions of the RPCs, as a caller with only the protos meets them."""

import time
import uuid

import grpc
import pytest
from google.rpc import error_details_pb2
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase
from grpc_reflection.v1alpha.reflection_pb2 import ServerReflectionRequest, ServerReflectionResponse
from grpc_status import rpc_status

from hardbank.clients.sdk import PreconditionError
from hardbank.shared.names import DECISION_KINDS, PAUSE_CAUSES, SERVICES, STATES
from hardbank.v1 import orchestrator_pb2 as orchestrator
from hardbank.v1 import verdict_store_pb2 as store
from hardbank.v1.campaign_pb2 import HardenSettings, HardenSpec
from hardbank.v1.model_pb2 import CallLimits, ModelSpec
from hardbank.v1.verdict_pb2 import VERDICT_KIND_PASSED, VERDICT_KIND_UNDECIDED, Verdict
from tests.support import banks
from tests.support.agent import Raw


def upload(stubs, records, name=None, **fields):
    request = store.UploadBankRequest(name=name or uuid.uuid4().hex, questions=banks.messages(records), **fields)
    return stubs.verdict_store.UploadBank(iter([request])).bank


def refusal(call, *arguments, **fields):
    """The status code and the ErrorInfo's reason."""
    with pytest.raises(grpc.RpcError) as caught:
        call(*arguments, **fields)
    info = error_details_pb2.ErrorInfo()
    assert rpc_status.from_call(caught.value).details[0].Unpack(info)
    return caught.value.code().name, info.reason


@pytest.fixture
def create(stubs, agent):
    bank = upload(stubs, banks.plain(10))

    def run(request_id="", concurrency=2, **fields):
        spec = HardenSpec(**{"bank_id": bank.bank_id, "solver": ModelSpec(spec=agent.url)} | fields)
        limits = CallLimits(concurrency=concurrency)
        request = orchestrator.CreateCampaignRequest(harden=spec, limits=limits, request_id=request_id)
        return stubs.orchestrator.CreateCampaign(request).campaign.campaign_id

    return run


def stopped(client, campaign_id):
    return list(client.watch(campaign_id))[-1]


def test_one_port_serves_health_and_reflection_for_every_service(server):
    with grpc.insecure_channel(server) as channel:
        listed = ProtoReflectionDescriptorDatabase(channel).get_services()
        health = health_pb2_grpc.HealthStub(channel)
        states = {health.Check(health_pb2.HealthCheckRequest(service=name)).status for name in SERVICES.values()}

    assert set(SERVICES.values()) < set(listed)
    assert states == {health_pb2.HealthCheckResponse.SERVING}


def test_reflection_answers_as_v1_too_and_describes_itself(server):
    name = "grpc.reflection.v1.ServerReflection"
    asked = [ServerReflectionRequest(list_services=""), ServerReflectionRequest(file_containing_symbol=name)]
    with grpc.insecure_channel(server) as channel:
        ask = channel.stream_stream(
            f"/{name}/ServerReflectionInfo",
            ServerReflectionRequest.SerializeToString,
            ServerReflectionResponse.FromString,
        )
        listed, described = ask(iter(asked))

    assert {name, *SERVICES.values()} < {each.name for each in listed.list_services_response.service}
    assert b".grpc.reflection.v1.ServerReflectionRequest" in described.file_descriptor_response.file_descriptor_proto[0]


def test_a_pause_keeps_the_calls_in_flight_and_resuming_loses_none(create, stubs, client, agent):
    agent.hold_after(4)
    campaign_id = create(bank_id=upload(stubs, banks.plain(60)).bank_id)
    agent.wait_for(6)

    assert STATES[client.pause(campaign_id).state] == "pausing"
    agent.script = lambda request: time.sleep(0.3) or "A"  # The pause may take a moment to reach the gates.
    agent.release()
    paused = stopped(client, campaign_id)

    assert (STATES[paused.state], PAUSE_CAUSES[paused.pause_cause]) == ("paused", "requested")
    report = client.report(campaign_id)
    assert report.overall.verdicts["undecided"] == 60 - len(agent.requests) > 0
    assert paused.output_bank.question_count == report.overall.kept

    agent.script = lambda request: "A"
    client.resume(campaign_id)

    assert stopped(client, campaign_id).output_bank.question_count == 45
    assert set(agent.asked.values()) == {1}


def test_resuming_while_it_is_still_pausing_repeats_no_call(create, client, agent):
    agent.hold_after(0)
    campaign_id = create()
    agent.wait_for(2)
    client.pause(campaign_id)
    client.resume(campaign_id)
    agent.release()

    assert STATES[stopped(client, campaign_id).state] == "completed"
    assert len(agent.requests) == 10


def test_a_cancelled_campaign_keeps_its_verdicts_and_cannot_go_on(create, client, agent):
    agent.hold_after(2)
    campaign_id = create()
    agent.wait_for(4)
    client.cancel(campaign_id)
    agent.release()

    assert STATES[stopped(client, campaign_id).state] == "cancelled"
    assert client.report(campaign_id).overall.answered == len(agent.requests)
    with pytest.raises(PreconditionError, match="is cancelled, so it cannot be resumed"):
        client.resume(campaign_id)


def test_giving_up_asks_once_more_and_closes_what_still_fails(create, client, agent):
    down = {"q1", "q2"}
    agent.script = lambda request: Raw(400) if request["question_id"] in down else "A"
    campaign_id = create()
    assert PAUSE_CAUSES[stopped(client, campaign_id).pause_cause] == "errors"
    down.remove("q1")

    client.resume(campaign_id, give_up=True)

    assert STATES[stopped(client, campaign_id).state] == "completed"
    verdicts = client.report(campaign_id).overall.verdicts
    assert (verdicts["unanswered"], verdicts["passed"], verdicts["undecided"]) == (1, 6, 0)


def test_a_completed_campaign_is_handed_out_again_until_it_is_acknowledged(client, agent, tmp_path):
    bank = banks.write(tmp_path / "bank.json", banks.plain(2, note=uuid.uuid4().hex))
    first = stopped(client, client.start(bank, solver=agent.url).campaign_id)

    assert client.harden(bank, solver=agent.url).campaign.campaign_id == first.campaign_id
    assert len(agent.requests) == 2
    assert client.harden(bank, solver=agent.url).campaign.campaign_id != first.campaign_id


def test_a_repeated_request_id_returns_the_earlier_result(create, stubs, client, agent):
    request_id = uuid.uuid4().hex
    campaign_id = create(request_id)

    assert create(request_id) == campaign_id
    assert refusal(create, request_id, concurrency=3) == ("INVALID_ARGUMENT", "REQUEST_ID_REUSED")
    stopped(client, campaign_id)
    assert len(agent.requests) == 10

    upload(stubs, banks.plain(1), "same", request_id=request_id)
    assert refusal(upload, stubs, banks.plain(2), "same", request_id=request_id)[1] == "REQUEST_ID_REUSED"


def test_a_repeated_pause_does_not_pause_a_resumed_campaign(create, stubs, client, agent):
    agent.hold_after(0)
    campaign_id = create()
    pause = orchestrator.PauseCampaignRequest(campaign_id=campaign_id, request_id=uuid.uuid4().hex)
    first = stubs.orchestrator.PauseCampaign(pause)
    client.resume(campaign_id)

    assert stubs.orchestrator.PauseCampaign(pause) == first
    agent.release()
    assert STATES[stopped(client, campaign_id).state] == "completed"


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"bank_id": ""}, ("INVALID_ARGUMENT", "BAD_SETTING")),
        ({"bank_id": "b-none"}, ("NOT_FOUND", "NO_SUCH_BANK")),
        ({"material_set_id": "s-none"}, ("NOT_FOUND", "NO_SUCH_MATERIAL_SET")),
        ({"solver": ModelSpec(spec="locl")}, ("INVALID_ARGUMENT", "UNKNOWN_MODEL")),
        ({"solver": ModelSpec(spec="http://")}, ("INVALID_ARGUMENT", "BAD_ADDRESS")),
        ({"solver": ModelSpec(spec="recorded:said.json")}, ("NOT_FOUND", "NO_SUCH_PREDICTIONS")),
        ({"writer": ModelSpec(spec="recorded:x")}, ("INVALID_ARGUMENT", "UNKNOWN_MODEL")),
        ({"settings": HardenSettings(max_rounds=0)}, ("INVALID_ARGUMENT", "BAD_SETTING")),
        ({"settings": HardenSettings(sub_patterns={"mine": "up/down"})}, ("INVALID_ARGUMENT", "BAD_AXIS")),
        ({"concurrency": -1}, ("INVALID_ARGUMENT", "BAD_SETTING")),
    ],
)
def test_a_bad_request_gets_a_typed_error_and_costs_no_call(create, agent, fields, expected):
    assert refusal(create, **fields) == expected
    assert not agent.requests


def test_a_bad_bank_is_refused_with_its_row(stubs):
    with pytest.raises(grpc.RpcError, match='row 2: the id "q0" is already used in row 1'):
        upload(stubs, banks.plain(1) * 2)
    assert refusal(upload, stubs, []) == ("INVALID_ARGUMENT", "EMPTY_BANK")


def test_banks_are_stored_by_content_and_numbered_within_their_name(stubs):
    name = uuid.uuid4().hex
    first, second, again = (upload(stubs, banks.plain(count), name) for count in (2, 3, 2))

    assert (first.version, second.version) == (1, 2)
    assert again == first


def test_lists_are_paged_and_a_token_holds_only_for_its_filter(stubs):
    bank, other = upload(stubs, banks.plain(5)), upload(stubs, banks.plain(6))
    seen, tokens = [], [""]
    while not seen or tokens[-1]:
        page = stubs.verdict_store.ListQuestions(
            store.ListQuestionsRequest(bank_id=bank.bank_id, page_size=2, page_token=tokens[-1])
        )
        seen.append([question.question_id for question in page.questions])
        tokens.append(page.next_page_token)

    assert seen == [["q0", "q1"], ["q2", "q3"], ["q4"]]
    for token in (tokens[1], "nonsense"):
        request = store.ListQuestionsRequest(bank_id=other.bank_id, page_token=token)
        assert refusal(stubs.verdict_store.ListQuestions, request) == ("INVALID_ARGUMENT", "BAD_PAGE")


def test_a_page_of_large_questions_fits_a_default_grpc_client(stubs):
    records = banks.plain(30, question="why? " * 40_000)
    parts = (store.UploadBankRequest(name="large", questions=[question]) for question in banks.messages(records))
    bank = stubs.verdict_store.UploadBank(parts).bank

    page = stubs.verdict_store.ListQuestions(store.ListQuestionsRequest(bank_id=bank.bank_id))

    assert 0 < len(page.questions) < 30
    assert page.next_page_token


def test_a_late_write_cannot_reopen_a_settled_verdict(harden, stubs):
    run = harden(banks.plain(2))
    late = store.Ruling(
        record_id=run.id, campaign_id=run.id, question_id="q1", verdict=Verdict(kind=VERDICT_KIND_UNDECIDED)
    )

    stubs.verdict_store.Record(store.RecordRequest(rulings=[late]))

    entry = stubs.verdict_store.GetEntry(store.GetEntryRequest(campaign_id=run.id, question_id="q1")).entry
    assert entry.verdict.kind == VERDICT_KIND_PASSED


def test_the_trail_tells_a_questions_story_in_order_within_one_trace(harden, client, agent):
    run = harden([banks.temporal("t")], timelines={"v1": banks.timeline()}, rounds=1, fresh=True)

    story = client.explain(run.id, "t")

    own = [(step.service, step.name, DECISION_KINDS[step.kind]) for step in story.decisions]
    assert own == [
        ("orchestrator", "check", "route"),
        ("agent-gate", "ask_solver", "generate"),
        ("agent-gate", "cheat_gate", "gate"),
        ("mirror-gen", "critique", "critique"),
        ("mirror-gen", "write_mirror", "generate"),
        ("agent-gate", "ask_solver", "generate"),
        ("agent-gate", "flip_gate", "gate"),
    ]
    assert {step.trace_id for step in story.decisions} == {story.trace_id}
    assert [step.order for step in story.decisions] == list(range(1, len(story.decisions) + 1))
    shared = list(client.campaign_trail(run.id))
    assert [{step.question_id for step in steps} for steps in (story.decisions, shared)] == [{"t"}, {""}]
    spans = {step.span_id: step for step in (*story.decisions, *shared)}
    assert [step.name for step in spans.values() if step.parent_span_id not in spans] == ["campaign"]
    assert story.trace_id in agent.headers[0]["traceparent"]
