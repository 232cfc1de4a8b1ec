"""Joins columns into the row-major blocks of a frame, and reduces such blocks."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from backprop.wire import Array

_LONG_ROW = 512


def side_by_side(vectors: Sequence[Array], rows: int, dtype: Any) -> Array:
    if (whole := _as_one_block(vectors, dtype)) is not None:
        return whole
    block = np.empty((rows, len(vectors)), dtype)
    step = max(256, 2**16 // max(len(vectors), 1))  # a slab that stays in cache while its columns are filled
    for start in range(0, rows if vectors else 0, step):
        block[start : start + step] = np.array([vector[start : start + step] for vector in vectors]).T
    return block


def _as_one_block(vectors: Sequence[Array], dtype: Any) -> Array | None:
    """A view without a copy, if the vectors are adjacent columns of one array, in order."""
    if not vectors or vectors[0].base is None:
        return None
    first = vectors[0]
    size = np.dtype(dtype).itemsize
    start = first.ctypes.data
    stride = size * len(vectors)
    if all(
        (vector.ctypes.data, vector.strides, vector.dtype) == (start + index * size, (stride,), dtype)
        and vector.base is first.base
        for index, vector in enumerate(vectors)
    ):
        return np.lib.stride_tricks.as_strided(
            first, (len(first), len(vectors)), (stride, size), writeable=False
        )
    return None


def reduce_columns(reduction: np.ufunc, matrix: Array) -> Array:
    """`reduction.reduce(matrix)`. Short rows are joined first, as NumPy is slow on many short loops."""
    (rows, width) = matrix.shape
    together = _LONG_ROW // max(1, matrix.shape[1])
    if together > 1 and width and rows >= 4 * together and matrix.flags.c_contiguous:
        whole = rows - rows % together
        joined = reduction.reduce(matrix[:whole].reshape(-1, together * width))
        matrix = np.concatenate([joined.reshape(together, width), matrix[whole:]])
    return np.asarray(reduction.reduce(matrix))
