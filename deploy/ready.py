"""Exits with 0 when the server at an address is ready. Compose has no gRPC probe of its own."""

import sys

import grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

with grpc.insecure_channel(sys.argv[1], [("grpc.enable_http_proxy", 0)]) as channel:
    try:
        status = HealthStub(channel).Check(HealthCheckRequest(), timeout=4).status
    except grpc.RpcError as error:
        sys.exit(error.details())
if status != HealthCheckResponse.SERVING:
    sys.exit("not ready; its log says why")
