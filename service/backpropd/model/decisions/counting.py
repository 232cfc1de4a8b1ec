"""Kernels that bin and count live rows. In NumPy, the overhead per call would slow a one-row answer."""

import contextlib
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numba
import numpy as np

from backprop.wire import Array
from backpropd.nn.fast.jit import OPTIONS, kernel

BINS = 16  # in each histogram. The first counts blanks.
BLANK, BELOW, ABOVE = range(3)
GROUP = -3  # at the end of a row of `common`: a bin that some of the other codes share


@kernel
def assign_bins(numbers: Array, edges: Array, codes: Array, common: Array, bins: Array) -> None:
    """Fills `bins`, [rows, numbers and then codes].

    A number's bin is 1 plus the count of edges at or below it. A common code's bin is 2 plus its index in
    `common`. Other known codes are dealt into the bins of GROUP, if there are any. Any code left has bin 1.
    """
    for row in range(len(numbers)):
        for j in range(len(edges)):
            x = numbers[row, j]
            found = 1
            for k in range(BINS - 2):
                found += edges[j, k] <= x
            bins[row, j] = 0 if np.isnan(x) else found
        for j in range(len(common)):
            code = codes[row, j]
            found = 1
            groups = 0
            for k in range(BINS - 2):
                groups += common[j, k] == GROUP
                if common[j, k] == code:
                    found = k + 2
            if found == 1 and groups and code >= 0:
                found = BINS - 1 - code % groups
            bins[row, len(edges) + j] = 0 if code == -1 else found


@kernel
def add_counts(bins: Array, into: Array) -> None:
    """Adds the rows to `into`, which has BINS counts for each histogram."""
    rows, histograms = bins.shape
    for row in range(rows):
        for j in range(histograms):
            into[j * BINS + bins[row, j]] += 1


def count(
    numbers: Array,
    codes: Array,
    answers: Array,
    labels: Array,
    edges: Array,
    common: Array,
    bins: Array,
    into: Array,
) -> None:
    """`assign_bins` for the inputs and for the answers, and then `add_counts`."""
    width = numbers.shape[1]
    depth = codes.shape[1]
    assign_bins(numbers, edges[:width], codes, common[:depth], bins)
    assign_bins(answers, edges[width:], labels, common[depth:], bins[:, width + depth :])
    add_counts(bins, into)


def may_have_outliers(numbers: Array, codes: Array, limits: Array) -> bool:
    """Whether any number is beyond its limits, or any blank may be unexpected. `limits` is [histograms, 3].

    A blank is unexpected if its limit is 0, or if all rows are blank and there are at least `limit` of them.
    """
    rows, width = numbers.shape
    found = False
    for row in range(rows):
        enough = rows if row == 0 else 0
        for j in range(width):
            x = numbers[row, j]
            found |= (x < limits[j, BELOW]) | (x >= limits[j, ABOVE])
            found |= np.isnan(x) & (limits[j, BLANK] <= enough)
        for j in range(codes.shape[1]):
            found |= (codes[row, j] == -1) & (limits[width + j, BLANK] <= enough)
    return found


class Kernels(NamedTuple):
    assign_bins: Callable[..., None]
    add_counts: Callable[..., None]
    count_rows: Callable[..., None]
    may_have_outliers: Callable[[Array, Array, Array], bool]


@cache
def kernels() -> Kernels:
    """Compiles them for arrays of any layout, or loads them from the cache, so no later call compiles."""
    if numba.config.DISABLE_JIT:
        return Kernels(assign_bins, add_counts, count, may_have_outliers)

    def readonly_matrix(dtype: Any) -> Any:
        return numba.types.Array(dtype, 2, "A", readonly=True)

    floats = (readonly_matrix(numba.float32), readonly_matrix(numba.float64))
    codes = readonly_matrix(numba.int32)
    table = numba.float64[:, ::1]
    indexes = numba.int32[:, ::1]
    bins = numba.uint8[:, :]
    counts = numba.int64[:]
    return Kernels(
        _compiled(assign_bins, [(numbers, table, codes, indexes, bins) for numbers in floats]),
        _compiled(add_counts, [(bins, counts)]),
        _compiled(
            count, [(x, codes, y, codes, table, indexes, bins, counts) for x in floats for y in floats]
        ),
        _compiled(may_have_outliers, [(numbers, codes, table) for numbers in floats]),
    )


def _compiled(function: Callable[..., Any], signatures: list[tuple[Any, ...]]) -> Any:
    dispatcher = numba.njit(no_cfunc_wrapper=True, **OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # no folder is writable: compile at every start
        dispatcher.enable_caching()
    for signature in signatures:
        dispatcher.compile(signature)
    dispatcher.disable_compile()
    return dispatcher
