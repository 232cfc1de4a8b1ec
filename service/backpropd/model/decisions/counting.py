"""The kernels that watch live rows. NumPy's many calls would slow a one-row answer."""

import contextlib
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numba
import numpy as np

from backprop.wire import Array
from backpropd.nn.fast.jit import OPTIONS, kernel

BINS = 16  # of each channel. The first counts blanks.
BLANK, BELOW, ABOVE = range(3)


@kernel
def place(numbers: Array, edges: Array, codes: Array, common: Array, bins: Array) -> None:
    """Fills `bins`, [rows, numbers and then codes].

    A number's bin is 1 and the count of its edges at or below it. A code's is 2 and its place among the
    common ones, or 1 if it is not there.
    """
    for row in range(len(numbers)):
        for j in range(len(edges)):
            x, found = numbers[row, j], 1
            for k in range(BINS - 2):
                found += edges[j, k] <= x
            bins[row, j] = 0 if np.isnan(x) else found
        for j in range(len(common)):
            found = 1
            for k in range(BINS - 2):
                if common[j, k] == codes[row, j]:
                    found = k + 2
            bins[row, len(edges) + j] = 0 if codes[row, j] == -1 else found


@kernel
def tally(bins: Array, places: Array, layout: Array, into: Array) -> None:
    """Adds the rows to `into`: BINS counts for each channel, and then the tables of `Pairs`."""
    rows, channels = bins.shape
    for row in range(rows):
        for j in range(channels):
            into[j * BINS + bins[row, j]] += 1
        for pair in range(len(layout)):
            first, second, start, width = layout[pair, 0], layout[pair, 1], layout[pair, 2], layout[pair, 4]
            down, across = places[first, bins[row, first]], places[second, bins[row, second]]
            if down >= 0 and across >= 0:
                into[channels * BINS + start + down * width + across] += 1


def count(
    numbers: Array,
    codes: Array,
    answers: Array,
    labels: Array,
    edges: Array,
    common: Array,
    places: Array,
    layout: Array,
    bins: Array,
    into: Array,
) -> None:
    """`place` for the inputs and for the answers, and then `tally`."""
    width, depth = numbers.shape[1], codes.shape[1]
    place(numbers, edges[:width], codes, common[:depth], bins)
    place(answers, edges[width:], labels, common[depth:], bins[:, width + depth :])
    tally(bins, places, layout, into)


def may_stray(numbers: Array, codes: Array, limits: Array) -> bool:
    """Whether a number is beyond its limits, or a blank may be telling. `limits` is [channels, 3].

    A blank is telling where its limit is 0, or where all rows are blank and at least that many.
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
    place: Callable[..., None]
    tally: Callable[..., None]
    count_rows: Callable[..., None]
    may_stray: Callable[[Array, Array, Array], bool]


@cache
def kernels() -> Kernels:
    """Compiled, or loaded from Numba's cache, for frames of any layout: no call compiles another form."""
    if numba.config.DISABLE_JIT:
        return Kernels(place, tally, count, may_stray)

    def given(dtype: Any) -> Any:
        return numba.types.Array(dtype, 2, "A", readonly=True)

    floats, codes = (given(numba.float32), given(numba.float64)), given(numba.int32)
    table, indexes, bins = numba.float64[:, ::1], numba.int32[:, ::1], numba.uint8[:, :]
    rest = indexes, indexes, bins, numba.int64[:]
    return Kernels(
        _compiled(place, [(numbers, table, codes, indexes, bins) for numbers in floats]),
        _compiled(tally, [(bins, indexes, indexes, numba.int64[:])]),
        _compiled(count, [(x, codes, y, codes, table, indexes, *rest) for x in floats for y in floats]),
        _compiled(may_stray, [(numbers, codes, table) for numbers in floats]),
    )


def _compiled(function: Callable[..., Any], signatures: list[tuple[Any, ...]]) -> Any:
    dispatcher = numba.njit(no_cfunc_wrapper=True, **OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # no folder is writable: compile at every start
        dispatcher.enable_caching()
    for signature in signatures:
        dispatcher.compile(signature)
    dispatcher.disable_compile()
    return dispatcher
