"""The engine without the service: python -m tests.bench.engine [PART ...]

The parts are variants, products, categories, samples, threads, predict, rows and compile. All run by default.
"""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import pairwise
from multiprocessing import get_context
from pathlib import Path
from resource import RUSAGE_SELF, getrusage

import numpy as np
from threadpoolctl import threadpool_limits

from backprop import v1 as pb
from backprop.wire import Cells, Texts
from backpropd.config.limits import Limits
from backpropd.tables import read_cells
from backpropd.tables.frame import Frame
from backpropd.training import Trainer, resolve_spec, warm_up
from tests.bench.timing import interleave, print_table

RANDOM = np.random.default_rng(0)
PLAIN = {"preset": pb.PRESET_PLAIN, "task": pb.TASK_MULTICLASS}


def table(rows, numbers, classes, categories=0, levels=0):
    x = RANDOM.standard_normal((rows, numbers), np.float32)
    names = [f"level {level}" for level in range(levels)]
    columns = [(f"c{i}", Texts(RANDOM.integers(0, levels, rows, np.int32), names)) for i in range(categories)]
    kinds = {name: pb.COLUMN_KIND_CATEGORY for name, _ in columns}
    cells = Cells(x, [*columns, ("y", RANDOM.permutation(rows) % classes)])
    return read_cells([cells], pb.ReadOptions(targets=["y"], kinds=kinds), Limits())


def trainer(reading, on_threads=1, **options):
    dataset = pb.Dataset(row_count=reading.frame.row_count, columns=reading.columns)
    spec = resolve_spec(
        pb.TrainingSpec(**{"targets": ["y"], "epochs": 10**6} | options), dataset, Limits()
    ).spec
    return Trainer(spec, reading.frame, threads=on_threads)


def seconds_a_row(trainers, clock=time.process_time, rounds=7, seconds=0.1):
    """Each trainer's best round, of rounds in which they take turns."""

    def rows_done(one):
        progress = one.progress()
        return progress.rows_per_second * progress.seconds

    best = dict.fromkeys(trainers, np.inf)
    for _ in range(rounds):
        for name, one in trainers.items():
            rows, start = rows_done(one), clock()
            one.advance(seconds)
            best[name] = min(best[name], (clock() - start) / (rows_done(one) - rows))
    return best


def variants():
    options = {
        name: {"activation": f"ACTIVATION_{name.upper()}"}
        for name in ("relu", "sigmoid", "tanh", "leaky_relu")
    }
    options |= {
        name: {"optimizer": f"OPTIMIZER_{name.upper()}"} for name in ("sgd", "momentum", "nesterov", "adamw")
    }
    options |= {"dropout": {"dropout": 0.2}, "clipping": {"clip_norm": 1}}
    columns = []
    for inputs, hidden, batch in [(64, [128], 32), (100, [256, 256], 256)]:
        common, reading = PLAIN | {"hidden": hidden, "batch_size": batch}, table(8192, inputs, 10)
        times = seconds_a_row({name: trainer(reading, **common, **more) for name, more in options.items()})
        # The same products: a last hidden layer of 1,000 ReLUs, whose single output adds under 1% to them.
        softmax = trainer(table(8192, inputs, 1000), **common)
        rectified = trainer(reading, **common | {"task": pb.TASK_REGRESSION, "hidden": [*hidden, 1000]})
        wide = seconds_a_row({"softmax": softmax, "relu": rectified})
        columns.append([*(each / times["relu"] for each in times.values()), wide["softmax"] / wide["relu"]])
    rows = list(zip([*options, "softmax over 1,000 classes"], *columns, strict=True))
    print_table(
        ["Step time over ReLU + Adam's", "64-128-10, batch 32", "100-256-256-10, batch 256"], rows[1:]
    )


def products():
    rows = []
    for sizes, batch in [((100, 256, 256, 2), 256), ((784, 256, 128, 10), 128), ((784, 1024, 1024, 10), 512)]:
        reading, options = (
            table(8192, sizes[0], sizes[-1]),
            PLAIN | {"hidden": sizes[1:-1], "batch_size": batch},
        )
        both = {
            dtype: trainer(reading, **options, dtype=dtype) for dtype in ("DTYPE_FLOAT32", "DTYPE_BFLOAT16")
        }
        calls = []
        for index, (n, m) in enumerate(pairwise(sizes)):
            x, w, y = (
                RANDOM.standard_normal(shape, np.float32) for shape in [(batch, n), (n, m), (batch, m)]
            )
            calls += [(x, w, y.copy()), (x.T, y, w.copy()), (y, w.T, x.copy())][: 3 if index else 2]
        steps, bare = np.full(2, np.inf), np.inf
        for _ in range(7):
            steps = np.minimum(steps, [*seconds_a_row(both, rounds=1, seconds=0.2).values()])
            with threadpool_limits(1):
                dots = {"": lambda calls=calls: [np.dot(*call) for call in calls]}
                bare = min(bare, interleave(dots, 8, time.process_time)[""])
        rows.append([f"{'-'.join(map(str, sizes))}, {batch}", *(steps * batch * 1e6), bare * 1e6])
    print_table(["Network, batch", "Step, µs", "In bfloat16", "Its products alone by np.dot"], rows)


def categories():
    readings = {levels: table(200_000, 4, 2, categories=4, levels=levels) for levels in (10, 1000, 50_000)}
    columns = []
    for preset in (pb.PRESET_PLAIN, pb.PRESET_AUTO):
        trainers = {levels: trainer(reading, preset=preset) for levels, reading in readings.items()}
        columns.append([1e6 * seconds for seconds in seconds_a_row(trainers).values()])
    print_table(
        ["Categories in each of 4 columns", "plain, µs a row", "auto"], zip(readings, *columns, strict=True)
    )


def samples():
    rows = []
    for inputs, hidden, classes in [(2, 2, 2), (64, 32, 10), (784, 128, 10)]:
        reading, common = table(4096, inputs, classes), {"preset": pb.PRESET_TEXTBOOK, "hidden": [hidden]}
        times = seconds_a_row(
            {dtype: trainer(reading, **common, dtype=dtype) for dtype in ("DTYPE_FLOAT64", "DTYPE_FLOAT32")}
        )
        rows.append(
            [f"{inputs}-{hidden}-{classes if classes > 2 else 1}", *(1e6 * each for each in times.values())]
        )
    print_table(["One-sample SGD", "float64, µs a sample", "float32"], rows)


def threads():
    jobs = {
        "100-256-256-2, batch 256": (
            table(8192, 100, 2),
            PLAIN | {"hidden": [256, 256], "batch_size": 256},
        ),
        "784-256-128-10, batch 128": (
            table(8192, 784, 10),
            PLAIN | {"hidden": [256, 128], "batch_size": 128},
        ),
        "784-1024-1024-10, batch 512": (
            table(8192, 784, 10),
            PLAIN | {"hidden": [1024, 1024], "batch_size": 512},
        ),
        "auto on 20,000 × 20": (table(20_000, 20, 2), {}),
    }
    rows = []
    for name, (reading, options) in jobs.items():
        trainers = {count: trainer(reading, count, **options) for count in (1, 2)}
        times = seconds_a_row(trainers, time.perf_counter, seconds=0.4)
        rows.append([name, times[1] / times[2]])
    print_table(["Job", "Two threads over one"], rows)


def predict():
    reading, rows = table(1000, 64, 10), []
    for name, options in [("64-128-10", PLAIN | {"hidden": [128]}), ("auto on 64 numbers", {})]:
        model, frame = trainer(reading, **options).finish().model, reading.frame
        times = []
        for count, calls in [(1, 2000), (1000, 10)]:
            batch = Frame(
                model.signature.inputs, frame.numbers[:count, :64].astype(np.float32), frame.codes[:count]
            )
            times.append(1e6 * interleave({"": partial(model.predict, batch)}, calls)[""])
        rows.append([name, *times])
    print_table(["Model", "One row, µs", "1,000 rows, µs"], rows)


def _train_mapped(path, count):
    """In a new process, as a worker does it: seconds, and the peak memory in MB."""
    warm_up()
    numbers = np.load(path, mmap_mode="r")[:count]
    names = [*map(str, range(50)), "y"]
    fields = [pb.Field(name=name, kind=pb.COLUMN_KIND_NUMBER, position=i) for i, name in enumerate(names)]
    columns = [pb.Column(name=name, kind=pb.COLUMN_KIND_NUMBER, distinct=1001) for name in names]
    options = pb.TrainingSpec(targets=["y"], epochs=1, batch_size=256, hidden=[64], members=2)
    planned = resolve_spec(options, pb.Dataset(row_count=count, columns=columns), Limits())
    start = time.process_time()
    one = Trainer(planned.spec, Frame(fields, numbers, np.zeros((count, 0), np.int32)), threads=1)
    while not one.done:
        one.advance(1)
    one.checkpoint(), one.finish()
    peak = getrusage(RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return time.process_time() - start, peak / 1e6, planned.memory_bytes / 1e6


def _write_table(path, count):
    numbers = np.lib.format.open_memmap(path, "w+", np.float32, (count, 51))
    RANDOM.standard_normal(dtype=np.float32, out=numbers)


def rows():
    lines = []
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool,
    ):
        path = Path(folder) / "table.npy"
        pool.submit(_write_table, path, 5_000_000).result()
        for count in (500_000, 5_000_000):
            seconds, *memory = pool.submit(_train_mapped, path, count).result()
            lines.append([f"{count:,}", seconds / count * 1e6, *memory, 1.5 * count * 51 * 4 / 1e6 + 400])
    print_table(
        ["Rows × 50 columns, one epoch", "µs a row", "Peak MB", "Estimated", "1.5 × table + 400"], lines
    )


def first_compile():
    code = "import timeit, backpropd.training as t; print(timeit.timeit(t.warm_up, number=1))"
    with tempfile.TemporaryDirectory() as cache:
        run = partial(
            subprocess.check_output, [sys.executable, "-c", code], env=os.environ | {"NUMBA_CACHE_DIR": cache}
        )
        print_table(
            ["All kernels", "Seconds"], [["Compiled", float(run())], ["Loaded from the cache", float(run())]]
        )


PARTS = {part.__name__: part for part in (rows, variants, products, categories, samples, threads, predict)}
PARTS["compile"] = first_compile

if __name__ == "__main__":
    warm_up()
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
