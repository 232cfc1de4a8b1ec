"""Streams that stay open between predictions, since a message on one costs half of what a call does."""

import math
import time
from collections import deque
from typing import cast

from backprop import v1 as pb
from backprop.calls.exchange import Exchange
from backprop.calls.link import METHODS, Link

_METHOD = METHODS[pb.StreamBatchPredictRequest]
# A stream stays with one server, and each new one is balanced like any call. Rarer calls open none.
_LIFE_SECONDS = 5
_MESSAGES_IF_BALANCED = 20
# After a stream has failed, as it does on a server that drains, has no room for it or is of an older release.
_REST_SECONDS = 1


class _Kept:
    def __init__(self, link: Link, now: float) -> None:
        self.exchange: Exchange = link.transport.exchange(_METHOD, link.timeout, _LIFE_SECONDS)
        self.expiry = now + _LIFE_SECONDS
        self.messages_left = _MESSAGES_IF_BALANCED if link.endpoint.is_balanced else math.inf


class KeptStreams:
    """Each carries one message at a time, so a slow or abandoned one holds up no other."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._idle: deque[_Kept] = deque()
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

    def _borrow(self) -> _Kept | None:
        now = time.monotonic()
        pause, self._asked_at = now - self._asked_at, now
        try:
            while (kept := self._idle.pop()).expiry < now:
                kept.exchange.close()
        except IndexError:
            is_worth_it = pause < _LIFE_SECONDS / 2 and now > self._failed_at + _REST_SECONDS
            return _Kept(self._link, now) if is_worth_it else None
        return kept
