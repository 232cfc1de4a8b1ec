"""What the prediction log costs a call, and how it joins a large log: python -m tests.bench.log

Two models are the same but for the log, and take turns of 6 s, so that each turn has a save in it.
"""

import argparse
import tempfile
import threading
import time
from collections import defaultdict
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import grpc
import numpy as np
import orjson
import pandas as pd
import psutil
import uvloop

from backprop import v1 as pb
from tests.bench.serving_callers import latencies, over_json, over_sdk
from tests.bench.timing import print_table
from tests.harness import Server

TURN_SECONDS = 6
MODELS = ("plain", "logged")


def customers(first, rows):
    """A key, 12 numbers, 8 categories and a target."""
    random = np.random.default_rng(first)
    table = pd.DataFrame(random.normal(size=(rows, 12)).round(2)).add_prefix("number ")
    for index in range(8):
        table[f"category {index}"] = pd.Categorical.from_codes(random.integers(0, 6, rows), [*"ABCDEF"])
    table["left"] = np.where(table["number 0"] + random.logistic(size=rows) > 1, "yes", "no")
    return table.assign(customer="customer-" + pd.Series(np.arange(first, first + rows)).astype(str))


@asynccontextmanager
async def over_unary(server, rows, model):
    request = pb.PredictRequest(model=model, rows={"records_json": orjson.dumps(rows)}).SerializeToString()
    async with grpc.aio.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)]) as channel:
        predict = channel.unary_unary("/backprop.v1.PredictionService/Predict")
        yield lambda: predict(request)


async def calls(server, bp, rounds):
    process = psutil.Process(server.process.pid)
    record = customers(0, 1).drop(columns="left").to_dict("records")
    table = []
    for title, caller in {"JSON": over_json, "Unary gRPC": over_unary, "AsyncClient": over_sdk}.items():
        found = defaultdict(list)
        for _ in range(rounds):
            for model in MODELS:
                async with caller(server, record, model) as call:
                    before = sum(process.cpu_times()[:2])
                    taken = await latencies([call], TURN_SECONDS)
                    bp.log.get("logged")  # which saves the rest
                    cpu = (sum(process.cpu_times()[:2]) - before) / len(taken)
                found[model].append([1e6 * cpu, 1e6 * np.quantile(taken, 0.99)])
        plain, logged = (np.array(found[model]) for model in MODELS)
        cpu, p99 = np.median(plain, axis=0)
        cpu_ratio, p99_ratio = np.median(logged / plain, axis=0)
        table.append([title, cpu, cpu_ratio, p99, p99_ratio])
    print_table(["One row by", "Server CPU, µs", "With the log", "p99, µs", "With the log"], table)


@contextmanager
def measured(server, title, table):
    process = psutil.Process(server.process.pid)
    done = threading.Event()
    peak = 0

    def watch():
        nonlocal peak
        while not done.wait(0.02):
            peak = max(peak, process.memory_info().rss)

    threading.Thread(target=watch).start()
    began = time.perf_counter()
    try:
        yield
    finally:
        done.set()
    table.append([title, time.perf_counter() - began, peak / 2**20])


def join(server, bp, folder, millions):
    bp.log.disable("logged", delete=True)
    bp.log.enable("logged", key="customer")
    outcomes = []
    seconds = dict.fromkeys(MODELS, 0.0)
    for million in range(millions):
        rows = customers(10**6 * million, 10**6)
        rows.drop(columns="left").to_parquet(folder / "rows.parquet")
        outcomes.append(rows[["customer", "left"]].sample(frac=0.1, random_state=0))
        for model in MODELS:
            began = time.perf_counter()
            for _ in bp.predict_stream(model, folder / "rows.parquet"):
                pass
            log = bp.log.get("logged")
            seconds[model] += time.perf_counter() - began
    print(f"{log.row_count:,} rows logged in {log.size_bytes / 1e6:,.0f} MB, and {log.dropped} dropped")
    print(f"Files took {seconds['logged'] / seconds['plain']:.2f} times as long with the log")
    pd.concat(outcomes).sample(frac=1, random_state=0).to_csv(folder / "outcomes.csv", index=False)
    server.stop()
    server.start()  # so that its memory is the join's alone
    table = []
    with measured(server, "outcomes", table):
        assert bp.log.outcomes("logged", folder / "outcomes.csv").matched_count == millions * 10**5
    with measured(server, "scores", table):
        assert sum(score.row_count for score in bp.log.scores("logged")) == millions * 10**5
    with measured(server, "dataset", table):
        assert bp.log.dataset("logged").row_count == millions * 10**5
    with measured(server, "forget 1,000 keys", table):
        assert bp.log.forget("logged", pd.concat(outcomes).customer.sample(1000)).row_count == 1000
    print_table([f"{millions} million rows, a tenth with outcomes", "s", "Server's peak, MiB"], table)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["calls", "join"])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--millions", type=int, default=10)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Server(folder, workers=1) as server, server.client() as bp:
        for model in MODELS:
            bp.train(customers(10**9, 5000), "left", model=model).wait()
        bp.log.enable("logged", key="customer")
        if arguments.only != "join":
            uvloop.run(calls(server, bp, arguments.rounds))
        if arguments.only != "calls":
            join(server, bp, Path(folder), arguments.millions)


if __name__ == "__main__":
    main()
