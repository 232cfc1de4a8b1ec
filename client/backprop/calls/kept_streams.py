"""Streams that stay open between predictions, since a message on one costs half of what a call does."""

import math
import time
from collections import deque
from typing import cast

from backprop import v1 as pb
from backprop.calls.exchange import Exchange
from backprop.calls.link import METHODS, Link

_METHOD = METHODS[pb.StreamBatchPredictRequest]
# A stream stays with one server, so streams are renewed to keep the load balanced.
_LIFE_SECONDS = 5
_MESSAGES_IF_BALANCED = 20
# No stream is opened for so long after one has failed, as when the server drains or has too many.
_BACKOFF_SECONDS = 1


class _KeptStream:
    def __init__(self, link: Link, now: float) -> None:
        self.exchange: Exchange = link.transport.exchange(_METHOD, link.timeout, _LIFE_SECONDS)
        self.expiry = now + _LIFE_SECONDS
        self.messages_left = _MESSAGES_IF_BALANCED if link.endpoint.is_balanced else math.inf


class KeptStreams:
    """Each carries one message at a time, so a slow or abandoned one holds up no other."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._idle: deque[_KeptStream] = deque()
        self._asked_at = self._failed_at = -math.inf

    async def ask(
        self, message: pb.StreamBatchPredictRequest, seconds: float
    ) -> pb.BatchPredictResponse | None:
        """The reply, or None if no stream gave one in time, for whatever reason."""
        if (kept := self._borrow()) is None:
            return None
        reply = None
        try:
            reply = await kept.exchange.ask(message, seconds)
            if reply is None:
                self._failed_at = time.monotonic()
        finally:
            kept.messages_left -= 1
            if reply is not None and kept.messages_left:
                self._idle.append(kept)
            else:
                kept.exchange.close()  # which also stops the server's work on it
        return cast("pb.BatchPredictResponse | None", reply)

    def _borrow(self) -> _KeptStream | None:
        """An idle stream or, if calls are frequent, a new one. Several threads may call this at once."""
        now = time.monotonic()
        since_last_call = now - self._asked_at
        self._asked_at = now
        try:
            while (kept := self._idle.pop()).expiry < now:
                kept.exchange.close()
        except IndexError:
            if since_last_call < _LIFE_SECONDS / 2 and now > self._failed_at + _BACKOFF_SECONDS:
                return _KeptStream(self._link, now)
            return None
        return kept
