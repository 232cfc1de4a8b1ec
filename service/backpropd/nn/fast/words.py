"""The AVX-512 instructions of `packed`, on words of 32 bits.

A word is one float32 or, if `paired`, two bfloat16 that follow each other in a product's sum. One instruction
multiplies 16 words by 16 and adds them to 16 float32 sums, so pairs go twice as fast.
"""

import itertools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from backpropd.nn.fast.jit import prefetch_line
from backpropd.nn.fast.simd import FEATURES, INDEX, VECTOR_BYTES, Operand, Tile, Vectors

HAS_WORDS = VECTOR_BYTES == 64 and not numba.config.DISABLE_JIT
HAS_BFLOAT16 = HAS_WORDS and "+avx512bf16" in FEATURES
LANES = 16
PANEL = 4 * LANES  # columns
_LONG_ROW = 512  # the hardware prefetcher does not follow strides of this many numbers
TWO_ONES = np.uint32(0x3F80_3F80).view(np.float32)


class _Bfloat(ir.Type):  # type: ignore[misc]
    def _to_string(self) -> str:
        return "bfloat"


_HALVES = ir.VectorType(_Bfloat(), 2 * LANES)


class _Words(Vectors):
    def __init__(self, context: Any, builder: Any, paired: bool) -> None:
        super().__init__(context, builder, numba.float32, LANES)
        self.paired = paired

    def multiply_add(self, a: Any, b: Any, c: Any) -> Any:
        if not self.paired:
            return super().multiply_add(a, b, c)
        halves = (self.builder.bitcast(words, _HALVES) for words in (b, a))
        return self.call("llvm.x86.avx512bf16.dpbf16ps.512", self.type, c, *halves)

    def read(self, source: Operand, row: Any, column: Any, down: bool) -> Any:
        """16 words from source[row, column] on, whose pairs lie down or across. Past its edge, 0."""
        build = self.builder

        def numbers(row: Any, column: Any) -> Any:
            inside = self.first(build.sub(source.columns, column))
            mask = build.select(build.icmp_signed("<", row, source.rows), inside, inside.type(None))
            return self.load(source.at(row, column), mask)

        first = numbers(row, column)
        if not self.paired:
            return first
        second = numbers(
            build.add(row, INDEX(1 if down else 0)), build.add(column, INDEX(0 if down else LANES))
        )
        halves = self.call("llvm.x86.avx512bf16.cvtne2ps2bf16.512", _HALVES, second, first)
        if down:
            zipped = [i // 2 + i % 2 * LANES for i in range(2 * LANES)]
            halves = build.bitcast(halves, ir.VectorType(ir.IntType(16), 2 * LANES))
            halves = build.shuffle_vector(halves, halves, ir.VectorType(cgutils.int32_t, 2 * LANES)(zipped))
        return build.bitcast(halves, self.type)


def _for_either(context: Any, builder: Any, paired: Any, emit: Callable[[_Words], None]) -> None:
    """Emits code for each kind of word that the processor has, and lets `paired` choose."""
    if not HAS_BFLOAT16:
        emit(_Words(context, builder, False))
        return
    with builder.if_else(paired) as branches:
        for branch, kind in zip(branches, (True, False), strict=True):
            with branch:
                emit(_Words(context, builder, kind))


def packer(*, down: bool, transposes: bool) -> Any:
    """Makes `pack(source, row, column, out, paired)`, to fill `out` with words from source[row, column] on.

    The sum runs down the source, or across it. The sides of `out` are multiples of 16.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        source, out = (Operand(context, builder, signature.args[i], arguments[i]) for i in (0, 3))
        first_row, first_column = arguments[1:3]
        lines, length = (out.columns, out.rows) if transposes else (out.rows, out.columns)
        height = LANES if transposes else 1

        def emit(words: _Words) -> None:
            tall, wide = 2 if words.paired and down else 1, 2 if words.paired and not down else 1
            with (
                cgutils.for_range_slice(builder, INDEX(0), lines, INDEX(height)) as (line, _),
                cgutils.for_range_slice(builder, INDEX(0), length, INDEX(LANES)) as (place, _),
            ):
                row = builder.add(first_row, builder.mul(line, INDEX(tall)))
                column = builder.add(first_column, builder.mul(place, INDEX(wide)))
                with builder.if_then(builder.icmp_signed(">=", source.columns, INDEX(_LONG_ROW))):
                    for i, j in itertools.product(range(height * tall), range(wide)):
                        later = builder.add(row, INDEX(i + LANES * tall))
                        prefetch_line(builder, source.at(later, builder.add(column, INDEX(j * LANES))))
                read = [
                    words.read(source, builder.add(row, INDEX(i * tall)), column, down) for i in range(height)
                ]
                if transposes:
                    for i, vector in enumerate(words.transposed(read)):
                        words.store(vector, out.at(builder.add(place, INDEX(i)), line), None)
                else:
                    words.store(read[0], out.at(line, place), None)

        _for_either(context, builder, arguments[4], emit)

    def pack(_: Any, source: Any, row: Any, column: Any, out: Any, paired: Any) -> Any:
        return numba.void(source, numba.intp, numba.intp, out, numba.boolean), generate

    return intrinsic(pack)


def panel_tiles(height: int, vectors: int) -> Any:
    """Makes `tile(a, panel, out, plus, scale, row, column, paired)`: as `simd.tiles`, on words."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        a, panel, out, plus = (Operand(context, builder, signature.args[i], arguments[i]) for i in range(4))
        scale, row, column, paired = arguments[4:]
        simd = Vectors(context, builder, numba.float32, LANES)
        tile = Tile(simd, out, row, column, height, vectors)
        for place in itertools.product(tile.rows, tile.columns):
            prefetch_line(builder, out.at(*place))

        def emit(words: _Words) -> None:
            with cgutils.for_range(builder, panel.rows) as loop:
                across = [words.load(panel.at(loop.index, INDEX(j * LANES)), None) for j in range(vectors)]
                tile.add(a, loop.index, across, words)

        _for_either(context, builder, paired, emit)
        tile.store(plus, scale, [tile.mask(j) for j in range(vectors)])

    def tile(
        _: Any, a: Any, panel: Any, out: Any, plus: Any, scale: Any, row: Any, column: Any, paired: Any
    ) -> Any:
        return numba.void(a, panel, out, plus, out.dtype, numba.intp, numba.intp, numba.boolean), generate

    return intrinsic(tile)
