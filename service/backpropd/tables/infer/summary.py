"""The summary of a column that users see: its range, histogram and commonest values."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array

MAX_DISTINCT = 1001
_SHOWN = 20
_STEPS = np.arange(1, _SHOWN) / _SHOWN
_TILE_COLUMNS = 64
_TILE_ROWS = 512


def describe_numbers(name: str, kind: pb.ColumnKind, ordered: Array) -> tuple[pb.Column, int]:
    """The summary of sorted values, and exactly how many different ones there are."""
    present = ordered[: ordered.searchsorted(ordered.dtype.type(np.nan))]
    column = pb.Column(name=name, kind=kind, missing=len(ordered) - len(present))
    if not len(present):
        return column, 0
    low, high = float(present[0]), float(present[-1])
    changes = present[1:] != present[:-1]
    distinct = int(np.count_nonzero(changes)) + 1
    column.minimum = low
    column.maximum = high
    column.distinct = min(distinct, MAX_DISTINCT)
    scaled = max(-low, high) > 1e290  # the sum would overflow
    total = (present / len(present) if scaled else present).sum(dtype=np.float64)
    column.mean = min(max(total if scaled else total / len(present), low), high)
    column.whole = low.is_integer() and high.is_integer() and _all_whole(present, changes, distinct)
    edges = low * (1 - _STEPS) + high * _STEPS
    starts = [0, *present.searchsorted(edges.astype(present.dtype)).tolist(), len(present)]
    counts = [max(after - before, 0) for before, after in pairwise(starts)]
    column.counts.extend(counts if low < high else [len(present)] + [0] * (_SHOWN - 1))
    return column, distinct


def _all_whole(ordered: Array, changes: Array, distinct: int) -> bool:
    values = ordered[1:][changes] if 8 * distinct < len(ordered) else ordered
    parts = (values[start : start + 2**16] for start in range(0, len(values), 2**16))
    return all((part == np.floor(part)).all() for part in parts)


def fits_float32(values: Array) -> bool:
    """Whether float32 holds every value exactly."""
    with np.errstate(over="ignore"):
        return values.dtype == np.float32 or all(
            bool(((part.astype(np.float32) == part) | (part != part)).all()) for part in (values[:64], values)
        )


def describe_matrix(matrix: Array, names: Sequence[str]) -> Iterator[pb.Column]:
    """Columns are gathered a tile at a time, since one alone would touch every cache line of the matrix."""
    tile = np.empty((min(_TILE_COLUMNS, len(names)), len(matrix)), matrix.dtype)
    for first in range(0, len(names), _TILE_COLUMNS):
        columns = matrix[:, first : first + _TILE_COLUMNS]
        gathered = tile[: columns.shape[1]]
        for row in range(0, len(matrix), _TILE_ROWS):
            gathered[:, row : row + _TILE_ROWS] = columns[row : row + _TILE_ROWS].T
        gathered.sort(axis=1)
        for name, ordered in zip(names[first:], gathered, strict=False):
            yield describe_numbers(name, pb.COLUMN_KIND_NUMBER, ordered)[0]


def describe_levels(field: pb.Field, counts: Array, rows: int) -> pb.Column:
    commonest = np.argsort(-counts, kind="stable")[: min(_SHOWN, int(np.count_nonzero(counts)))].tolist()
    return pb.Column(
        name=field.name,
        kind=field.kind,
        missing=rows - int(counts.sum()),
        distinct=int(np.count_nonzero(counts)),
        levels=[field.levels[code] for code in commonest],
        counts=counts[commonest].tolist(),
    )
