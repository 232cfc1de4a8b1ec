"""Lets concurrent predictions share messages, since a message costs far more than a row."""

import os
import threading
import time
from collections.abc import Hashable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from weakref import WeakValueDictionary

from backprop import v1 as pb
from backprop.calls.kept_streams import KeptStreams
from backprop.calls.link import Link
from backprop.calls.waiting import Bell
from backprop.errors import BackpropError, ResourceExhausted, Unavailable, from_status

_LARGEST_SHARED_BYTES = 16_384
_REQUESTS_IN_A_MESSAGE = 128
# More than one, so that the server works on one message while this process reads the last.
_MESSAGES_IN_FLIGHT = 2
# A slower message stops counting, and no call waits longer than this for room.
_PATIENCE_SECONDS = 0.05


class Call:
    """One prediction, whose `request` its caller fills."""

    bell: Bell | None = None
    is_settled = False
    result: pb.PredictResult | None = None  # stays None if its message failed as a whole

    def __init__(self) -> None:
        # The request is made inside the message that will most likely carry it, which saves a copy.
        self.message, self.began = pb.StreamBatchPredictRequest(), 0.0
        self.request = self.message.requests.add()


class _Queue:
    """The calls that found no room for a message of their own. Whoever next finds room carries them."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: dict[Call, None] = {}  # oldest first
        self._leaders: dict[Call, float] = {}  # since when their messages are in flight

    def lead_or_join(self, call: Call, link: Link) -> list[Call]:
        """The calls that it is to carry, itself first, or none if it has to wait."""
        with self._lock:
            if len(self._leaders) >= _MESSAGES_IN_FLIGHT:
                recent = call.began - _PATIENCE_SECONDS
                self._leaders = {leader: since for leader, since in self._leaders.items() if since > recent}
            if len(self._leaders) < _MESSAGES_IN_FLIGHT:
                return self._take(call)
            call.bell = link.transport.bell()
            self._waiting[call] = None
            return []

    def leave(self, call: Call, *, to_lead: bool) -> list[Call]:
        """The calls that it is to carry, unless another already carries it."""
        with self._lock:
            if call not in self._waiting:
                return []
            del self._waiting[call]
            return self._take(call) if to_lead else []

    def settle(self, carried: Sequence[Call]) -> None:
        with self._lock:
            self._leaders.pop(carried[0], None)
            next_leader = list(islice(self._waiting, 1))
        for call in carried[1:]:
            call.is_settled = True
        for call in (*next_leader, *carried[1:]):
            assert call.bell
            call.bell.ring()

    def _take(self, leader: Call) -> list[Call]:
        self._leaders[leader] = time.monotonic()
        if not self._waiting:
            return [leader]
        others = list(islice(self._waiting, _REQUESTS_IN_A_MESSAGE - 1))
        for other in others:
            del self._waiting[other]
        return [leader, *others]


# Many programs make a client for each thread. Those that the server could not tell apart share a queue.
_queues: WeakValueDictionary[Hashable, _Queue] = WeakValueDictionary()


class SharedPredictions:
    """No call waits for company. One that finds room sends at once, and carries those that found none.

    What a shared message does not settle is sent as an ordinary call, with that call's retries and errors.
    """

    def __init__(self, link: Link) -> None:
        self._link = link
        self._streams = KeptStreams(link)

    @cached_property
    def _queue(self) -> _Queue:
        link = self._link
        return _queues.setdefault(
            (os.getpid(), link.endpoint.identity, link.transport.event_loop()), _Queue()
        )

    async def predict(self, call: Call) -> pb.Prediction:
        request, call.began = call.request, time.monotonic()
        self._link.check_open()
        if request.ByteSize() <= _LARGEST_SHARED_BYTES and not request.explain:  # or it would hold up others
            if carried := self._queue.lead_or_join(call, self._link) or await self._wait(call):
                try:
                    await self._carry(carried)
                finally:
                    self._queue.settle(carried)
            if (result := call.result) is not None:
                self._link.has_answered = True
                if not result.code:
                    return result.prediction
                if not _may_pass(result):
                    raise from_status(result.code, result.message, result.field, result.remedies)
        return await self._link.call(request, pb.Prediction, call.began)

    async def _wait(self, call: Call) -> list[Call]:
        """Until it is settled or out of time. If no one has carried it, returns the calls that it leads."""
        assert call.bell
        try:
            await call.bell.wait(min(_PATIENCE_SECONDS, self._link.timeout))
        except BaseException:
            self._queue.leave(call, to_lead=False)
            raise
        if not call.is_settled and (carried := self._queue.leave(call, to_lead=True)):
            return carried
        while not call.is_settled and (seconds := self._link.seconds_left(call.began)) > 0:
            await call.bell.wait(seconds)
        return []

    async def _carry(self, calls: Sequence[Call]) -> None:
        message, began = calls[0].message, calls[0].began
        if is_shared := len(calls) > 1:
            message.requests.extend([call.request for call in calls[1:]])
        reply = await self._streams.ask(message, self._link.seconds_left(began))
        if reply is None and is_shared:
            batch = pb.BatchPredictRequest(requests=message.requests)
            with suppress(BackpropError):  # which may be the fault of their number: each then goes alone
                reply = await self._link.call(batch, pb.BatchPredictResponse, began)
        if reply is not None:
            for call, result in zip(calls, reply.results[:], strict=True):
                call.result = result


def _may_pass(failure: pb.PredictResult) -> bool:
    """Whether the server was unavailable, or the shared reply had no room left."""
    is_crowded_out = failure.code == ResourceExhausted.code and failure.field == "requests"
    return is_crowded_out or failure.code == Unavailable.code
