"""Compiles the package with Numba. Under NUMBA_DISABLE_JIT=1 the same code runs as plain NumPy."""

import contextlib
import hashlib
import math
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any, ParamSpec, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import lower_builtin, overload, register_jitable, type_callable
from numba.np.arrayobj import populate_array
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
Vector = NDArray[Any]
Matrix = NDArray[Any]
P = ParamSpec("P")
R = TypeVar("R")

DTYPES = (np.dtype(np.float32), np.dtype(np.float64))
CACHE_LINE = 64

# Full fastmath would assume that there is no NaN, and delete the divergence check. Kernels allocate nothing,
# so they go without Numba's runtime and its atomic reference counts.
OPTIONS = {"fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy", "_nrt": False}

_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
_SOURCE_HASH = hashlib.sha256(_SOURCES).hexdigest()[:12]


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """A function that is compiled into the kernels that call it."""
    return cast(Callable[P, R], register_jitable(**OPTIONS)(function))


def inlined(function: Callable[P, R]) -> Callable[P, R]:
    """A kernel whose arguments would cost more to pass than its work."""
    return cast(Callable[P, R], register_jitable(forceinline=True, **OPTIONS)(function))


def spliced(function: Callable[P, R]) -> Callable[P, R]:
    """A large kernel that Numba inlines. A real call would compile everything below it a second time."""
    return cast(Callable[P, R], numba.njit(inline="always", **OPTIONS)(function))


def viewer(function: Callable[P, R]) -> Callable[P, R]:
    """An inlined kernel that returns a `view`, which Numba allows only with its runtime."""
    return cast(Callable[P, R], register_jitable(forceinline=True, _nrt=True)(function))


def compiled_as(function: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Registers a chooser of `function`'s compiled form. It is called with the types of the arguments."""
    options = {"forceinline": True, **OPTIONS}
    return cast(Callable[[Callable[..., Any]], Any], overload(function, jit_options=options, strict=False))


def entry(function: Callable[P, R]) -> dict[np.dtype[Any], Callable[P, R]]:
    """A kernel that Python calls, as `name[dtype](...)`. It releases the GIL and is cached on disk."""
    if numba.config.DISABLE_JIT:
        return dict.fromkeys(DTYPES, np.errstate(all="ignore")(function))
    return {dtype: _cached(function, dtype) for dtype in DTYPES}


def _cached(function: Callable[P, R], dtype: np.dtype[Any]) -> Callable[P, R]:
    # Numba names cache files after the function, and misses edits to a callee in another file. With the hash
    # in the name, no edit is missed; with the dtype, two processes never write different code to one file.
    copied = FunctionType(function.__code__, function.__globals__)
    copied.__qualname__ = f"{function.__name__}_{dtype}_{_SOURCE_HASH}"
    dispatcher = numba.njit(nogil=True, no_cfunc_wrapper=True, **OPTIONS)(copied)
    with contextlib.suppress(RuntimeError):  # no folder is writable: compile at every start
        dispatcher.enable_caching()
    return cast(Callable[P, R], dispatcher)


def specialised(kernel: Any, *arguments: Any) -> Callable[..., Any]:
    """An `entry` kernel for arguments of these very types. It saves microseconds by not checking them."""
    if numba.config.DISABLE_JIT:
        return cast(Callable[..., Any], kernel)
    return cast(Callable[..., Any], kernel.compile(tuple(map(numba.typeof, arguments))))


def short_loops() -> None:
    """Turns off vectorising and unrolling in the caller, where they slow short loops and the compile."""


@type_callable(short_loops)  # type: ignore[untyped-decorator]
def _type_of_short_loops(_: Any) -> Any:
    return lambda: numba.void


@lower_builtin(short_loops)  # type: ignore[untyped-decorator]
def _keep_loops_plain(context: Any, builder: Any, *_: Any) -> Any:
    builder.function.attributes.add("optsize")  # no unrolling
    builder.function.attributes.add("noimplicitfloat")  # no vectorising
    return context.get_dummy_value()


def prefetch(values: Vector) -> None:
    """Starts to bring the values into the processor's cache, and does not wait for them."""


@type_callable(prefetch)  # type: ignore[untyped-decorator]
def _type_of_prefetch(_: Any) -> Any:
    return lambda values: numba.void


@lower_builtin(prefetch, numba.types.Array)  # type: ignore[untyped-decorator]
def _prefetch_lines(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    values = context.make_array(signature.args[0])(context, builder, arguments[0])
    start = builder.bitcast(values.data, cgutils.voidptr_t)
    size = builder.mul(values.nitems, values.itemsize)
    with cgutils.for_range_slice(builder, size.type(0), size, size.type(CACHE_LINE)) as (offset, _):
        prefetch_line(builder, builder.gep(start, [offset]))
    return context.get_dummy_value()


def prefetch_line(builder: Any, address: Any) -> None:
    """Emits one prefetch instruction. It never faults, whatever the address."""
    options = [cgutils.int32_t(option) for option in (0, 2, 1)]  # to be read, kept in level 2, data
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *(option.type for option in options)])
    instruction = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(instruction, [builder.bitcast(address, cgutils.voidptr_t), *options])


def zeros(shape: int | tuple[int, ...], dtype: DTypeLike) -> Array:
    """Zeros that start on a cache line, where vector loads are quickest."""
    size = (shape if isinstance(shape, int) else math.prod(shape)) * np.dtype(dtype).itemsize
    memory = np.zeros(size + CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE
    return memory[start : start + size].view(dtype).reshape(shape)


def view(array: Array, start: int, shape: tuple[int, ...]) -> Array:
    """The elements of a contiguous array from `start` on, in a new shape."""
    return array.reshape(-1)[start : start + math.prod(shape)].reshape(shape)


@type_callable(view)  # type: ignore[untyped-decorator]
def _type_of_view(_: Any) -> Any:
    return lambda array, start, shape: numba.types.Array(array.dtype, len(shape), "C")


@lower_builtin(view, numba.types.Array, numba.types.Integer, numba.types.BaseTuple)  # type: ignore[untyped-decorator]
def _unchecked_view(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    # Numba's own reshape is a call into C, which costs as much as a small layer.
    array, start, shape = signature.args
    data = context.make_array(array)(context, builder, arguments[0]).data
    offset = context.cast(builder, arguments[1], start, numba.intp)
    sizes = cgutils.unpack_tuple(builder, arguments[2])
    lengths = [context.cast(builder, size, kind, numba.intp) for size, kind in zip(sizes, shape, strict=True)]
    strides = [context.get_constant(numba.intp, array.dtype.bitwidth // 8)]
    for length in lengths[:0:-1]:
        strides.insert(0, builder.mul(strides[0], length))
    made = context.make_array(signature.return_type)(context, builder)
    populate_array(made, builder.gep(data, [offset]), lengths, strides, strides[-1], None)
    return made._getvalue()


@viewer
def flat(array: Array) -> Vector:
    return view(array, 0, (array.size,))


@kernel
def copy(source: Vector, out: Vector) -> None:
    for i in range(len(source)):
        out[i] = source[i]


@kernel
def clear(out: Vector) -> None:
    for i in range(len(out)):
        out[i] = 0
