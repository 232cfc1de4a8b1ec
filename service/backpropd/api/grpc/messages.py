"""Parsing requests. Two bytes can take a hundred once parsed, so a large one's values are counted first."""

import asyncio
from typing import Any

import grpc
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import DecodeError, Message

from backprop.errors import InvalidArgument
from backpropd.config.cancellation import check_cancelled
from backpropd.config.limits import FULL_MESSAGES_AT_ONCE, MIB, Limits, too_much_under_way
from backpropd.core.decoding import SCANNED_BYTES, VALUES_PER_CONTAINER, most_values, too_many_values
from backpropd.processes.counters import SharedCounters
from backpropd.processes.threads import Threads

_SMALL_BYTES = 2 * MIB
_FEW_VALUES = 200  # as in one tensor, or a chunk of a file
# Protobuf's wire types.
_VARINT = 0
_DELIMITED = 2
_FIXED_BYTES = {1: 8, 5: 4}
_AS_LARGE_AS_SENT = (
    FieldDescriptor.TYPE_BYTES,
    FieldDescriptor.TYPE_STRING,
    FieldDescriptor.TYPE_DOUBLE,
    FieldDescriptor.TYPE_FLOAT,
)
_VALUES_BETWEEN_CHECKS = 4099  # a prime, so that the count cannot keep stepping over its multiples
_CONTINUED = bytes(range(128, 256))  # every byte of a varint but its last


class MessageParser:
    def __init__(self, threads: Threads, limits: Limits, counters: SharedCounters) -> None:
        self._threads = threads
        self._limits = limits
        self._held_bytes = counters.gauge("bytes of large messages")
        self._held: dict[object, int] = {}  # for each call's task, the size of its latest large message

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
        task = asyncio.current_task()
        if task and task not in self._held:
            task.add_done_callback(self._release)
        self._held_bytes.own += size - self._held.get(task, 0)
        self._held[task] = size
        if self._held_bytes.total > FULL_MESSAGES_AT_ONCE * self._limits.message_bytes:
            self._held_bytes.own -= size
            self._held[task] = 0
            raise too_much_under_way()

    def _release(self, task: object) -> None:
        self._held_bytes.own -= self._held.pop(task)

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
    """Subtracts a message's values from `left` without parsing them, and stops once that is negative."""
    fields = kind.fields_by_number
    while at < end and left >= 0:
        left -= 1
        if left % _VALUES_BETWEEN_CHECKS == 0:
            check_cancelled()
        tag, at = _varint(payload, at)
        if tag & 7 == _VARINT:
            _, at = _varint(payload, at)
        elif tag & 7 != _DELIMITED:
            at += _FIXED_BYTES[tag & 7]
        else:
            size, start = _varint(payload, at)
            at = start + size
            field = fields.get(tag >> 3)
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
        byte = payload[at]
        at += 1
        value |= (byte & 127) << shift
        if byte < 128:
            return value, at
    raise DecodeError
