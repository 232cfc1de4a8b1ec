"""Puts one client's concurrent predictions into one message, since a message costs far more than a row.

Separate clients share nothing, so a stuck connection fails only the calls of its own client.
"""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

from backprop import v1 as pb
from backprop.calls.kept_streams import KeptStreams
from backprop.calls.link import Link
from backprop.calls.waiting import Waiter
from backprop.errors import BackpropError, ResourceExhausted, Unavailable, from_status

_LARGEST_BATCHED_BYTES = 16_384
_REQUESTS_IN_A_MESSAGE = 128
# More than one, so that the server works on one message while this process reads the reply to the last.
_MESSAGES_IN_FLIGHT = 2
# A message that takes longer stops counting as in flight, and no call waits longer before it is sent.
_LONGEST_WAIT_SECONDS = 0.05


class PendingPrediction:
    """One prediction. Its caller fills in `request`."""

    began = 0.0
    waiter: Waiter | None = None
    is_done = False
    result: pb.PredictResult | None = None  # stays None if its message failed as a whole

    def __init__(self) -> None:
        # The request is built inside the message that will most likely carry it, which saves a copy.
        self.message = pb.StreamBatchPredictRequest()
        self.request = self.message.requests.add()


Batch = list[PendingPrediction]  # the first one is the leader, whose caller sends the message


class _Queue:
    """The predictions that wait because enough messages are in flight. The next leader takes them along."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: dict[PendingPrediction, None] = {}  # oldest first
        self._leaders: dict[PendingPrediction, float] = {}  # when each one's message was sent

    def lead_or_join(self, pending: PendingPrediction, link: Link) -> Batch:
        """The batch that it leads, or an empty one if it has to wait."""
        with self._lock:
            if len(self._leaders) >= _MESSAGES_IN_FLIGHT:
                recent = pending.began - _LONGEST_WAIT_SECONDS
                self._leaders = {leader: sent for leader, sent in self._leaders.items() if sent > recent}
            if len(self._leaders) < _MESSAGES_IN_FLIGHT:
                return self._take_batch(pending)
            pending.waiter = link.transport.waiter()
            self._waiting[pending] = None
            return []

    def leave(self, pending: PendingPrediction, *, to_lead: bool) -> Batch:
        """The batch that it now leads, or an empty one if it is already in another's."""
        with self._lock:
            if pending not in self._waiting:
                return []
            del self._waiting[pending]
            return self._take_batch(pending) if to_lead else []

    def finish(self, batch: Batch) -> None:
        with self._lock:
            self._leaders.pop(batch[0], None)
            next_leader = list(islice(self._waiting, 1))
        for pending in batch[1:]:
            pending.is_done = True
        for pending in (*next_leader, *batch[1:]):
            assert pending.waiter
            pending.waiter.wake()

    def _take_batch(self, leader: PendingPrediction) -> Batch:
        self._leaders[leader] = time.monotonic()
        if not self._waiting:
            return [leader]
        followers = list(islice(self._waiting, _REQUESTS_IN_A_MESSAGE - 1))
        for follower in followers:
            del self._waiting[follower]
        return [leader, *followers]


class MicroBatcher:
    """No prediction waits for a batch to fill: it waits only while other messages are in flight.

    One that its batch leaves unanswered is sent as an ordinary call, with that call's retries and errors.
    """

    def __init__(self, link: Link) -> None:
        self._link = link
        self._streams = KeptStreams(link)
        self._queue = _Queue()

    async def predict(self, pending: PendingPrediction) -> pb.Prediction:
        request = pending.request
        pending.began = time.monotonic()
        self._link.check_open()
        # A large or explained request would hold up the others in its batch.
        if request.ByteSize() <= _LARGEST_BATCHED_BYTES and not request.explain:
            if batch := self._queue.lead_or_join(pending, self._link) or await self._wait(pending):
                try:
                    await self._send(batch)
                finally:
                    self._queue.finish(batch)
            if (result := pending.result) is not None:
                self._link.has_answered = True
                if not result.code:
                    return result.prediction
                if not _is_retryable(result):
                    raise from_status(result.code, result.message, result.field, result.remedies)
        return await self._link.call(request, pb.Prediction, pending.began)

    async def _wait(self, pending: PendingPrediction) -> Batch:
        """Wait until it is answered or out of time. If no leader took it, returns the batch that it leads."""
        assert pending.waiter
        try:
            await pending.waiter.wait(min(_LONGEST_WAIT_SECONDS, self._link.timeout))
        except BaseException:
            self._queue.leave(pending, to_lead=False)
            raise
        if not pending.is_done and (batch := self._queue.leave(pending, to_lead=True)):
            return batch
        while not pending.is_done and (seconds := self._link.seconds_left(pending.began)) > 0:
            await pending.waiter.wait(seconds)
        return []

    async def _send(self, batch: Sequence[PendingPrediction]) -> None:
        leader = batch[0]
        message = leader.message
        if len(batch) > 1:
            message.requests.extend([follower.request for follower in batch[1:]])
        reply = await self._streams.ask(message, self._link.seconds_left(leader.began))
        if reply is None and len(batch) > 1:
            request = pb.BatchPredictRequest(requests=message.requests)
            with suppress(BackpropError):  # the batch's size may be the cause, so each is then sent alone
                reply = await self._link.call(request, pb.BatchPredictResponse, leader.began)
        if reply is not None:
            for pending, result in zip(batch, reply.results[:], strict=True):
                pending.result = result


def _is_retryable(failure: pb.PredictResult) -> bool:
    """Whether the server was unavailable, or the batch's reply had no room left."""
    reply_was_full = failure.code == ResourceExhausted.code and failure.field == "requests"
    return reply_was_full or failure.code == Unavailable.code
