"""Matrix products in the processor's vector registers, written as LLVM instructions.

BLAS copies both matrices before it multiplies them, and for a small layer that costs as much as the
arithmetic. These tiles read them where they lie. Numba cannot keep a tile in registers by itself.
"""

from typing import Any

import numba
from llvmlite import binding, ir
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import get_cython_function_address, intrinsic

FEATURES = numba.config.CPU_FEATURES if numba.config.CPU_FEATURES is not None else get_host_cpu_features()
# Tiles need masked loads. Processors without them leave every product to BLAS.
VECTOR_BYTES = 64 if "+avx512f" in FEATURES else 32 if "+avx2" in FEATURES else 0

_INT, INDEX = ir.IntType(32), ir.IntType(64)

for _name in ("sgemm", "dgemm"):
    binding.add_symbol(f"backprop_{_name}", get_cython_function_address("scipy.linalg.cython_blas", _name))


class Operand:
    """A matrix in generated code: its address, shape and strides in elements."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        array = context.make_array(kind)(context, builder, value)
        self.builder = builder
        self.data = array.data
        self.rows, self.columns = cgutils.unpack_tuple(builder, array.shape)
        self.transposed = kind.layout == "F"
        self.down, self.across = (INDEX(1), self.rows) if self.transposed else (self.columns, INDEX(1))

    def at(self, row: Any, column: Any) -> Any:
        build = self.builder
        return build.gep(self.data, [build.add(build.mul(row, self.down), build.mul(column, self.across))])


class Vectors:
    """Instructions on vectors of one element type."""

    def __init__(self, context: Any, builder: Any, dtype: Any, lanes: int = 0) -> None:
        self.builder = builder
        self.lanes = lanes or max(VECTOR_BYTES, 16) * 8 // dtype.bitwidth
        self.type = ir.VectorType(context.get_value_type(dtype), self.lanes)
        self.suffix = f"v{self.lanes}f{dtype.bitwidth}"
        self.zero = self.type(None)

    def call(self, name: str, result: Any, *arguments: Any) -> Any:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return self.builder.call(function, arguments)

    def shuffle(self, first: Any, second: Any, picks: list[int]) -> Any:
        return self.builder.shuffle_vector(first, second, ir.VectorType(_INT, self.lanes)(picks))

    def repeat(self, value: Any) -> Any:
        vector = self.builder.insert_element(ir.VectorType(value.type, self.lanes)(None), value, _INT(0))
        return self.shuffle(vector, vector, [0] * self.lanes)

    def first(self, count: Any) -> Any:
        """A mask of the first `count` lanes."""
        lanes = ir.VectorType(_INT, self.lanes)(list(range(self.lanes)))
        return self.builder.icmp_signed("<", lanes, self.repeat(self.builder.trunc(count, _INT)))

    def load(self, address: Any, mask: Any) -> Any:
        address = self.builder.bitcast(address, self.type.as_pointer())
        if mask is None:
            return self.builder.load(address, align=4)
        return self.call(f"llvm.masked.load.{self.suffix}.p0", self.type, address, _INT(4), mask, self.zero)

    def store(self, value: Any, address: Any, mask: Any) -> None:
        address = self.builder.bitcast(address, self.type.as_pointer())
        if mask is None:
            self.builder.store(value, address, align=4)
        else:
            self.call(f"llvm.masked.store.{self.suffix}.p0", ir.VoidType(), value, address, _INT(4), mask)

    def transposed(self, square: list[Any]) -> list[Any]:
        size = self.lanes
        half = self.lanes // 2
        zips = [[start + i // 2 + i % 2 * size for i in range(size)] for start in (0, half)]
        for _ in range(size.bit_length() - 1):  # log2(size) perfect shuffles transpose a square
            square = [self.shuffle(square[i], square[i + half], picks) for i in range(half) for picks in zips]
        return square

    def multiply_add(self, a: Any, b: Any, c: Any) -> Any:
        return self.call(f"llvm.fmuladd.{self.suffix}", self.type, a, b, c)

    def root(self, values: Any) -> Any:
        return self.call(f"llvm.sqrt.{self.suffix}", self.type, values)


def _smaller(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.icmp_signed("<", a, b), a, b)


class Tile:
    """The sums of `height` rows of `out`, from out[row, column]. Rows past the last one repeat it."""

    def __init__(self, simd: Vectors, out: Operand, row: Any, column: Any, height: int, vectors: int) -> None:
        self.simd = simd
        self.out = out
        builder = simd.builder
        last_row = builder.sub(out.rows, INDEX(1))
        self.rows = [_smaller(builder, builder.add(row, INDEX(i)), last_row) for i in range(height)]
        self.columns = [builder.add(column, INDEX(j * simd.lanes)) for j in range(vectors)]
        self.sums = {
            (i, j): cgutils.alloca_once_value(builder, simd.zero)
            for i in range(height)
            for j in range(vectors)
        }

    def mask(self, vector: int) -> Any:
        """Of the lanes that lie inside `out`."""
        return self.simd.first(self.simd.builder.sub(self.out.columns, self.columns[vector]))

    def add(self, a: Operand, k: Any, across: list[Any], simd: Vectors) -> None:
        """sums += a[rows, k] · across."""
        builder = simd.builder
        for i, row in enumerate(self.rows):
            factor = simd.repeat(builder.load(a.at(row, k)))
            for j, vector in enumerate(across):
                total = self.sums[i, j]
                builder.store(simd.multiply_add(factor, vector, builder.load(total)), total)

    def store(self, plus: Operand, scale: Any, masks: list[Any]) -> None:
        """out = plus + scale · sums."""
        simd = self.simd
        builder = self.simd.builder
        for total in self.sums.values():
            builder.store(builder.fmul(builder.load(total), simd.repeat(scale)), total)
        with builder.if_then(builder.icmp_signed(">", plus.rows, INDEX(0))):
            for (i, j), total in self.sums.items():
                source = _smaller(builder, self.rows[i], builder.sub(plus.rows, INDEX(1)))
                addend = simd.load(plus.at(source, self.columns[j]), masks[j])
                builder.store(builder.fadd(builder.load(total), addend), total)
        for (i, j), total in self.sums.items():
            simd.store(builder.load(total), self.out.at(self.rows[i], self.columns[j]), masks[j])


def tiles(height: int, vectors: int) -> Any:
    """Makes `tile(a, b, out, plus, scale, row, column)`, which computes `height` rows of `product`.

    The tile is `vectors` registers wide, and only its last one may reach past the last column.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        a, b, out, plus = (Operand(context, builder, signature.args[i], arguments[i]) for i in range(4))
        scale, row, column = arguments[4:]
        simd = Vectors(context, builder, signature.args[2].dtype)
        tile = Tile(simd, out, row, column, height, vectors)
        masks = [None] * (vectors - 1) + [tile.mask(-1)]
        with cgutils.for_range(builder, a.columns) as loop:
            across = [simd.load(b.at(loop.index, tile.columns[j]), masks[j]) for j in range(vectors)]
            tile.add(a, loop.index, across, simd)
        tile.store(plus, scale, masks)

    def tile(_: Any, a: Any, b: Any, out: Any, plus: Any, scale: Any, row: Any, column: Any) -> Any:
        return numba.void(a, b, out, plus, out.dtype, numba.intp, numba.intp), generate

    return intrinsic(tile)


@intrinsic  # type: ignore[untyped-decorator]
def transpose_square(_: Any, source: Any, out: Any, row: Any, column: Any) -> Any:
    """out = sourceᵀ, for the square of one register's width at source[row, column]."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        source, out = (Operand(context, builder, signature.args[i], arguments[i]) for i in range(2))
        row, column = arguments[2:]
        simd = Vectors(context, builder, signature.args[0].dtype)

        def lines(matrix: Operand, row: Any, column: Any) -> list[tuple[Any, Any]]:
            places = [builder.add(row, INDEX(i)) for i in range(simd.lanes)]
            width = builder.sub(matrix.columns, column)
            inside = [builder.icmp_signed("<", place, matrix.rows) for place in places]
            masks = [simd.first(builder.select(flag, width, INDEX(0))) for flag in inside]
            return [(matrix.at(place, column), mask) for place, mask in zip(places, masks, strict=True)]

        square = simd.transposed([simd.load(*line) for line in lines(source, row, column)])
        for vector, line in zip(square, lines(out, column, row), strict=True):
            simd.store(vector, *line)

    return numba.void(source, out, numba.intp, numba.intp), generate


def _adder(lanes: int) -> Any:
    """Makes `add(out, values, factor)`: out += factor · values, for `lanes` values, with no loop."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        simd = Vectors(context, builder, signature.args[2], lanes)
        out, values = (
            context.make_array(signature.args[i])(context, builder, arguments[i]).data for i in (0, 1)
        )
        total = simd.multiply_add(simd.repeat(arguments[2]), simd.load(values, None), simd.load(out, None))
        simd.store(total, out, None)

    def add(_: Any, out: Any, values: Any, factor: Any) -> Any:
        return numba.void(out, values, out.dtype), generate

    return intrinsic(add)


add_four, add_eight, add_sixteen = _adder(4), _adder(8), _adder(16)


@intrinsic  # type: ignore[untyped-decorator]
def adagrad_lanes(
    _: Any, values: Any, squares: Any, errors: Any, rates: Any, weight: Any, damping: Any, start: Any
) -> Any:
    """`adagrad` for up to 16 values from `start`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        simd = Vectors(context, builder, signature.args[4], lanes=16)
        arrays = [context.make_array(signature.args[i])(context, builder, arguments[i]) for i in range(4)]
        places = [builder.gep(array.data, [arguments[6]]) for array in arrays]
        mask = simd.first(builder.sub(arrays[0].nitems, arguments[6]))
        value, square, error, rate = (simd.load(place, mask) for place in places)
        gradient = builder.fmul(error, simd.repeat(arguments[4]))
        square = simd.multiply_add(gradient, gradient, square)
        step = builder.fdiv(
            builder.fmul(rate, gradient), builder.fadd(simd.root(square), simd.repeat(arguments[5]))
        )
        simd.store(square, places[1], mask)
        simd.store(builder.fsub(value, step), places[0], mask)

    return numba.void(values, squares, errors, rates, values.dtype, values.dtype, numba.intp), generate


@intrinsic  # type: ignore[untyped-decorator]
def gemm(_: Any, a: Any, b: Any, out: Any, scale: Any, keep: Any, part: Any) -> Any:
    """out = keep·out + scale·a·b by SciPy's BLAS. Numba's np.dot has neither factor.

    Only `part` is computed: (first row, rows, first column, columns).
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        a, b, out = (Operand(context, builder, signature.args[i], arguments[i]) for i in range(3))
        row, rows, column, columns = cgutils.unpack_tuple(builder, arguments[5])

        def number(value: Any) -> Any:
            return cgutils.alloca_once_value(builder, builder.trunc(value, _INT))

        # BLAS is column-major, so it is asked for outᵀ = bᵀ·aᵀ.
        flags = [ir.IntType(8)(ord("T" if matrix.transposed else "N")) for matrix in (b, a)]
        passed = [cgutils.alloca_once_value(builder, flag) for flag in flags]
        passed += [number(columns), number(rows), number(a.columns)]
        passed.append(cgutils.alloca_once_value(builder, arguments[3]))
        for matrix, start in ((b, b.at(INDEX(0), column)), (a, a.at(row, INDEX(0)))):
            passed += [start, number(matrix.across if matrix.transposed else matrix.down)]
        passed += [cgutils.alloca_once_value(builder, arguments[4]), out.at(row, column), number(out.down)]
        name = "backprop_sgemm" if signature.args[2].dtype.bitwidth == 32 else "backprop_dgemm"
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in passed])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, name), passed)

    return numba.void(a, b, out, out.dtype, out.dtype, numba.types.UniTuple(numba.intp, 4)), generate
