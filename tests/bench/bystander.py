"""A caller that times its own predictions while a benchmark keeps the server busy."""

import multiprocessing
import time
from contextlib import contextmanager

import backprop

_PAUSE_SECONDS = 0.002


class Bystander:
    """In a process of its own, so that it shares no interpreter with the benchmark."""

    def __init__(self, address, model, rows):
        processes = multiprocessing.get_context("spawn")
        self._connection, theirs = processes.Pipe()
        processes.Process(target=_predict, args=(address, model, rows, theirs), daemon=True).start()

    @contextmanager
    def timing(self, seconds):
        """Adds to that list how long each call took that it made during the block."""
        self._connection.send(True)
        yield
        self._connection.send(True)
        seconds += self._connection.recv()

    def close(self):
        self._connection.send(False)


def _predict(address, model, rows, connection):
    with backprop.Client(address) as bp:
        while connection.recv():
            seconds = []
            while not connection.poll(_PAUSE_SECONDS):
                start = time.perf_counter()
                bp.predict(model, rows)
                seconds.append(time.perf_counter() - start)
            connection.recv()
            connection.send(seconds)
