"""A thread pool for compiled code, which shares out the large parts of a step.

A part is cut into blocks that write to different places. Whoever is free takes the next block, and every
thread runs the same code on it, so neither the number of threads nor their timing changes a bit.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from backpropd.nn.fast.jit import DTYPES, OPTIONS, Vector, entry, inlined, kernel, spliced, zeros
from backpropd.nn.fast.yielding import yield_core, yield_if_due, yielding_account

# A pool's state is a vector of int64, with these slots. Each that threads spin on has its own cache line.
HELPERS = 0
_DISMISSED = 1
_CODE = 2
_ARGUMENTS = 3
_ACCOUNT = 4
_UNTAKEN = 8
_DONE = 16
_DUE = 24
_SPINS = 4096  # a waiting thread then offers its core to others


def new_thread_pool() -> Vector:
    pool = zeros(32, np.int64)
    pool[_ACCOUNT] = yielding_account()
    return pool


@inlined
def offer_core(pool: Vector) -> None:
    """Called by the pool's main thread between pieces of work: see `yielding`."""
    if pool[_ACCOUNT]:
        pool[_DUE] = yield_if_due(pool[_ACCOUNT], pool[_DUE])


@contextmanager
def with_helper_threads(pool: Vector, executor: Executor, helpers: int) -> Iterator[None]:
    """Keeps `helpers` of the executor's threads spinning for blocks. Each uses a core while it waits."""
    pool[HELPERS] = 0 if numba.config.DISABLE_JIT else helpers
    pool[_DISMISSED] = False
    working = [executor.submit(run_worker[DTYPES[0]], pool) for _ in range(pool[HELPERS])]
    try:
        yield
    finally:
        pool[HELPERS] = 0
        pool[_DISMISSED] = True
        for helper in working:
            helper.result()


def shared(function: Callable[[Sequence[Any], int], None]) -> Callable[[Vector, int, tuple[Any, ...]], None]:
    """Makes `run(pool, blocks, arguments)`, which calls `function([arguments], block)` for each block."""
    link = _linker(numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **OPTIONS)(function))

    def in_turn(pool: Vector, blocks: int, arguments: tuple[Any, ...]) -> None:
        for block in range(blocks):
            function([arguments], block)

    @spliced
    def run(pool: Vector, blocks: int, arguments: tuple[Any, ...]) -> None:
        _dispatch(pool, blocks, link(arguments), _on_stack(arguments))

    return in_turn if numba.config.DISABLE_JIT else run


def address_of(function: Any, arguments: Any) -> int:
    """Compiles or loads an entry `function([arguments], block)` for that type, so that `call` can run it."""
    compiled = function.get_compile_result(_signature(arguments))
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


@spliced
def call(code: int, arguments: tuple[Any, ...]) -> None:
    _call(code, _on_stack(arguments), 0)


@entry
def run_worker(pool: Vector) -> None:
    """Take blocks as they come, until dismissed."""
    spins = due = 0
    while not _load(pool, _DISMISSED):
        if _take_block(pool):
            spins = 0
            due = yield_if_due(pool[_ACCOUNT], due)
        else:
            spins = _wait(spins)


@inlined
def _dispatch(pool: Vector, blocks: int, code: int, data: int) -> None:
    if blocks == 1:
        _call(code, data, 0)
    else:
        _run_blocks(pool, blocks, code, data)


@kernel
def _run_blocks(pool: Vector, blocks: int, code: int, data: int) -> None:
    pool[_CODE] = code
    pool[_ARGUMENTS] = data
    pool[_DONE] = 0
    _compare_and_swap(pool, _UNTAKEN, 0, blocks)
    spins = 0
    while _load(pool, _DONE) < blocks:
        if _take_block(pool):
            spins = 0
            offer_core(pool)
        else:
            spins = _wait(spins)


@kernel
def _take_block(pool: Vector) -> bool:
    untaken = _load(pool, _UNTAKEN)
    if not untaken or not _compare_and_swap(pool, _UNTAKEN, untaken, untaken - 1):
        return False
    _call(pool[_CODE], pool[_ARGUMENTS], untaken - 1)  # both stay valid until every block is done
    _increment(pool, _DONE)
    return True


@kernel
def _wait(spins: int) -> int:
    if spins > _SPINS:
        yield_core()
    return spins + 1


# Numba has no atomics on the processor, and no way to hand a call to a running thread.

_INDEX = ir.IntType(64)


def _instruction(kind: Any, emit: Callable[..., Any]) -> Any:
    """An operation on `pool[place]`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        return emit(builder, builder.gep(data, [arguments[1]]), *arguments[2:])

    return kind, generate


@intrinsic  # type: ignore[untyped-decorator]
def _load(_: Any, pool: Any, place: Any) -> Any:
    return _instruction(numba.int64(pool, numba.int64), lambda build, at: build.load_atomic(at, "acquire", 8))


@intrinsic  # type: ignore[untyped-decorator]
def _increment(_: Any, pool: Any, place: Any) -> Any:
    def add_one(build: Any, at: Any) -> Any:
        return build.atomic_rmw("add", at, _INDEX(1), "acq_rel")

    return _instruction(numba.int64(pool, numba.int64), add_one)


@intrinsic  # type: ignore[untyped-decorator]
def _compare_and_swap(_: Any, pool: Any, place: Any, old: Any, new: Any) -> Any:
    """Set the place to `new` if it holds `old`. Returns whether it did."""

    def exchange(build: Any, at: Any, old: Any, new: Any) -> Any:
        return build.extract_value(build.cmpxchg(at, old, new, "acq_rel", "acquire"), 1)

    return _instruction(numba.boolean(pool, numba.int64, numba.int64, numba.int64), exchange)


def _signature(arguments: Any) -> Any:
    return numba.void(numba.types.CPointer(arguments), numba.int64)


@intrinsic  # type: ignore[untyped-decorator]
def _on_stack(_: Any, arguments: Any) -> Any:
    """The address of a copy, which lasts as long as the calling function."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        with builder.goto_entry_block():  # Numba's own would be zeroed in every call, needed or not
            room = builder.alloca(values[0].type)
        builder.store(values[0], room)
        return builder.ptrtoint(room, _INDEX)

    return numba.int64(arguments), generate


def _linker(dispatcher: Any) -> Any:
    """Makes `link(arguments)`: the address of the function compiled for them, linked into the caller."""

    def link(_: Any, arguments: Any) -> Any:
        compiled = dispatcher.get_compile_result(_signature(arguments))

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            context.active_code_library.add_linking_library(compiled.library)
            return builder.ptrtoint(context.declare_function(builder.module, compiled.fndesc), _INDEX)

        return numba.int64(arguments), generate

    return intrinsic(link)


@intrinsic  # type: ignore[untyped-decorator]
def _call(_: Any, code: Any, data: Any, block: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        kind = context.call_conv.get_function_type(numba.void, [numba.types.voidptr, numba.int64])
        result, error = (cgutils.alloca_once(builder, pointer.pointee) for pointer in kind.args[:2])
        code = builder.inttoptr(arguments[0], kind.as_pointer())
        data = builder.inttoptr(arguments[1], kind.args[2])
        builder.call(code, [result, error, data, arguments[2]])

    return numba.void(numba.int64, numba.int64, numba.int64), generate
