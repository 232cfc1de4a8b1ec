"""One caller's latency while another sends input that expands: python -m tests.bench.neighbours"""

import multiprocessing
import tempfile
import time

import numpy as np

import backprop
from tests.bench.timing import print_table
from tests.e2e import expanding
from tests.e2e.customers import train_on_array
from tests.harness import Server

_IDLE_SECONDS, _PAUSE_SECONDS = 5, 0.002


def bystander(address, rows, connection):
    """In a process of its own, so that it shares no interpreter with the sender."""
    with backprop.Client(address) as bp:
        while connection.recv():
            seconds = []
            while not connection.poll(_PAUSE_SECONDS):
                start = time.perf_counter()
                bp.predict(expanding.MODEL, rows)
                seconds.append(time.perf_counter() - start)
            connection.recv()
            connection.send(seconds)


def main():
    processes = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(folder, workers=1, max_upload_bytes=expanding.GIB) as server,
        server.client() as bp,
        server.channel() as channel,
    ):
        rows, calls = train_on_array(bp, expanding.MODEL), expanding.calls(server, channel)
        ours, theirs = processes.Pipe()
        processes.Process(target=bystander, args=(server.address, rows, theirs), daemon=True).start()

        def during(name, work):
            ours.send(True)
            with expanding.memory_watched(server, 4 * expanding.GIB) as peak:
                work()
            ours.send(True)
            milliseconds = 1000 * np.array(ours.recv())
            return [
                name,
                len(milliseconds),
                *np.percentile(milliseconds, [50, 99, 100]),
                peak[0] / expanding.MIB,
            ]

        during("warming", lambda: time.sleep(_IDLE_SECONDS))
        lines = [
            during("nothing", lambda: time.sleep(_IDLE_SECONDS)),
            during(f"{len(calls)} inputs that expand", lambda: [call() for call in calls.values()]),
            during("nothing, again", lambda: time.sleep(_IDLE_SECONDS)),
        ]
        ours.send(False)
    print_table(
        ["Beside", "Calls of 200 rows", "Median ms", "p99 ms", "Slowest ms", "Server's peak MiB"], lines
    )


if __name__ == "__main__":
    main()
