"""One caller's latency: beside an empty call, by the form of its row, and while the server is busy.

    python -m tests.bench.latency [--rounds 3] [--only forms|busy]

The server has its default settings. All forms take turns, in runs of 0.1 s. While the server is busy, the
caller is a process of its own that asks 500 times a second, in turns with the same calls to the idle server.
"""

import argparse
import tempfile
import time
from collections import defaultdict
from contextlib import AsyncExitStack
from pathlib import Path
from statistics import median

import grpc
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import uvloop

from tests.bench.bystander import Bystander
from tests.bench.reading import write_table
from tests.bench.serving import LABELS, NETWORK, ROWS
from tests.bench.serving_callers import latencies, over_json, over_sdk
from tests.bench.serving_peers import MODEL
from tests.bench.timing import print_table
from tests.harness import Server, wait_until

random = np.random.default_rng(1)
# 12 numbers and 8 categories, as in a table of customers.
TABLE = {f"number {i}": ROWS[:, i].astype(float).round(2).tolist() for i in range(12)} | {
    f"category {i}": [f"Level {level}" for level in random.integers(0, 6, len(ROWS))] for i in range(8)
}
RECORD = {name: values[0] for name, values in TABLE.items()}
EMPTY = "An empty unary call"
ARRAY = "Client, an array row"
A_RECORD = "Client, a record of 20 columns"
HEALTH_CHECK = "/grpc.health.v1.Health/Check"
_UPLOAD_BYTES = 300 * 10**6
_SPELL_SECONDS = 4


def awaitable(function, *arguments):
    async def call():
        function(*arguments)

    return call


async def forms(server, bp, rounds):
    def predict(model, rows):
        return awaitable(lambda: bp.predict(model, rows).probabilities)

    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        awaited = await enter(grpc.aio.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)]))
        check = awaited.unary_unary(HEALTH_CHECK)
        calls = {  # each with the one that it is set against
            EMPTY: (awaitable(stack.enter_context(server.channel()).unary_unary(HEALTH_CHECK), b""), EMPTY),
            ARRAY: (predict(MODEL, ROWS[:1]), EMPTY),
            A_RECORD: (predict("named", [RECORD]), EMPTY),
            "Client, the record, on an `auto` model": (predict("auto", [RECORD]), EMPTY),
            "Client, a pandas row": (predict("named", pd.DataFrame([RECORD])), A_RECORD),
            "Client, a Polars row": (predict("named", pl.DataFrame([RECORD])), A_RECORD),
            "Client, an Arrow row": (predict("named", pa.Table.from_pylist([RECORD])), A_RECORD),
            "Client, a dict of columns": (predict("named", {k: [v] for k, v in RECORD.items()}), A_RECORD),
            f"{EMPTY}, on asyncio": (lambda: check(b""), EMPTY),
            "AsyncClient, an array row": (await enter(over_sdk(server, ROWS[:1])), f"{EMPTY}, on asyncio"),
            "JSON, an array row": (await enter(over_json(server, ROWS[:1])), EMPTY),
            "JSON, the record": (await enter(over_json(server, [RECORD], "named")), EMPTY),
        }
        found = defaultdict(list)
        for _ in range(5 * rounds):
            for title, (call, _) in calls.items():
                found[title] += await latencies([call], 0.1)
    medians = {title: 1e6 * median(times) for title, times in found.items()}
    table = [
        [title, medians[title], floor, medians[title] / medians[floor]] for title, (_, floor) in calls.items()
    ]
    print_table(["One caller", "Median µs", "Beside", "Ratio"], table)


def while_busy(server, bp, folder, rounds):
    bystander = Bystander(server.address, MODEL, ROWS[:1])
    write_table(folder / "large.csv", _UPLOAD_BYTES, ",", ".")
    dataset = bp.datasets.upload({"label": LABELS} | {f"x{i}": column for i, column in enumerate(ROWS.T)})
    workers = server.log("serving")[0]["workers"]
    found = defaultdict(list)

    def timed(title):
        return bystander.timing(found[title])

    with bystander.timing([]):  # to warm up
        time.sleep(_SPELL_SECONDS)
    for _ in range(rounds):
        with timed("Idle"):
            time.sleep(_SPELL_SECONDS)
        endless = NETWORK | {"hidden": [256, 256], "epochs": 1_000_000}
        jobs = [bp.train(dataset, "label", model="busy", **endless) for _ in range(workers)]
        wait_until(lambda jobs=jobs: all(job.refresh().progress and job.progress.epoch for job in jobs))
        with timed(f"All {workers} workers train"):
            time.sleep(_SPELL_SECONDS)
        for job in jobs:
            job.cancel()
        for _ in range(2):  # each on a new connection, which any of the serving processes may take
            with server.client() as uploader, timed(f"An upload of {_UPLOAD_BYTES // 10**6} MB"):
                uploaded = uploader.datasets.upload(folder / "large.csv")
            bp.datasets.delete(uploaded.name)
    bystander.close()
    marks = {title: (1e6 * np.percentile(times, [50, 99])).tolist() for title, times in found.items()}
    table = [[title, *marks[title], marks[title][1] / marks["Idle"][1]] for title in marks]
    print_table(["One caller, beside", "Median µs", "p99 µs", "× idle p99"], table)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=["forms", "busy"])
    parser.add_argument("--serving-processes", type=int)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(folder, serving_processes=options.serving_processes) as server,
        server.client() as bp,
    ):
        bp.train(ROWS, LABELS, model=MODEL, scaling="raw", **NETWORK).wait()
        if options.only != "busy":
            bp.train(TABLE, LABELS, model="named", **NETWORK).wait()
            bp.train(TABLE, LABELS, model="auto", task="classification", epochs=3).wait()
            uvloop.run(forms(server, bp, options.rounds))
        if options.only != "forms":
            while_busy(server, bp, Path(folder), options.rounds)


if __name__ == "__main__":
    main()
