"""One caller's latency while another sends input that expands: python -m tests.bench.neighbours"""

import tempfile
import time

import numpy as np

from tests.bench.bystander import Bystander
from tests.bench.timing import print_table
from tests.e2e import expanding
from tests.e2e.customers import train_on_array
from tests.harness import Server

_IDLE_SECONDS = 5


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(folder, workers=1, max_upload_bytes=expanding.GIB) as server,
        server.client() as bp,
        server.channel() as channel,
    ):
        rows = train_on_array(bp, expanding.MODEL)
        bp.log.enable(expanding.MODEL, key="0")
        calls = expanding.calls(server, channel)
        bystander = Bystander(server.address, expanding.MODEL, rows)

        def during(name, work):
            with bystander.timing(seconds := []), expanding.memory_watched(server, 4 * expanding.GIB) as peak:
                work()
            milliseconds = 1000 * np.array(seconds)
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
        bystander.close()
    print_table(
        ["Beside", "Calls of 200 rows", "Median ms", "p99 ms", "Slowest ms", "Server's peak MiB"], lines
    )


if __name__ == "__main__":
    main()
