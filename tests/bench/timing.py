"""What benchmarks share: interleaved rounds, CPU clocks and printed tables."""

import contextlib
import statistics
import time
import warnings
from functools import partial

import psutil

import backprop

warnings.simplefilter("ignore", backprop.ModelWarning)  # a model that is only timed may be poor


def interleave(contenders, rounds=3, clock=time.perf_counter, summary=statistics.median):
    """The seconds that each function of the dict takes. They take turns, so that drift hits all alike."""
    seconds = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, run in contenders.items():
            start = clock()
            run()
            seconds[name].append(clock() - start)
    return {name: summary(times) for name, times in seconds.items()}


def each_stored_anew(bp, *uploads):
    """Each upload deletes its dataset again, or the next would find the table already stored."""

    def then_delete(upload):
        upload()
        bp.datasets.delete(bp.datasets.list(limit=1)[0])

    return [upload and partial(then_delete, upload) for upload in uploads]


def cpu_seconds():
    """The CPU time of this process and of all that it has started, such as a server and its workers."""
    total = time.process_time()
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            total += sum(child.cpu_times()[:2])
    return total


def print_table(headings, rows):
    """Prints Markdown, aligned for a terminal. Floats get three significant digits, and None a dash."""
    lines = [list(headings), *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        print("|", " | ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)), "|")
    print(flush=True)


def _cell(value):
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:#.3g}"
    return "–" if value is None else str(value)
