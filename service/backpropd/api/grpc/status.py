"""An error as a gRPC status. It travels in trailers, and clients drop those that pass 8 KiB."""

from typing import Any
from urllib.parse import quote

import grpc
from google.rpc import error_details_pb2, status_pb2

from backprop.calls.status import Starting
from backprop.errors import BackpropError
from backpropd.config.faults import advice
from backpropd.core.metrics import STATUS_BY_CODE

_TRAILER_BYTES = 7600
_LONGEST_CAUSE, _LONGEST_ADVICE = 1800, 500  # once escaped; the details repeat both
_UNESCAPED = bytes(range(32, 127)).replace(b"%", b"")


def status_message(error: BackpropError) -> str:
    """If the error has remedies, the last line words them."""
    cause = _shortened(error.message, _LONGEST_CAUSE)
    return f"{cause}\n{_shortened(advice(error.remedies), _LONGEST_ADVICE)}" if error.remedies else cause


def status_of(error: BackpropError) -> tuple[grpc.StatusCode, str, Any]:
    code, message = STATUS_BY_CODE[error.code], status_message(error)
    status = status_pb2.Status(code=error.code, message=message)
    if error.field:
        status.details.add().Pack(
            error_details_pb2.BadRequest(field_violations=[{"field": error.field[:100]}])
        )
    if isinstance(error, Starting):
        status.details.add().Pack(error_details_pb2.ErrorInfo(reason=Starting.reason, domain="backprop"))
    room = (_TRAILER_BYTES - _escaped_length(message)) * 3 // 4  # the details are sent in base64
    for remedy in error.remedies:
        status.details.add().Pack(remedy)
        if status.ByteSize() > room:
            del status.details[-1]
    return code, message, (("grpc-status-details-bin", status.SerializeToString()),) if status.details else ()


def _shortened(text: str, longest: int) -> str:
    text = text.encode(errors="replace").decode()
    if len(text) <= longest and _escaped_length(text) <= longest:
        return text
    text = text[:longest]
    while (length := _escaped_length(text)) > longest:
        text = text[: len(text) * longest // length]
    return text + "…"


def _escaped_length(text: str) -> int:
    return len(quote(text, _UNESCAPED))
