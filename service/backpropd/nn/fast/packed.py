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

# A product of fewer multiplications, or with a shorter side, does not repay its copies.
_FEWEST, _FEWEST_IN_BFLOAT16, _NARROWEST = 2**26, 2**17, 24
_DEPTH = 1024  # words of a panel at once: 256 KB
_ROWS = 256  # of a, in one block of its copying. Fewer would read aᵀ in runs too short for the memory.
_NEVER = 2**62


class Packing(NamedTuple):
    fewest: int  # multiplications in a product that is packed
    per_word: int  # numbers: 2 in bfloat16, or 1
    code: int  # the address of `_multiply`
    left: Vector  # room for a
    panels: Vector  # and for b


class _Product(NamedTuple):
    a: Matrix  # as they lie in memory
    b: Matrix
    out: Matrix
    plus: Matrix
    scale: float
    transposed: int  # NEITHER, LEFT or RIGHT
    packing: Packing
    crew: Vector


NEITHER, LEFT, RIGHT = range(3)


def new_packing(layers: Array, rows: int, dtype: DTypeLike, bfloat16: bool, fewest: int | None) -> Packing:
    """For the products of these layers, with up to so many rows. Without bfloat16, they are in float32."""
    per_word, nothing = 2 if bfloat16 and HAS_BFLOAT16 else 1, zeros(0, dtype)
    fewest = fewest or (_FEWEST_IN_BFLOAT16 if per_word == 2 else _FEWEST)
    packing = Packing(fewest, per_word, 0, nothing, nothing)
    shapes = [shape for shape in layers[["inputs", "neurons"]].tolist() if is_packed(rows, shape, packing)]
    if not (shapes and HAS_WORDS and dtype == DTYPES[0]):
        return packing._replace(fewest=_NEVER)
    left = _rounded_up(max(map(max, shapes)) + 1, LANES) * _rounded_up(rows, LANES)
    panels = max(
        _rounded_up(columns, PANEL) * _panel_depth(depth)
        for inputs, neurons in shapes
        for depth, columns in ((inputs, neurons), (neurons, inputs), (rows, neurons))
    )
    return Packing(fewest, per_word, load_products(), zeros(left, dtype), zeros(panels, dtype))


@inlined
def is_packed(rows: int, shape: tuple[int, ...], packing: Packing) -> bool:
    """Whether a layer's three products are."""
    return (
        rows >= _NARROWEST  # first, since a step on one sample feels even this test
        and min(shape[0], shape[1]) >= _NARROWEST
        and rows * shape[0] * shape[1] >= packing.fewest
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
    crew: Vector,
) -> None:
    """As `matmul.product`, with a or b transposed. A row of `out` beyond those of aᵀ takes ones for it."""
    call(packing.code, _Product(a, b, out, plus, float(scale), transposed, packing, crew))


@cache
def load_products() -> int:
    """Their address. They are compiled once, apart from the kernels that call them."""
    vector, matrix = zeros(0, DTYPES[0]), zeros((0, 0), DTYPES[0])
    packing = Packing(0, 1, 0, vector, vector)
    example = _Product(matrix, matrix, matrix, matrix, 1.0, NEITHER, packing, zeros(0, np.int64))
    return address_of(_multiply[DTYPES[0]], numba.typeof(example)) if HAS_WORDS else 0


_copy_across, _copy_down = packer(down=False, transposes=False), packer(down=True, transposes=False)
_turn_across, _turn_down = packer(down=False, transposes=True), packer(down=True, transposes=True)
_tall_tile, _short_tile, _narrow_tile = panel_tiles(6, 4), panel_tiles(4, 4), panel_tiles(8, 2)


@inlined
def _rounded_up(count: int, unit: int) -> int:
    return (count + unit - 1) // unit * unit


@inlined
def _panel_depth(words: int) -> int:
    return min(_DEPTH, _rounded_up(words, LANES))


@entry
def _multiply(task: Sequence[_Product], _: int) -> None:
    product = task[0]
    (rows, columns), per_word = product.out.shape, product.packing.per_word
    depth = product.a.shape[0] if product.transposed == LEFT else product.a.shape[1]
    words, left = (depth + per_word - 1) // per_word, product.a
    if per_word == 2 or product.transposed == LEFT:
        left = view(product.packing.left, 0, (_rounded_up(rows, LANES), _rounded_up(words, LANES)))
        _pack_rows(product.crew, (rows + _ROWS - 1) // _ROWS, (product, left))
    _multiply_panel(product.crew, (columns + PANEL - 1) // PANEL, (product, left, words))


@shared
def _pack_rows(task: Sequence[Any], block: int) -> None:
    short_loops()
    product, left = task[0]
    first, width = block * _ROWS, left.shape[1]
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
    _, b, out, plus, scale, transposed, packing, crew = product
    rows, column, paired = len(out), block * PANEL, packing.per_word == 2
    place = column * _panel_depth(words) if crew[HELPERS] else 0  # a lone thread reuses what is in its cache
    for first in range(0, words, _DEPTH):
        depth, start = min(_DEPTH, words - first), first * packing.per_word
        panel = view(packing.panels, place, (_panel_depth(depth), PANEL))
        if transposed == RIGHT:
            _turn_across(b, column, start, panel, paired)
        else:
            _copy_down(b, start, column, panel, paired)
        a, panel, row = view(left, first, left.shape), view(panel, 0, (depth, PANEL)), 0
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
