"""Parsing requests. Two bytes on the wire can be a hundred in memory, so a large one is counted first."""

import asyncio
from typing import Any

import grpc
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import DecodeError, Message

from backprop.errors import InvalidArgument
from backpropd.config.limits import FULL_MESSAGES_AT_ONCE, MIB, Limits, too_much_under_way
from backpropd.config.pace import pace
from backpropd.core.decoding import SCANNED_BYTES, VALUES_PER_CONTAINER, most_values, too_many_values
from backpropd.core.threads import Threads
from backpropd.processes.counters import SharedCounters

_SMALL_BYTES = 2 * MIB
_FEW_VALUES = 200  # as in one tensor, or a chunk of a file
_VARINT, _DELIMITED = 0, 2  # protobuf's wire types
_FIXED_BYTES = {1: 8, 5: 4}
_AS_LARGE_AS_SENT = (
    *(FieldDescriptor.TYPE_BYTES, FieldDescriptor.TYPE_STRING),
    *(FieldDescriptor.TYPE_DOUBLE, FieldDescriptor.TYPE_FLOAT),
)
_CONTINUED = bytes(range(128, 256))  # every byte of a varint but its last


class Messages:
    def __init__(self, threads: Threads, limits: Limits, counters: SharedCounters) -> None:
        self._threads, self._limits = threads, limits
        self._held_bytes = counters.gauge("bytes of large messages")
        self._held: dict[object, int] = {}  # by call, the size of its latest large message

    async def parse(self, kind: type[Message], payload: Any) -> Message:
        if payload is grpc.aio.EOF:
            raise InvalidArgument("the call has no request")
        try:
            if len(payload) > _SMALL_BYTES:
                self._hold(len(payload))
                if not _holds_at_most(_FEW_VALUES, kind, payload):
                    return await self._threads.heavy(self._parse_large, kind, payload)
            return kind.FromString(payload)
        except DecodeError:
            raise InvalidArgument(f"the request is not a valid {kind.DESCRIPTOR.name}") from None

    def _hold(self, size: int) -> None:
        call = asyncio.current_task()
        if call and call not in self._held:
            call.add_done_callback(self._let_go)
        self._held_bytes.own += size - self._held.get(call, 0)
        self._held[call] = size
        if self._held_bytes.total > FULL_MESSAGES_AT_ONCE * self._limits.message_bytes:
            self._held_bytes.own -= size
            self._held[call] = 0
            raise too_much_under_way()

    def _let_go(self, call: object) -> None:
        self._held_bytes.own -= self._held.pop(call)

    def _parse_large(self, kind: type[Message], payload: bytes) -> Message:
        if not _holds_at_most(most_values(self._limits), kind, payload):
            raise too_many_values(self._limits)
        return kind.FromString(payload)


def _holds_at_most(values: int, kind: Any, payload: bytes) -> bool:
    try:
        return _values_left(values, kind.DESCRIPTOR, payload, 0, len(payload)) >= 0
    except (IndexError, KeyError, RecursionError):
        raise DecodeError from None


def _values_left(left: int, kind: Descriptor, payload: bytes, at: int, end: int) -> int:
    """Walks a message's fields without building them, and stops once it is below zero."""
    fields = kind.fields_by_number
    while at < end and left >= 0:
        left -= 1
        if not left % 4099:  # a prime, so that no size of step can keep missing it
            pace()
        tag, at = _varint(payload, at)
        if tag & 7 == _VARINT:
            _, at = _varint(payload, at)
        elif tag & 7 != _DELIMITED:
            at += _FIXED_BYTES[tag & 7]
        else:
            size, start = _varint(payload, at)
            at, field = start + size, fields.get(tag >> 3)
            if at > end:
                raise DecodeError
            if field is None or field.type in _AS_LARGE_AS_SENT:
                continue
            if field.message_type:
                left = _values_left(left - VALUES_PER_CONTAINER, field.message_type, payload, start, at)
                continue
            for place in range(start, at, SCANNED_BYTES):
                left -= len(payload[place : min(place + SCANNED_BYTES, at)].translate(None, _CONTINUED))
                if left < 0:
                    break
    return left


def _varint(payload: bytes, at: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        byte, at = payload[at], at + 1
        value |= (byte & 127) << shift
        if byte < 128:
            return value, at
    raise DecodeError
