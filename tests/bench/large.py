"""A table that is larger than a job's memory, beside one that fits: python -m tests.bench.large

It needs Linux, and three times the table's size of free space in the temporary folder. A table's size is that
of its stored dataset. Each has 30 numbers, 8 categories and a date. With --in-order the table is in the
order of that date, so a job trains a forecaster after its model.

Peaks are the kernel's high-water marks of resident memory, which count the mapped pages of files. The part
that a container cannot reclaim, anonymous memory, is sampled ten times a second.
"""

import argparse
import re
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

from backpropd.config.limits import GIB, MIB
from backpropd.config.machine import private_memory
from tests.bench.timing import print_table
from tests.harness import Server

NUMBERS = 30
LEVELS = (3, 7, 12, 30, 50, 200, 1000, 5000)
ROW_BYTES = 8 * (NUMBERS + 2) + 4 * len(LEVELS)
PART_ROWS = 2**18
START = np.datetime64("2022-01-01", "s")
SECONDS = 3 * 365 * 86400


def write_table(path, rows, in_order):
    random = np.random.default_rng(0)
    effects = [random.normal(0, 0.5, count) for count in LEVELS]
    names = [pa.array([f"L{level}" for level in range(count)]) for count in LEVELS]

    def part(start):
        count = min(PART_ROWS, rows - start)
        x = random.standard_normal((NUMBERS, count), np.float32)
        codes = [random.integers(levels, size=count, dtype=np.int32) for levels in LEVELS]
        places = start + count * np.sort(random.random(count)) if in_order else rows * random.random(count)
        seconds = (places * SECONDS / rows).astype(np.int64)
        y = x[0] * x[1] + np.sin(2 * x[2]) + abs(x[3]) + np.sin(seconds * (2 * np.pi / 86400))
        y += sum(effect[own] for effect, own in zip(effects, codes, strict=True)) + random.normal(0, 1, count)
        columns = {f"x{index}": values for index, values in enumerate(x)}
        columns |= {f"c{i}": pa.DictionaryArray.from_arrays(own, names[i]) for i, own in enumerate(codes)}
        return pa.table(columns | {"at": START + seconds, "y": y.astype(np.float32)})

    categories = [f"c{index}" for index in range(len(LEVELS))]
    with pq.ParquetWriter(path, part(rows - 1).schema, use_dictionary=categories) as writer:
        for start in range(0, rows, PART_ROWS):
            writer.write_table(part(start))


class Peaks:
    """Of some processes' memory, in MiB, while a block runs."""

    def __init__(self, processes):
        self._processes = processes
        self._stop = threading.Event()
        self.anonymous = self.resident = 0

    def __enter__(self):
        for process in self._processes():
            Path(f"/proc/{process.pid}/clear_refs").write_text("5")  # resets the high-water mark
        self._thread = threading.Thread(target=self._watch)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()

    def _watch(self):
        while not self._stop.wait(0.1):
            pids = [process.pid for process in self._processes()]
            self.anonymous = max(self.anonymous, sum(map(private_memory, pids)) // MIB)
            self.resident = max(self.resident, sum(map(high_water_mark, pids)) // MIB)


def high_water_mark(pid):
    try:
        return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])
    except (OSError, TypeError):  # it has ended
        return 0


def train(bp, worker, dataset, epochs):
    """The job, and for its model and for its forecaster: rows a second, and rows a second of CPU time."""
    job = bp.train(dataset, "y", model="large", epochs=epochs)
    totals = {False: np.zeros(3), True: np.zeros(3)}
    last = None
    while job.refresh().state in ("queued", "running"):
        progress = job.progress
        rows = progress.rows_per_second * progress.seconds
        now = np.array([rows, progress.seconds, sum(worker.cpu_times()[:2])])
        if last and rows > last[1][0] and progress.stage == last[0] and "backtest" not in progress.stage:
            totals[bool(progress.stage)] += now - last[1]
        last = (progress.stage, now) if rows else None
        time.sleep(0.5)
    return job, [(rows / max(seconds, 1e-9), rows / max(cpu, 1e-9)) for rows, seconds, cpu in totals.values()]


def measure(server, bp, folder, rows, arguments):
    file = folder / "table.parquet"
    write_table(file, rows, arguments.in_order)
    [worker] = server.workers()
    figures = {"Rows": f"{rows:,}"}

    def serving():
        return [psutil.Process(server.process.pid), *server.readers()]

    def record(step, start, peaks):
        figures[f"{step}: seconds"] = time.monotonic() - start
        figures[f"{step}: peak resident MiB"] = peaks.resident
        figures[f"{step}: peak anonymous MiB"] = peaks.anonymous
        print(figures, file=sys.stderr, flush=True)

    start = time.monotonic()
    with Peaks(serving) as peaks:
        dataset = bp.datasets.upload(file)
    record("Upload", start, peaks)
    figures["Stored GB"] = dataset.size_bytes / 1e9

    start = time.monotonic()
    cpu_start = sum(worker.cpu_times()[:2])
    with Peaks(lambda: [worker]) as peaks:
        job, speeds = train(bp, worker, dataset, arguments.epochs)
    version = job.wait()
    figures["Job: CPU microseconds a row"] = 1e6 * (sum(worker.cpu_times()[:2]) - cpu_start) / rows
    figures["Rows that there is room for"] = f"{job.spec.memory_rows or rows:,}"
    for stage, (by_clock, by_cpu) in zip(("Model", "Forecaster"), speeds, strict=True):
        figures[f"{stage}: rows a second"] = by_clock
        figures[f"{stage}: rows a CPU second"] = by_cpu
    figures["Held-out RMSE"] = version.evaluation.metrics.rmse
    record("Job", start, peaks)

    start = time.monotonic()
    with Peaks(serving) as peaks:
        figures["RMSE on every row; the noise is 1"] = bp.evaluate(version, file).metrics.rmse
    record("Evaluation", start, peaks)
    file.unlink()
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=8)
    parser.add_argument("--limit", type=float, default=2, help="a job's memory, in GiB")
    parser.add_argument("--fitting-rows", type=int, default=1_000_000)
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--in-order", action="store_true")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        server = Server(folder, workers=1, max_job_memory_bytes=int(arguments.limit * GIB))
        with server, server.client() as bp:
            bp.train([[0.5], [1.5]], [0.5, 1.5], model="warm").wait()
            fitting, large = (
                measure(server, bp, Path(folder), rows, arguments)
                for rows in (arguments.fitting_rows, round(arguments.gigabytes * 1e9 / ROW_BYTES))
            )
    print_table(["", "Fits", "Too large"], [[name, fitting[name], large[name]] for name in large])


if __name__ == "__main__":
    main()
