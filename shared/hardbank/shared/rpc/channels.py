"""Channel options that give every call to our services a deadline and bounded retries."""

import ipaddress
import json
from typing import Any

from hardbank.shared.errors import InvalidInputError

CONNECTED = "connected"  # The name under which the health service says whether a process can reach its database.
MAX_MESSAGE_BYTES = 32 * 1024 * 1024
SIZE_OPTIONS = [("grpc.max_receive_message_length", MAX_MESSAGE_BYTES)]
SERVER_OPTIONS = [
    *SIZE_OPTIONS,
    ("grpc.so_reuseport", 0),  # With port reuse on, a second server would silently share the first one's port.
    ("grpc.http2.min_ping_interval_without_data_ms", 5000),
    # A caller looks a name up only when it reconnects, so this is how it finds new replicas. Open calls go on.
    ("grpc.max_connection_age_ms", 5 * 60 * 1000),
]
# A machine that vanishes closes no connection, and a stream to it would wait for ever.
_OVER_A_NETWORK = [
    ("grpc.keepalive_time_ms", 20_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.ping_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.dns_min_time_between_resolutions_ms", 2000),
]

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
    ("MirrorGenService", "RepairQuestion"),
    ("MaterialsService", "WriteCaption"),
    ("MaterialsService", "TranscribePart"),
    ("MaterialsService", "SubmitCaptions"),
    ("AgentGateService", "CollectBatches"),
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
        {
            "name": [
                {"service": "hardbank.v1.MaterialsService", "method": each} for each in ("UploadMedia", "ExportVideo")
            ]
        },
        {"name": [{"service": "hardbank.v1.AgentGateService", "method": "JudgeShard"}]},
        {"name": [{"service": "hardbank.v1.OpsService", "method": each} for each in ("CreateBackup", "RestoreBackup")]},
        {"name": [{"service": "hardbank.v1.MaintenanceService"}]},
        {"name": [{"service": "hardbank.v1.OrchestratorService", "method": "WatchCampaign"}], "retryPolicy": _RETRY},
    ],
}


def connection_options(address: str) -> list[tuple[str, Any]]:
    """Options for a channel to any gRPC server."""
    return [
        ("grpc.initial_reconnect_backoff_ms", 100),
        ("grpc.max_reconnect_backoff_ms", 1000),
        ("grpc.enable_http_proxy", int(not is_loopback(address.partition(",")[0].rpartition(":")[0]))),
    ]


def service_options(address: str, *, from_a_service: bool = False) -> list[tuple[str, Any]]:
    """Options for a channel to one of our services. A client's may lead to a proxy, so it watches no health."""
    is_local = address.startswith("unix:")
    watching = {"healthCheckConfig": {"serviceName": CONNECTED}} if from_a_service and not is_local else {}
    config = json.dumps(_SERVICE_CONFIG | watching)
    options = [*connection_options(address), *SIZE_OPTIONS, ("grpc.service_config", config)]
    return options if is_local else [*options, *_OVER_A_NETWORK]


def target_of(address: str) -> str:
    """gRPC's name for an address, or for several with commas between them."""
    if "," not in address or address.startswith("unix:"):
        return address
    parts = [part.strip() for part in address.split(",")]
    try:
        (version,) = {ipaddress.ip_address(part.rpartition(":")[0].strip("[]")).version for part in parts}
    except ValueError:
        raise InvalidInputError(
            f'"{address}" must list IP addresses of one kind, each with its port. One name may stand for them all',
            reason="BAD_ADDRESS",
        ) from None
    return f"ipv{version}:{','.join(parts)}"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host in ("localhost", "unix")
