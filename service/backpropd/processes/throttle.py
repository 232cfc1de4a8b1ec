"""Slows a large upload down while predictions are being served, so that it does not delay them."""

import asyncio
import time

from backpropd.config.limits import MIB
from backpropd.processes.counters import SharedCounters

_LARGE_BYTES = 32 * MIB  # a smaller file is read in less time than a reader takes to start
_RECENT_SECONDS = 10
_PAUSE_SECONDS = 0.001  # the shortest that the event loop can time
_BYTES_PER_PAUSE = MIB // 8


class UploadThrottle:
    def __init__(self, counters: SharedCounters) -> None:
        self._predicted_at = counters.gauge("time of the last prediction")

    def note_prediction(self) -> None:
        self._predicted_at.own = time.monotonic_ns()

    def applies_to(self, upload_bytes: int) -> bool:
        """Whether the upload is large, and any serving process has answered a prediction recently."""
        if upload_bytes <= _LARGE_BYTES:
            return False
        last = max(self._predicted_at.by_process)
        return last > 0 and time.monotonic_ns() - last < _RECENT_SECONDS * 1e9

    async def pause_after(self, part_bytes: int, upload_bytes: int) -> None:
        """Without pauses, a sender on a fast link would keep the event loop and a core to itself."""
        pauses = upload_bytes // _BYTES_PER_PAUSE - (upload_bytes - part_bytes) // _BYTES_PER_PAUSE
        if pauses and self.applies_to(upload_bytes):
            await asyncio.sleep(pauses * _PAUSE_SECONDS)
