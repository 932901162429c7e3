"""The audit trail leaves over OTLP when the standard variables ask."""

import pytest

from tests.support import banks
from tests.support.otlp import receiving
from tests.support.videos import write_counter


@pytest.fixture
def receiver(hardbank):
    with receiving() as receiver:
        hardbank.env |= {"OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url, "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}
        yield receiver


def run(hardbank, agent):
    bank = banks.write(hardbank.folder / "bank.json", [banks.with_mirror(banks.temporal("t"))])
    hardbank("run", bank, "--solver", agent.url)
    return hardbank("explain", "latest", "t", "--json").json


@pytest.mark.slow
@pytest.mark.parametrize("with_content", [False, True])
def test_every_decision_is_exported_and_question_text_only_on_request(hardbank, agent, receiver, with_content):
    hardbank.env |= {"OTEL_TRACES_SAMPLER": "always_off", "HARDBANK_TRACE_CONTENT": str(with_content)}

    story = run(hardbank, agent)

    exported = {(service, span.span_id.hex()) for service, span in receiver.spans}
    assert {(step["service"], step["span_id"]) for step in story["decisions"]} < exported
    assert {span.trace_id.hex() for _, span in receiver.spans} == {story["trace_id"]}
    assert "hardbank.v1.AgentGateService/JudgeShard" in {span.name for _, span in receiver.spans}
    assert any(b"rides a horse" in span.SerializeToString() for _, span in receiver.spans) == with_content


@pytest.mark.slow
def test_one_trace_crosses_each_hop_between_services(hardbank, agent, receiver):
    materials = write_counter(hardbank.folder / "materials" / "v1.mp4", 4).parent
    (materials / "v1.srt").write_text("1\n00:00:01,000 --> 00:00:03,000\nThe man rides a horse.\n")
    bank = banks.write(hardbank.folder / "bank.json", [banks.temporal("t")])

    hardbank("run", bank, "--solver", agent.url, "--materials", materials)

    service_of = {span.span_id: service for service, span in receiver.spans}
    served = [(service, span) for service, span in receiver.spans if span.kind == span.SPAN_KIND_SERVER]
    assert {(service_of[span.parent_span_id], service) for service, span in served} >= {
        ("orchestrator", "agent-gate"),
        ("orchestrator", "verdict-store"),
        ("agent-gate", "mirror-gen"),
        ("orchestrator", "materials"),
    }
    assert len({span.trace_id for _, span in served}) == 1
    # A batch serves many questions, so it is filed under none of them.
    assert not [span for _, span in served if span.name.endswith("/FindCalls")]


@pytest.mark.slow
def test_disabling_the_sdk_stops_the_export_but_not_the_trail(hardbank, agent, receiver):
    hardbank.env["OTEL_SDK_DISABLED"] = "true"

    story = run(hardbank, agent)

    assert int(story["trace_id"], 16)
    assert "flip_gate" in [step["name"] for step in story["decisions"]]
    assert not receiver.spans
