"""The child's side: it sends heartbeats, and never outlives its parent."""

import asyncio
import ctypes
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

from backpropd.processes.pipe import HEARTBEAT, HEARTBEAT_SECONDS, Pipe, encode, read_message

_PR_SET_PDEATHSIG = 1  # see prctl(2)


@asynccontextmanager
async def pipe_to_parent() -> AsyncIterator[Pipe]:
    """For a child with an event loop. The heartbeats come from that loop, so they stop if it hangs."""
    pipe = await Pipe.open(_attach())

    async def beat() -> None:
        while True:
            pipe.send(HEARTBEAT)
            await asyncio.sleep(HEARTBEAT_SECONDS)

    beating = asyncio.create_task(beat())
    try:
        yield pipe
    finally:
        beating.cancel()


class BlockingParent:
    """For a child that computes on its main thread. The process exits when the pipe closes."""

    def __init__(self) -> None:
        self._socket = _attach()
        self._stream = self._socket.makefile("rb")
        self._send_lock = threading.Lock()
        threading.Thread(target=self._beat, daemon=True).start()

    def send(self, message: object) -> None:
        content = encode(message)
        try:
            with self._send_lock:
                self._socket.sendall(content)
        except ConnectionError:
            os._exit(0)  # the parent has died, which must not count as a failure of the work

    def receive(self) -> Any:
        message = read_message(self._stream)
        if message is None:
            os._exit(0)
        return message

    def listen(self, on_message: Callable[[Any], None]) -> None:
        """Receive all further messages on a thread."""

        def receive_all() -> None:
            while True:
                on_message(self.receive())

        threading.Thread(target=receive_all, daemon=True).start()

    def _beat(self) -> None:
        while True:
            self.send(HEARTBEAT)
            time.sleep(HEARTBEAT_SECONDS)


def _attach() -> socket.socket:
    """Tie this process to its parent, and return our end of the pipe."""
    # The parent acts on a signal to the whole process group, and tells its children when to stop.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if sys.platform == "linux":
        # A frozen child cannot notice that the pipe has closed, and would keep the server's ports.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    return socket.socket(fileno=os.dup(sys.stdin.fileno()))
