"""Limits the large request bodies that all of a server's processes hold. The longest silent are evicted."""

import time
from typing import Protocol

from backpropd.config.limits import FULL_MESSAGES_AT_ONCE, Limits
from backpropd.processes.counters import SharedCounters

SMALL_BODY = 2**16  # a smaller body is not counted

_SILENT_SECONDS = 0.1


class Holder(Protocol):
    last_active_at: float

    @property
    def is_unfinished(self) -> bool: ...

    def evict(self) -> None:
        """Refuse its request, and release the body."""


class HeldBodies:
    def __init__(self, counters: SharedCounters, limits: Limits) -> None:
        self._most_bytes = FULL_MESSAGES_AT_ONCE * limits.message_bytes
        self._held = counters.gauge("bytes of bodies")
        self._silent = counters.gauge("bytes of silent bodies")
        self._sizes: dict[Holder, int] = {}

    def hold(self, holder: Holder, size: int) -> None:
        self._held.own += size - self._sizes.get(holder, 0)
        self._sizes[holder] = size
        # Other processes evict their silent bodies at their next check, so those do not count here.
        silent_elsewhere = self._silent.total - self._silent.own
        others = [other for other in self._unfinished() if other is not holder]
        self._evict_down_to(self._most_bytes + silent_elsewhere, [*others, holder])

    def release(self, holder: Holder) -> None:
        if holder in self._sizes:
            self._held.own -= self._sizes.pop(holder)

    def evict_silent(self) -> None:
        since = time.monotonic() - _SILENT_SECONDS
        silent = [holder for holder in self._unfinished() if holder.last_active_at < since]
        self._evict_down_to(self._most_bytes, silent)
        self._silent.own = sum(self._sizes.get(holder, 0) for holder in silent)

    def _unfinished(self) -> list[Holder]:
        unfinished = [holder for holder in self._sizes if holder.is_unfinished]
        return sorted(unfinished, key=lambda holder: holder.last_active_at)

    def _evict_down_to(self, most_bytes: int, holders: list[Holder]) -> None:
        for holder in holders:
            if self._held.total <= most_bytes:
                return
            holder.evict()
