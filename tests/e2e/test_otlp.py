"""The audit trail leaves over OTLP when the standard variables ask."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc

from tests.support import banks


class Receiver(trace_service_pb2_grpc.TraceServiceServicer):
    def __init__(self):
        self.spans = []

    def Export(self, request, context):
        for batch in request.resource_spans:
            service = next(each.value.string_value for each in batch.resource.attributes if each.key == "service.name")
            self.spans += [(service, span) for scope in batch.scope_spans for span in scope.spans]
        return trace_service_pb2.ExportTraceServiceResponse()


@pytest.fixture
def receiver(hardbank):
    receiver, server = Receiver(), grpc.server(ThreadPoolExecutor(2))
    trace_service_pb2_grpc.add_TraceServiceServicer_to_server(receiver, server)
    hardbank.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    hardbank.env["OTEL_EXPORTER_OTLP_PROTOCOL"] = "grpc"
    server.start()
    yield receiver
    server.stop(0)


def run(hardbank, agent):
    bank = banks.write(hardbank.folder / "bank.json", [banks.with_mirror(banks.temporal("t"))])
    hardbank("run", bank, "--solver", agent.url)
    return hardbank("explain", "latest", "t", "--json").json


@pytest.mark.parametrize("with_content", [False, True])
def test_every_decision_is_exported_and_question_text_only_on_request(hardbank, agent, receiver, with_content):
    hardbank.env |= {"OTEL_TRACES_SAMPLER": "always_off", "HARDBANK_TRACE_CONTENT": str(with_content)}

    story = run(hardbank, agent)

    exported = {(service, span.span_id.hex()) for service, span in receiver.spans}
    assert {(step["service"], step["span_id"]) for step in story["decisions"]} < exported
    assert {span.trace_id.hex() for _, span in receiver.spans} == {story["trace_id"]}
    assert "hardbank.v1.AgentGateService/JudgeShard" in {span.name for _, span in receiver.spans}
    assert any(b"rides a horse" in span.SerializeToString() for _, span in receiver.spans) == with_content


def test_disabling_the_sdk_stops_the_export_but_not_the_trail(hardbank, agent, receiver):
    hardbank.env["OTEL_SDK_DISABLED"] = "true"

    story = run(hardbank, agent)

    assert int(story["trace_id"], 16)
    assert "flip_gate" in [step["name"] for step in story["decisions"]]
    assert not receiver.spans
