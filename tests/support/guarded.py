"""A server that has tokens."""

import grpc
from google.protobuf import descriptor_pb2
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

from hardbank.clients.sdk import Client
from hardbank.shared.rpc.status import from_rpc_error

ROLES = ["agent", "viewer", "reviewer", "operator", "admin"]


def make_tokens(address):
    """A secret for each role, held by "ROLE person". The server must have no tokens yet."""
    with Client(server=address) as anyone:
        admin = anyone.tokens.create("admin person", role="admin").secret
    with Client(server=address, token=admin) as client:
        return {role: client.tokens.create(f"{role} person", role=role).secret for role in ROLES[:-1]} | {
            "admin": admin
        }


def bearer(secret):
    return [("authorization", f"Bearer {secret}")] if secret else []


def reflected_rpcs(channel):
    """The descriptor of every RPC that the server says it has, asked with no token."""

    def ask(**question):
        asked = iter([reflection_pb2.ServerReflectionRequest(**question)])
        return next(reflection_pb2_grpc.ServerReflectionStub(channel).ServerReflectionInfo(asked))

    found = {}
    for listed in ask(list_services="").list_services_response.service:
        for content in ask(file_containing_symbol=listed.name).file_descriptor_response.file_descriptor_proto:
            file = descriptor_pb2.FileDescriptorProto.FromString(content)
            for service in file.service:
                if f"{file.package}.{service.name}" == listed.name:
                    found |= {f"{listed.name}/{method.name}": method for method in service.method}
    return found


def outcome(channel, rpc, secret, metadata=()):
    """The reason for which an empty request is refused, or "OK". On the wire, every shape of RPC looks like this."""
    try:
        list(channel.stream_stream(f"/{rpc}")(iter([b""]), metadata=[*bearer(secret), *metadata], timeout=60))
    except grpc.RpcError as error:
        return from_rpc_error(error).reason
    return "OK"
