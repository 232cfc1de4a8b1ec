"""An error as a gRPC status. It travels in trailers, and clients drop those that pass 8 KiB."""

from typing import Any
from urllib.parse import quote

import grpc
from google.rpc import error_details_pb2, status_pb2

from backprop.calls.status import Starting
from backprop.errors import BackpropError
from backpropd.config.faults import advice
from backpropd.core.call_metrics import STATUS_BY_CODE

_TRAILER_BYTES = 7600
# In characters once escaped. The details repeat both.
_LONGEST_CAUSE = 1800
_LONGEST_ADVICE = 500
_UNESCAPED = bytes(range(32, 127)).replace(b"%", b"")


def status_message(error: BackpropError) -> str:
    """If the error has remedies, the last line states them."""
    cause = _shortened(error.message, _LONGEST_CAUSE)
    return f"{cause}\n{_shortened(advice(error.remedies), _LONGEST_ADVICE)}" if error.remedies else cause


def status_of(error: BackpropError) -> tuple[grpc.StatusCode, str, Any]:
    """The details are always sent, since clients tell our errors from those of gRPC itself by them."""
    message = status_message(error)
    status = status_pb2.Status(code=error.code, message=message)
    if error.field:
        status.details.add().Pack(
            error_details_pb2.BadRequest(field_violations=[{"field": error.field[:100]}])
        )
    if isinstance(error, Starting):
        status.details.add().Pack(error_details_pb2.ErrorInfo(reason=Starting.reason, domain="backprop"))
    most_bytes = (_TRAILER_BYTES - _escaped_length(message)) * 3 // 4  # the details are sent in base64
    for remedy in error.remedies:
        status.details.add().Pack(remedy)
        if status.ByteSize() > most_bytes:
            del status.details[-1]
    return STATUS_BY_CODE[error.code], message, (("grpc-status-details-bin", status.SerializeToString()),)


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
