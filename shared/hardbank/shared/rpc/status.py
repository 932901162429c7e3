"""Turns our errors into gRPC statuses with an ErrorInfo, and back."""

from typing import Any

import grpc
from google.rpc import error_details_pb2, status_pb2

from hardbank.shared.errors import DiskFullError, HardbankError, OverloadedError, StaleError, UnavailableError

_DOMAIN = "hardbank"
_DETAILS = "grpc-status-details-bin"
_MAX_MESSAGE_BYTES = 1500  # It travels twice, once percent-encoded, in trailers that stop at 8 KiB.
_CLASSES = {kind.code: kind for kind in HardbankError.__subclasses__()}
# Each of these shares its status with another class.
_BY_REASON = {kind.REASON: kind for kind in (StaleError, DiskFullError, OverloadedError)}
# Without our ErrorInfo these come from gRPC itself, when a peer is gone or dies mid-call.
_TRANSPORT_CODES = ("UNAVAILABLE", "DEADLINE_EXCEEDED", "CANCELLED", "INTERNAL")


async def abort(context: grpc.aio.ServicerContext[Any, Any], error: HardbankError) -> None:
    code = grpc.StatusCode[error.code]
    message = str(error).encode(errors="replace")[:_MAX_MESSAGE_BYTES].decode(errors="ignore")
    status = status_pb2.Status(code=code.value[0], message=message)
    status.details.add().Pack(error_details_pb2.ErrorInfo(reason=error.reason, domain=_DOMAIN))
    # What was unavailable to us has had its retries, so the caller's channel must not multiply them.
    await context.abort(code, message, ((_DETAILS, status.SerializeToString()), ("grpc-retry-pushback-ms", "-1")))


def from_rpc_error(error: Any) -> HardbankError:
    """Our error for a failed call of either gRPC API."""
    code, message = error.code().name, error.details() or ""
    info = error_details_pb2.ErrorInfo()
    for key, value in error.trailing_metadata() or ():
        if key == _DETAILS:
            for detail in status_pb2.Status.FromString(value).details:
                detail.Unpack(info)
    if code in _TRANSPORT_CODES and not info.reason:
        return UnavailableError(f"a hardbank service could not be reached: {message}", reason="UNREACHABLE")
    return rebuilt(code, info.reason, message) if info.reason else HardbankError(message, reason=code)


def rebuilt(code: str, reason: str, message: str) -> HardbankError:
    return _BY_REASON.get(reason, _CLASSES.get(code, HardbankError))(message, reason=reason)


def as_ours(error: BaseException) -> HardbankError | None:
    """The expected failure behind an exception, or None for a bug."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, grpc.RpcError):
        return from_rpc_error(error)
    return error if isinstance(error, HardbankError) else None
