"""A gRPC relay in front of a server, which counts the messages of each type that the server sends back."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
from google.protobuf import descriptor_pool, message_factory
from google.protobuf.message import Message


class _Relay(grpc.GenericRpcHandler):
    def __init__(self, channel, counts):
        self._channel, self._counts = channel, counts

    def service(self, details):
        method = descriptor_pool.Default().FindMethodByName(details.method[1:].replace("/", "."))

        def relay(request, context):
            reply = self._channel.unary_unary(details.method)(request)
            self._count(message_factory.GetMessageClass(method.output_type).FromString(reply))
            return reply

        return grpc.unary_unary_rpc_method_handler(relay)

    def _count(self, message):
        self._counts[message.DESCRIPTOR.name] += 1
        for _, value in message.ListFields():
            for each in value if hasattr(value, "add") else [value]:
                if isinstance(each, Message):
                    self._count(each)


@contextmanager
def counting_relay(address):
    """Yields its own address, and the counts by the name of each type."""
    counts = Counter()
    with grpc.insecure_channel(address) as channel:
        server = grpc.server(ThreadPoolExecutor(2), [_Relay(channel, counts)])
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        yield f"127.0.0.1:{port}", counts
        server.stop(0).wait()
