"""Channel options that give every call to our services a deadline and bounded retries."""

import ipaddress
import json
from typing import Any

MAX_MESSAGE_BYTES = 32 * 1024 * 1024
SIZE_OPTIONS = [("grpc.max_receive_message_length", MAX_MESSAGE_BYTES)]

# Every unary RPC of ours is safe to repeat. Together these wait about six seconds for a service.
_RETRY = {
    "maxAttempts": 5,
    "initialBackoff": "0.2s",
    "maxBackoff": "4s",
    "backoffMultiplier": 3,
    "retryableStatusCodes": ["UNAVAILABLE"],
}

_WAIT_ON_A_MODEL = (
    ("MirrorGenService", "WriteMirror"),
    ("MirrorGenService", "WriteQuestions"),
    ("MaterialsService", "WriteCaption"),
)

# The deadline allows for a model's download, or the first embedding of a long video.
_SERVICE_CONFIG = {
    "loadBalancingConfig": [{"round_robin": {}}],
    "methodConfig": [
        {"name": [{}], "timeout": "900s", "retryPolicy": _RETRY},
        # These wait on a model, whose calls have time-outs of their own. Cutting one off would pay for it twice.
        {
            "name": [{"service": f"hardbank.v1.{service}", "method": method} for service, method in _WAIT_ON_A_MODEL],
            "timeout": f"{7 * 24 * 3600}s",
            "retryPolicy": _RETRY,
        },
        # A caller is waiting to be let in, so this fails at once.
        {"name": [{"service": "hardbank.v1.AccessService", "method": "VerifyToken"}], "timeout": "60s"},
        # These last as long as their work does, so their callers set the deadline.
        {"name": [{"service": "hardbank.v1.MaterialsService", "method": "UploadMedia"}]},
        {"name": [{"service": "hardbank.v1.AgentGateService", "method": "JudgeShard"}]},
        {"name": [{"service": "hardbank.v1.OrchestratorService", "method": "WatchCampaign"}], "retryPolicy": _RETRY},
    ],
}


def connection_options(address: str) -> list[tuple[str, Any]]:
    """For a channel to any gRPC server."""
    return [
        ("grpc.initial_reconnect_backoff_ms", 100),
        ("grpc.max_reconnect_backoff_ms", 1000),
        ("grpc.enable_http_proxy", int(not is_loopback(address.rpartition(":")[0]))),
    ]


def service_options(address: str) -> list[tuple[str, Any]]:
    """For a channel to one of our services."""
    return [*connection_options(address), *SIZE_OPTIONS, ("grpc.service_config", json.dumps(_SERVICE_CONFIG))]


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host in ("localhost", "unix")
