"""Nightly scoring from Parquet to Parquet, beside LightGBM on the same file.

python -m tests.bench.scoring [MILLIONS] [--rounds N]

Both models have default settings and learn from 200,000 orders. Each contender is a process that reads the
file and writes every row's id, label and probabilities. CPU time counts its processes, and for us the
server's too. Memory is the peak of the resident sets of a side's processes together, every 50 ms.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import lightgbm
import numpy as np
import psutil
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tests.bench.reading import orders
from tests.bench.timing import cpu_seconds, print_table
from tests.harness import Server, clean_environment

GROUP_ROWS = 1_000_000
LEVELS = pa.array([f"kind {level}" for level in range(1000)])


def matrix_of(table):
    """LightGBM's inputs, by the quickest way that we found."""
    columns = [
        pc.index_in(column, LEVELS) if column.type == "string" else column
        for column in table.drop_columns(["order_id"]).columns
    ]
    columns[0] = columns[0].cast(pa.timestamp("s")).cast(pa.int64())
    return np.stack([column.to_numpy(zero_copy_only=False) for column in columns], axis=1, dtype=np.float64)


def score_with_lightgbm(model, source, target):
    """Prints the elapsed and CPU seconds of `predict` alone."""
    booster = lightgbm.Booster(model_file=model)
    spent = np.zeros(2)
    writer = None
    for batch in pq.ParquetFile(source, pre_buffer=False).iter_batches(100_000):
        matrix = matrix_of(batch)
        spent -= time.perf_counter(), time.process_time()
        late = booster.predict(matrix)
        spent += time.perf_counter(), time.process_time()
        table = pa.table({"order_id": batch["order_id"], "late": late > 0.5, "no": 1 - late, "yes": late})
        writer = writer or pq.ParquetWriter(target, table.schema, use_dictionary=False)
        writer.write_table(table)
    writer.close()
    print(*spent)


def train(bp, folder):
    random = np.random.default_rng(1)
    table = orders(random, 0, 200_000)
    table = table.take(random.permutation(len(table)))
    matrix = matrix_of(table)
    known = np.nan_to_num(matrix)
    late = known[:, 1] * known[:, 5] + np.sin(known[:, 2] / 10) + known[:, 18] % 2 > random.logistic(
        size=len(table)
    )
    bp.train(table.append_column("late", pa.array(late)), "late", model="orders", drop=["order_id"]).wait()
    data = lightgbm.Dataset(matrix, late, categorical_feature=list(range(17, 22)))
    lightgbm.train({"objective": "binary", "verbose": -1}, data).save_model(folder / "lightgbm.txt")


def resident(process):
    with suppress(psutil.NoSuchProcess):
        return sum(each.memory_info().rss for each in [process, *process.children(recursive=True)])
    return 0


def measure(command, server):
    """Elapsed seconds, CPU seconds, the peak MiB of the command and of the server, and what it printed."""
    reaped = psutil.Process().cpu_times
    start = np.array([time.perf_counter(), cpu_seconds() - time.process_time() + sum(reaped()[2:4])])
    environment = clean_environment(BACKPROP_SERVER=server.address)
    peaks = np.zeros(2)
    with psutil.Popen(list(map(str, command)), stdout=subprocess.PIPE, env=environment) as process:
        while process.poll() is None:
            peaks = np.maximum(peaks, [resident(process), resident(psutil.Process(server.process.pid))])
            time.sleep(0.05)
        assert process.returncode == 0
        output = process.stdout.read()
    end = np.array([time.perf_counter(), cpu_seconds() - time.process_time() + sum(reaped()[2:4])])
    return [*(end - start), *(peaks / 2**20)], output


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("millions", type=int, nargs="?", default=20)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    rows = arguments.millions * GROUP_ROWS
    results = {"backprop": [], "LightGBM": [], "its predict alone": []}
    with tempfile.TemporaryDirectory() as name, Server(name, workers=1) as server, server.client() as bp:
        folder = Path(name)
        source = folder / "orders.parquet"
        target = folder / "scores.parquet"
        random = np.random.default_rng(0)
        with pq.ParquetWriter(source, orders(random, 0, 1).schema) as writer:
            for first in range(0, rows, GROUP_ROWS):
                writer.write_table(orders(random, first, GROUP_ROWS))
        train(bp, folder)
        server.restart()  # or the worker would still hold the memory of its job
        ours = [sys.executable, "-m", "backprop.cli", "predict", "orders", source, "--output", target]
        call = "import sys, tests.bench.scoring as s; s.score_with_lightgbm(*sys.argv[1:])"
        for _ in range(arguments.rounds):
            results["backprop"].append(measure([*ours, "--keep", "order_id", "--probabilities"], server)[0])
            assert np.array_equal(pq.read_table(target, columns=["order_id"])["order_id"], np.arange(rows))
            figures, output = measure(
                [sys.executable, "-c", call, folder / "lightgbm.txt", source, target], server
            )
            results["LightGBM"].append(figures[:3])
            results["its predict alone"].append(list(map(float, output.split())))
        print(f"{rows:,} rows, {source.stat().st_size / 1e6:,.0f} MB; medians of {arguments.rounds} rounds")
    lines = []
    for contender, rounds in results.items():
        elapsed, cpu, *peaks = zip(*rounds, strict=True)
        speeds = [rows / statistics.median(seconds) for seconds in (elapsed, cpu)]
        lines.append([contender, *speeds, *map(max, peaks), *[None] * (2 - len(peaks))])
    print_table(["", "rows a second", "rows a CPU second", "peak MiB", "server's peak MiB"], lines)


if __name__ == "__main__":
    main()
