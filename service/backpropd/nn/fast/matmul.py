"""Matrix products. The first functions define them, and the rest pick the fastest method by size."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from backpropd.nn.fast.jit import Matrix, Vector, compiled_as, copy, kernel, short_loops, spliced, view
from backpropd.nn.fast.packed import LEFT, NEITHER, RIGHT, Packing, is_packed, packed_product
from backpropd.nn.fast.parallel import HELPERS, offer_core, shared
from backpropd.nn.fast.simd import (
    VECTOR_BYTES,
    adagrad_lanes,
    add_eight,
    add_four,
    add_sixteen,
    gemm,
    tiles,
    transpose_square,
)


class Scratch(NamedTuple):
    blas_from: int  # products of at least this many multiplications go to BLAS
    thread_pool: Vector  # the thread pool for large products
    spare: Vector  # space for a transposed matrix
    ones: Vector
    packing: Packing


class GradientSink(NamedTuple):
    """Where a backward pass puts scale · gradient: in place of `numbers`, or added to them."""

    numbers: Vector
    scale: float
    adds: bool


@spliced
def affine(x: Matrix, weights: Matrix, biases: Matrix, z: Matrix, scratch: Scratch) -> None:
    """z = x @ weights + biases."""
    if is_packed(len(x), weights.shape, scratch.packing):
        packed_product(x, weights, z, biases, 1.0, NEITHER, scratch.packing, scratch.thread_pool)
    else:
        product(x, weights, z, biases, 1.0, scratch.blas_from, scratch.thread_pool)


@spliced
def affine_backward(delta: Matrix, weights: Matrix, error: Matrix, scratch: Scratch) -> None:
    """error = delta @ weights.T."""
    if is_packed(len(delta), weights.shape, scratch.packing):
        nothing = view(error, 0, (0, 0))
        packed_product(delta, weights, error, nothing, 1.0, RIGHT, scratch.packing, scratch.thread_pool)
    else:
        product_transposed(delta, weights, error, scratch.spare, scratch.blas_from, scratch.thread_pool)


@spliced
def affine_gradient(
    x: Matrix, delta: Matrix, d_weights: Matrix, d_biases: Matrix, sink: GradientSink, scratch: Scratch
) -> None:
    """d_weights = x.T @ delta and d_biases = ones @ delta, each scaled and added as the sink says."""
    # `kept` has no rows unless the sink adds. A branch for that made steps on one sample up to 40% slower.
    if is_packed(len(x), d_weights.shape, scratch.packing):  # the biases follow the weights, as one more row
        both = view(d_weights, 0, (len(d_weights) + len(d_biases), delta.shape[1]))
        kept = view(both, 0, (len(both) * sink.adds, delta.shape[1]))
        packed_product(x, delta, both, kept, sink.scale, LEFT, scratch.packing, scratch.thread_pool)
    else:
        kept = view(d_weights, 0, (len(d_weights) * sink.adds, delta.shape[1]))
        product(x.T, delta, d_weights, kept, sink.scale, scratch.blas_from, scratch.thread_pool)
        kept = view(d_biases, 0, (len(d_biases) * sink.adds, delta.shape[1]))
        ones = view(scratch.ones, 0, (len(d_biases), len(delta)))
        product(ones, delta, d_biases, kept, sink.scale, 2**62, scratch.thread_pool)


def product(
    a: Matrix, b: Matrix, out: Matrix, plus: Matrix, scale: float, blas_from: int, pool: Vector
) -> None:
    """out = plus + scale·a·b. `plus` is `out` itself, one row for all rows, or no rows for nothing."""
    out[:] = scale * np.dot(a, b) + (plus if len(plus) else 0)


def product_transposed(
    a: Matrix, b: Matrix, out: Matrix, spare: Vector, blas_from: int, pool: Vector
) -> None:
    out[:] = np.dot(a, b.T)


def add_scaled(out: Vector, values: Vector, factor: float) -> None:
    out += factor * values


def adagrad(
    values: Vector, squares: Vector, errors: Vector, weight: float, rates: Vector, damping: float
) -> None:
    squares += (weight * errors) ** 2
    values -= rates * weight * errors / (np.sqrt(squares) + damping)


BLAS_FROM = 2**26 if VECTOR_BYTES else 2**9  # the size of product from which BLAS is quicker than tiles
_SHARED_FROM = 2**19  # from which more threads pay off
_LONG_FROM = 2**21  # from which a product is long enough to yield the core after it
_BLAS_BLOCK = 512  # rows or columns. Each block copies the other matrix again, so they are few.
_TINY = 16
_WIDEST = 4 if VECTOR_BYTES == 64 else 2  # 32 registers, or 16
_wide_tile = tiles(6, _WIDEST)
_double_tile = tiles(2 * _WIDEST, 2)
_single_tile = tiles(8, 1)
_wide_row = tiles(1, 4)
_single_row = tiles(1, 1)


@compiled_as(product)
def _product(a: Any, b: Any, out: Any, plus: Any, scale: Any, blas_from: Any, pool: Any) -> Any:
    def choose(
        a: Matrix, b: Matrix, out: Matrix, plus: Matrix, scale: float, blas_from: int, pool: Vector
    ) -> None:
        short_loops()
        size = out.size * a.shape[1]
        factor = out.dtype.type(scale)
        if size <= _TINY or (size < blas_from and not VECTOR_BYTES):
            _by_elements(a, b, out, plus, factor)
        elif size < blas_from:
            _by_tiles(a, b, out, plus, factor, pool)
        else:
            if len(plus) == 1:
                for row in range(len(out)):
                    copy(plus[0], out[row])
            _by_blas(a, b, out, factor, min(len(plus), 1), pool)

    return choose


@spliced
def _by_elements(a: Matrix, b: Matrix, out: Matrix, plus: Matrix, scale: float) -> None:
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            total = out.dtype.type(0)
            for k in range(a.shape[1]):
                total += a[i, k] * b[k, j]
            out[i, j] = scale * total + plus[min(i, len(plus) - 1), j] if len(plus) else scale * total


@spliced
def _by_blas(a: Matrix, b: Matrix, out: Matrix, scale: float, keep: int, pool: Vector) -> None:
    # BLAS's rounding depends on the shape, so it gets the same blocks on any number of threads.
    side = max(out.shape[0], out.shape[1])
    blocks = max(2, side // _BLAS_BLOCK) if out.size * a.shape[1] >= 16 * _SHARED_FROM and side > 1 else 1
    _blas_blocks(pool, blocks, (a, b, out, scale, out.dtype.type(keep), blocks))


@shared
def _blas_blocks(task: Sequence[Any], block: int) -> None:
    a, b, out, scale, keep, blocks = task[0]
    rows, columns = out.shape
    side = max(rows, columns)
    first, end = side * block // blocks, side * (block + 1) // blocks
    part = (first, end - first, 0, columns) if rows > columns else (0, rows, first, end - first)
    gemm(a, b, out, scale, keep, part)


@spliced
def _by_tiles(a: Matrix, b: Matrix, out: Matrix, plus: Matrix, scale: float, pool: Vector) -> None:
    width = out.shape[1]
    blocks = 1
    if out.size * a.shape[1] >= _SHARED_FROM and pool[HELPERS]:
        width = 4 * VECTOR_BYTES // out.itemsize  # whole tiles of every kind
        blocks = (out.shape[1] + width - 1) // width
    _tile_blocks(pool, blocks, (a, b, out, plus, scale, width))
    if out.size * a.shape[1] >= _LONG_FROM:
        offer_core(pool)


@shared
def _tile_blocks(task: Sequence[Any], block: int) -> None:
    a, b, out, plus, scale, width = task[0]
    rows, columns = out.shape
    lanes = VECTOR_BYTES // out.itemsize
    column = block * width
    while column < min(columns, (block + 1) * width):
        left = columns - column
        if rows == 1 and left > 3 * lanes:
            _wide_row(a, b, out, plus, scale, 0, column)
            column += 4 * lanes
        elif rows == 1:
            _single_row(a, b, out, plus, scale, 0, column)
            column += lanes
        elif left > (_WIDEST - 1) * lanes:
            for row in range(0, rows, 6):
                _wide_tile(a, b, out, plus, scale, row, column)
            column += _WIDEST * lanes
        elif left > lanes:
            for row in range(0, rows, 2 * _WIDEST):
                _double_tile(a, b, out, plus, scale, row, column)
            column += 2 * lanes
        else:
            for row in range(0, rows, 8):
                _single_tile(a, b, out, plus, scale, row, column)
            column += lanes


@compiled_as(product_transposed)
def _product_transposed(a: Any, b: Any, out: Any, spare: Any, blas_from: Any, pool: Any) -> Any:
    def choose(a: Matrix, b: Matrix, out: Matrix, spare: Vector, blas_from: int, pool: Vector) -> None:
        short_loops()
        size = out.size * a.shape[1]
        if size >= blas_from:
            _by_blas(a, b.T, out, out.dtype.type(1), 0, pool)
        elif size <= _TINY:
            _by_elements(a, b.T, out, view(out, 0, (0, 0)), out.dtype.type(1))
        elif len(a) == 1 or not VECTOR_BYTES:
            _by_dots(a, b, out)
        else:
            transposed = view(spare, 0, (b.shape[1], b.shape[0]))
            _transpose(b, transposed)
            _by_tiles(a, transposed, out, view(out, 0, (0, 0)), out.dtype.type(1), pool)

    return choose


@kernel
def _by_dots(a: Matrix, b: Matrix, out: Matrix) -> None:
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            total = out.dtype.type(0)
            for k in range(a.shape[1]):
                total += a[i, k] * b[j, k]
            out[i, j] = total


@kernel
def _transpose(source: Matrix, out: Matrix) -> None:
    lanes = VECTOR_BYTES // out.itemsize
    for row in range(0, source.shape[0], lanes):
        for column in range(0, source.shape[1], lanes):
            transpose_square(source, out, row, column)


@compiled_as(add_scaled)
def _add_scaled(out: Any, values: Any, factor: Any) -> Any:
    def choose(out: Vector, values: Vector, factor: float) -> None:
        short_loops()
        if len(out) == 4:  # the usual embeddings
            add_four(out, values, factor)
        elif len(out) == 8:
            add_eight(out, values, factor)
        elif len(out) == 16:  # and the usual term
            add_sixteen(out, values, factor)
        else:
            _add_many(out, values, out.dtype.type(factor))

    return choose


@kernel
def _add_many(out: Vector, values: Vector, factor: float) -> None:
    for i in range(len(out)):
        out[i] += factor * values[i]


@compiled_as(adagrad)
def _adagrad(values: Any, squares: Any, errors: Any, weight: Any, rates: Any, damping: Any) -> Any:
    def by_lanes(
        values: Vector, squares: Vector, errors: Vector, weight: float, rates: Vector, damping: float
    ) -> None:
        for start in range(0, len(values), 16):
            adagrad_lanes(values, squares, errors, rates, weight, damping, start)

    return by_lanes
