"""A large CSV file from upload to ready, beside the parsing library alone and the same table as Parquet.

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
import pyarrow.parquet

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


def orders(random, first, rows):
    """An id, a timestamp, twelve measurements (some with gaps), four counts and five categories."""
    columns = {
        "order_id": np.arange(first, first + rows),
        "placed": np.datetime64("2020-01-01", "s") + random.integers(0, 10**8, rows),
    }
    for index in range(12):
        values = np.round(random.normal(0, 10.0 ** (index % 4), rows), 2 + index % 5)
        columns[f"measure{index}"] = pa.array(values, mask=random.random(rows) < 0.02 * (index % 3))
    for index in range(4):
        columns[f"count{index}"] = random.integers(0, 10 ** (index + 1), rows)
    for index, levels in enumerate((2, 5, 12, 50, 1000)):
        names = pa.array([f"kind {level}" for level in range(levels)])
        columns[f"group{index}"] = names.take(random.integers(0, levels, rows))
    return pa.table(columns)


def write_table(path, size, separator, decimal):
    """As CSV of that size, and beside it as Parquet. Returns the number of rows."""
    random = np.random.default_rng(0)
    options = {"delimiter": separator, "quoting_style": "none"}
    tables = []
    with path.open("wb") as file:
        while file.tell() < size:
            tables.append(table := orders(random, 50_000 * len(tables), 50_000))
            cells = [
                pc.replace_substring(column.cast(pa.string()), ".", decimal)
                if column.type == "double"
                else column
                for column in table.columns
            ]
            written = pyarrow.csv.WriteOptions(include_header=len(tables) == 1, **options)
            pyarrow.csv.write_csv(pa.table(cells, table.column_names), file, written)
    pyarrow.parquet.write_table(pa.concat_tables(tables), path.with_suffix(".parquet"))
    return 50_000 * len(tables)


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

        def upload(path):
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
        parquet = []
        for _ in range(arguments.rounds):
            command = [sys.executable, "-c", PARSE_ALONE, path, *STYLES[arguments.style]]
            alone.append([float(word) for word in subprocess.check_output(command).split()])
            ours.append(upload(path))
            parquet.append(upload(path.with_suffix(".parquet")))
        stop.set()

    print(f"{size / 1e6:,.0f} MB, {rows:,} rows, {arguments.style}; medians of {arguments.rounds} rounds")
    for index, clock in enumerate(("elapsed", "CPU")):
        theirs, mine = (statistics.median(times[index] for times in side) for side in (alone, ours))
        print(f"{clock}: pyarrow alone {theirs:.2f} s, upload to ready {mine:.2f} s ({mine / theirs:.2f}x)")
        typed = statistics.median(times[index] for times in parquet)
        print(f"{clock}: as Parquet {typed:.2f} s ({typed / mine:.2f}x the CSV file's)")
    print(f"server's peak memory: {max(peaks) / 1e6:,.0f} MB ({max(peaks) / size:.2f}x the file)", end="")
    print(f", from {peaks[0] / 1e6:,.0f} MB")


if __name__ == "__main__":
    main()
