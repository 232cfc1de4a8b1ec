"""A large CSV file from upload to ready, beside the parsing library alone.

python -m tests.bench.reading [MEGABYTES] [--style plain|european] [--rounds N]
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tests.harness import Server

PARSE_ALONE = """
import os, sys, time, pyarrow, pyarrow.csv as csv
separator, decimal = sys.argv[2:]
pyarrow.set_cpu_count(os.cpu_count())
start, cpu = time.perf_counter(), time.process_time()
csv.read_csv(
    sys.argv[1],
    parse_options=csv.ParseOptions(delimiter=separator),
    convert_options=csv.ConvertOptions(decimal_point=decimal),
)
print(time.perf_counter() - start, time.process_time() - cpu)
"""
STYLES = {"plain": (",", "."), "european": (";", ",")}


def write_table(path, size, separator, decimal):
    """An id, a timestamp, twelve measurements (some with gaps), four counts and five categories."""
    random = np.random.default_rng(0)
    rows = 50_000
    first = 0
    options = {"delimiter": separator, "quoting_style": "none"}
    with path.open("wb") as file:
        while file.tell() < size:
            columns = {
                "order_id": np.arange(first, first + rows),
                "placed": np.datetime64("2020-01-01", "s") + random.integers(0, 10**8, rows),
            }
            for index in range(12):
                values = np.round(random.normal(0, 10.0 ** (index % 4), rows), 2 + index % 5)
                cells = pa.array(values, mask=random.random(rows) < 0.02 * (index % 3)).cast(pa.string())
                columns[f"measure{index}"] = pc.replace_substring(cells, ".", decimal)
            for index in range(4):
                columns[f"count{index}"] = random.integers(0, 10 ** (index + 1), rows)
            for index, levels in enumerate((2, 5, 12, 50, 1000)):
                names = pa.array([f"kind {level}" for level in range(levels)])
                columns[f"group{index}"] = names.take(random.integers(0, levels, rows))
            pyarrow.csv.write_csv(
                pa.table(columns), file, pyarrow.csv.WriteOptions(include_header=not first, **options)
            )
            first += rows
    return first


def peak_memory(process, stop, peaks):
    while not stop.wait(0.02):
        peaks.append(process.memory_info().rss)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("megabytes", type=int, nargs="?", default=1000)
    parser.add_argument("--style", choices=STYLES, default="plain")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(folder, workers=1) as server,
        server.client() as bp,
    ):
        path = Path(folder, "table.csv")
        process = psutil.Process(server.process.pid)
        rows = write_table(path, arguments.megabytes * 10**6, *STYLES[arguments.style])
        size = path.stat().st_size

        def upload():
            start = time.perf_counter()
            cpu = sum(process.cpu_times()[:2])
            dataset = bp.datasets.upload(path)
            spent = time.perf_counter() - start, sum(process.cpu_times()[:2]) - cpu
            assert dataset.row_count == rows
            bp.datasets.delete(dataset.name)
            return spent

        stop = threading.Event()
        peaks = [process.memory_info().rss]
        threading.Thread(target=peak_memory, args=(process, stop, peaks), daemon=True).start()
        alone = []
        ours = []
        for _ in range(arguments.rounds):
            command = [sys.executable, "-c", PARSE_ALONE, path, *STYLES[arguments.style]]
            alone.append([float(word) for word in subprocess.check_output(command).split()])
            ours.append(upload())
        stop.set()

    print(f"{size / 1e6:,.0f} MB, {rows:,} rows, {arguments.style}; medians of {arguments.rounds} rounds")
    for index, clock in enumerate(("elapsed", "CPU")):
        theirs, mine = (statistics.median(times[index] for times in side) for side in (alone, ours))
        print(f"{clock}: pyarrow alone {theirs:.2f} s, upload to ready {mine:.2f} s ({mine / theirs:.2f}x)")
    print(f"server's peak memory: {max(peaks) / 1e6:,.0f} MB ({max(peaks) / size:.2f}x the file)", end="")
    print(f", from {peaks[0] / 1e6:,.0f} MB")


if __name__ == "__main__":
    main()
