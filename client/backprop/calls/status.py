"""Turns gRPC's errors into the SDK's."""

import re
from http import HTTPStatus
from typing import Any

import grpc

from backprop.errors import (
    BackpropError,
    DeadlineExceeded,
    FailedPrecondition,
    ResourceExhausted,
    Unavailable,
    from_status,
)
from backprop.v1 import Remedy

# gRPC says what became of a connection only in words, so its own messages have to be matched.
_NO_CONNECTION = "failed to connect|connections to all backends|DNS resolution|errors resolving|empty address"
_NO_LISTENER = "refused|No such file"
_DROPPED = "(?i)reset by peer|socket closed|broken pipe|end of tcp stream"
_TLS_FAILURE = "(?i)ssl|tls|certificate|peer name"
_HTTP_STATUS = r"Received http2 header with status: (\d+)"
_STREAM_CUT = "RST_STREAM|Stream removed"


class NotConnected(Unavailable):
    """No connection could be made, so the request was never sent."""


class ConnectionDropped(NotConnected):
    """Something accepted the connection and then closed it, as a serving process does when it dies."""


class Starting(Unavailable):
    """The server is not ready yet, and did nothing."""

    reason = "SERVER_STARTING"  # in the status's ErrorInfo


def client_closed() -> FailedPrecondition:
    return FailedPrecondition("the client is closed")


def translate(error: Any, address: str, uses_tls: bool) -> BackpropError:
    code = error.code()
    message = error.details() or ""
    for key, value in error.trailing_metadata() or ():
        if key == "grpc-status-details-bin":  # the server sends this with each error of its own
            return _from_server(code.value[0], message, value)
    if code == grpc.StatusCode.UNAVAILABLE and re.match(_NO_CONNECTION, message):
        return _not_connected(message, address, uses_tls)
    if code == grpc.StatusCode.CANCELLED:  # by a server that is stopping, since we never read our own cancels
        return Unavailable(f"the server at {address!r} ended the call")
    if code == grpc.StatusCode.DEADLINE_EXCEEDED:
        return DeadlineExceeded(f"the server at {address!r} did not answer in time", "timeout")
    if status := re.search(_HTTP_STATUS, message):
        return _from_proxy(code.value[0], int(status[1]), address)
    if code in (grpc.StatusCode.INTERNAL, grpc.StatusCode.UNKNOWN) and re.search(_STREAM_CUT, message):
        advice = "if a proxy is in between, check its timeouts and its limit on a request's size"
        return Unavailable(f"the call to {address!r} was cut off ({message}): {advice}")
    return from_status(code.value[0], message)


def _from_proxy(code: int, status: int, address: str) -> BackpropError:
    """Our gRPC port answers with no HTTP status but 200, so something else has answered."""
    if status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
        return ResourceExhausted(
            f"a proxy at {address!r} refused the request as too large (HTTP 413): raise its limit on a "
            "request's size, which in nginx is client_max_body_size"
        )
    if status in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.GATEWAY_TIMEOUT):
        return Unavailable(f"a proxy at {address!r} gave up waiting (HTTP {status}): check its timeouts")
    if status in (HTTPStatus.BAD_GATEWAY, HTTPStatus.SERVICE_UNAVAILABLE):
        return Unavailable(f"a proxy at {address!r} cannot reach the server (HTTP {status})")
    advice = "check that it passes gRPC calls on to the server"
    return from_status(code, f"a proxy or web server at {address!r} answered with HTTP {status}: {advice}")


def _not_connected(details: str, address: str, uses_tls: bool) -> NotConnected:
    cause = details.rpartition("last error: ")[2]
    if re.search(_NO_LISTENER, details):
        advice = "start one with `backpropd serve`, or name another with --server or BACKPROP_SERVER"
        return NotConnected(f"no server is running at {address!r}: {advice}", "server")
    if re.search(_DROPPED, details):
        # A reset comes from a process that died. A server that wants TLS reads first, and closes cleanly.
        may_want_tls = not uses_tls and "reset" not in details
        advice = "; if it serves TLS, set BACKPROP_TLS=1 (tls=True)" if may_want_tls else ""
        return ConnectionDropped(
            f"the server at {address!r} keeps closing the connection ({cause}){advice}", "server"
        )
    suspect = "the TLS settings" if re.search(_TLS_FAILURE, cause) else "the address"
    return NotConnected(f"cannot connect to {address!r}: check {suspect} ({cause})", "server")


def _from_server(code: int, message: str, status: bytes) -> BackpropError:
    from google.rpc import error_details_pb2, status_pb2

    bad_request = error_details_pb2.BadRequest()
    error_info = error_details_pb2.ErrorInfo()
    remedies = []
    for detail in status_pb2.Status.FromString(status).details:
        detail.Unpack(bad_request)
        detail.Unpack(error_info)
        if detail.Unpack(remedy := Remedy()):
            remedies.append(remedy)
    if error_info.reason == Starting.reason:
        return Starting(message)
    field = bad_request.field_violations[0].field if bad_request.field_violations else ""
    return from_status(code, message, field, remedies)
