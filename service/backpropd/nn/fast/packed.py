"""The large products of training, in float32 or bfloat16, on processors with AVX-512.

For out = a·b, a is copied into rows of `words`, and b into one panel of 64 columns at a time, which stays in
the cache while all rows pass over it. The copies round to bfloat16 and undo any transposition. One thread
adds up each sum, in order, so the number of threads changes no bit.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.typing import DTypeLike

from backpropd.nn.fast.jit import (
    DTYPES,
    Array,
    Matrix,
    Vector,
    entry,
    inlined,
    short_loops,
    view,
    zeros,
)
from backpropd.nn.fast.parallel import HELPERS, address_of, call, shared
from backpropd.nn.fast.words import HAS_BFLOAT16, HAS_WORDS, LANES, PANEL, TWO_ONES, packer, panel_tiles

# A product of fewer multiplications, or with a shorter side, gains less than the copies cost.
_MIN_PRODUCTS = 2**26
_MIN_PRODUCTS_IN_BFLOAT16 = 2**17
_MIN_SIDE = 24
_DEPTH = 1024  # words of a panel at once: 256 KB
_ROWS = 256  # of a, in one block of its copying. Fewer would read aᵀ in runs too short for the memory.
_NEVER = 2**62


class Packing(NamedTuple):
    min_products: int  # multiplications in a product that is packed
    per_word: int  # numbers: 2 in bfloat16, or 1
    code: int  # the address of `_multiply`
    left: Vector  # space for a
    panels: Vector  # and for b


class _Product(NamedTuple):
    a: Matrix  # as they lie in memory
    b: Matrix
    out: Matrix
    plus: Matrix
    scale: float
    transposed: int  # NEITHER, LEFT or RIGHT
    packing: Packing
    pool: Vector


NEITHER, LEFT, RIGHT = range(3)


def new_packing(
    layers: Array, rows: int, dtype: DTypeLike, bfloat16: bool, min_products: int | None
) -> Packing:
    """For the products of these layers, with up to `rows` rows. Without bfloat16, they are in float32."""
    per_word = 2 if bfloat16 and HAS_BFLOAT16 else 1
    nothing = zeros(0, dtype)
    min_products = min_products or (_MIN_PRODUCTS_IN_BFLOAT16 if per_word == 2 else _MIN_PRODUCTS)
    packing = Packing(min_products, per_word, 0, nothing, nothing)
    shapes = [shape for shape in layers[["inputs", "neurons"]].tolist() if is_packed(rows, shape, packing)]
    if not (shapes and HAS_WORDS and dtype == DTYPES[0]):
        return packing._replace(min_products=_NEVER)
    left = _rounded_up(max(map(max, shapes)) + 1, LANES) * _rounded_up(rows, LANES)
    panels = max(
        _rounded_up(columns, PANEL) * _panel_depth(depth)
        for inputs, neurons in shapes
        for depth, columns in ((inputs, neurons), (neurons, inputs), (rows, neurons))
    )
    return Packing(min_products, per_word, load_products(), zeros(left, dtype), zeros(panels, dtype))


@inlined
def is_packed(rows: int, shape: tuple[int, ...], packing: Packing) -> bool:
    """Whether a layer's three products are large enough to pack."""
    return (
        rows >= _MIN_SIDE  # tested first, to keep steps on one sample fast
        and min(shape[0], shape[1]) >= _MIN_SIDE
        and rows * shape[0] * shape[1] >= packing.min_products
    )


@inlined
def packed_product(
    a: Matrix,
    b: Matrix,
    out: Matrix,
    plus: Matrix,
    scale: float,
    transposed: int,
    packing: Packing,
    pool: Vector,
) -> None:
    """As `matmul.product`, with a or b transposed. An extra row of `out` is computed from ones."""
    call(packing.code, _Product(a, b, out, plus, float(scale), transposed, packing, pool))


@cache
def load_products() -> int:
    """The address of the packed product. It is compiled once, apart from the kernels that call it."""
    vector = zeros(0, DTYPES[0])
    matrix = zeros((0, 0), DTYPES[0])
    packing = Packing(0, 1, 0, vector, vector)
    example = _Product(matrix, matrix, matrix, matrix, 1.0, NEITHER, packing, zeros(0, np.int64))
    return address_of(_multiply[DTYPES[0]], numba.typeof(example)) if HAS_WORDS else 0


_copy_across, _copy_down = packer(down=False, transposes=False), packer(down=True, transposes=False)
_turn_across, _turn_down = packer(down=False, transposes=True), packer(down=True, transposes=True)
_tall_tile = panel_tiles(6, 4)
_short_tile = panel_tiles(4, 4)
_narrow_tile = panel_tiles(8, 2)


@inlined
def _rounded_up(count: int, unit: int) -> int:
    return (count + unit - 1) // unit * unit


@inlined
def _panel_depth(words: int) -> int:
    return min(_DEPTH, _rounded_up(words, LANES))


@entry
def _multiply(task: Sequence[_Product], _: int) -> None:
    product = task[0]
    (rows, columns) = product.out.shape
    per_word = product.packing.per_word
    depth = product.a.shape[0] if product.transposed == LEFT else product.a.shape[1]
    words = (depth + per_word - 1) // per_word
    left = product.a
    if per_word == 2 or product.transposed == LEFT:
        left = view(product.packing.left, 0, (_rounded_up(rows, LANES), _rounded_up(words, LANES)))
        _pack_rows(product.pool, (rows + _ROWS - 1) // _ROWS, (product, left))
    _multiply_panel(product.pool, (columns + PANEL - 1) // PANEL, (product, left, words))


@shared
def _pack_rows(task: Sequence[Any], block: int) -> None:
    short_loops()
    product, left = task[0]
    first = block * _ROWS
    width = left.shape[1]
    part = view(left, first * width, (min(_ROWS, len(left) - first), width))
    if product.transposed == LEFT:
        _turn_down(product.a, 0, first, part, product.packing.per_word == 2)
        if first <= product.a.shape[1] < min(first + _ROWS, len(product.out)):
            for word in range(width):
                left[product.a.shape[1], word] = TWO_ONES if product.packing.per_word == 2 else 1
    else:
        _copy_across(product.a, first, 0, part, product.packing.per_word == 2)


@shared
def _multiply_panel(task: Sequence[Any], block: int) -> None:
    short_loops()
    product, left, words = task[0]
    _, b, out, plus, scale, transposed, packing, pool = product
    rows = len(out)
    column = block * PANEL
    paired = packing.per_word == 2
    place = column * _panel_depth(words) if pool[HELPERS] else 0  # a lone thread reuses what is in its cache
    for first in range(0, words, _DEPTH):
        depth = min(_DEPTH, words - first)
        start = first * packing.per_word
        panel = view(packing.panels, place, (_panel_depth(depth), PANEL))
        if transposed == RIGHT:
            _turn_across(b, column, start, panel, paired)
        else:
            _copy_down(b, start, column, panel, paired)
        a = view(left, first, left.shape)
        panel = view(panel, 0, (depth, PANEL))
        row = 0
        while row < rows:
            if out.shape[1] - column <= 2 * LANES:
                _narrow_tile(a, panel, out, plus, scale, row, column, paired)
                row += 8
            elif rows - row > 8 or 4 < rows - row <= 6:  # the last eight go as two fours
                _tall_tile(a, panel, out, plus, scale, row, column, paired)
                row += 6
            else:
                _short_tile(a, panel, out, plus, scale, row, column, paired)
                row += 4
        plus = out
