"""gRPC reflection, as v1 and as v1alpha. They differ only in name, and gRPC's library serves the older one alone."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool
from grpc_reflection.v1alpha import reflection, reflection_pb2

_OLD, _NEW = "v1alpha", "v1"
SERVICE_NAMES = (reflection.SERVICE_NAME.replace(_OLD, _NEW), reflection.SERVICE_NAME)


def add_reflection(server: grpc.aio.Server, services: Sequence[str]) -> None:
    _describe_v1()
    library: Any = reflection
    handler = grpc.stream_stream_rpc_method_handler(
        library.aio.ReflectionServicer(services).ServerReflectionInfo,
        reflection_pb2.ServerReflectionRequest.FromString,
        reflection_pb2.ServerReflectionResponse.SerializeToString,
    )
    server.add_generic_rpc_handlers(
        [grpc.method_handlers_generic_handler(name, {"ServerReflectionInfo": handler}) for name in SERVICE_NAMES]
    )


@cache
def _describe_v1() -> None:
    """A caller may ask for the description of any service that is listed."""
    file = descriptor_pb2.FileDescriptorProto.FromString(reflection_pb2.DESCRIPTOR.serialized_pb)
    file.name, file.package = file.name.replace(_OLD, _NEW), file.package.replace(_OLD, _NEW)
    file.ClearField("options")
    for field in (field for message in file.message_type for field in message.field if field.type_name):
        field.type_name = field.type_name.replace(_OLD, _NEW)
    for method in file.service[0].method:
        method.input_type, method.output_type = (
            each.replace(_OLD, _NEW) for each in (method.input_type, method.output_type)
        )
    descriptor_pool.Default().Add(file)
