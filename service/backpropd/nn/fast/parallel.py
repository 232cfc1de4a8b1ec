"""Lets other threads help with the large parts of a step.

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

# The places in a crew, which is a vector of int64. Those that threads wait on have a cache line each.
HELPERS, _DISMISSED, _CODE, _ARGUMENTS, _ACCOUNT, _UNTAKEN, _DONE, _DUE = 0, 1, 2, 3, 4, 8, 16, 24
_SPINS = 4096  # a waiting thread then offers its core to others


def new_crew() -> Vector:
    crew = zeros(32, np.int64)
    crew[_ACCOUNT] = yielding_account()
    return crew


@inlined
def give_way(crew: Vector) -> None:
    """For the thread that leads the crew, between pieces of its work: see `yielding`."""
    if crew[_ACCOUNT]:
        crew[_DUE] = yield_if_due(crew[_ACCOUNT], crew[_DUE])


@contextmanager
def helped(crew: Vector, pool: Executor, helpers: int) -> Iterator[None]:
    """Keeps so many of the pool's threads waiting for blocks. Each uses up a core while it waits."""
    crew[HELPERS], crew[_DISMISSED] = 0 if numba.config.DISABLE_JIT else helpers, False
    working = [pool.submit(assist[DTYPES[0]], crew) for _ in range(crew[HELPERS])]
    try:
        yield
    finally:
        crew[HELPERS], crew[_DISMISSED] = 0, True
        for helper in working:
            helper.result()


def shared(function: Callable[[Sequence[Any], int], None]) -> Callable[[Vector, int, tuple[Any, ...]], None]:
    """Makes `run(crew, blocks, arguments)`, which calls `function([arguments], block)` for each block."""
    link = _linker(numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **OPTIONS)(function))

    def in_turn(crew: Vector, blocks: int, arguments: tuple[Any, ...]) -> None:
        for block in range(blocks):
            function([arguments], block)

    @spliced
    def run(crew: Vector, blocks: int, arguments: tuple[Any, ...]) -> None:
        _post(crew, blocks, link(arguments), _on_stack(arguments))

    return in_turn if numba.config.DISABLE_JIT else run


def address_of(function: Any, arguments: Any) -> int:
    """Compiles or loads an entry `function([arguments], block)` for that type, so that `call` can run it."""
    compiled = function.get_compile_result(_signature(arguments))
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


@spliced
def call(code: int, arguments: tuple[Any, ...]) -> None:
    _call(code, _on_stack(arguments), 0)


@entry
def assist(crew: Vector) -> None:
    """Take blocks as they come, until dismissed."""
    spins = due = 0
    while not _load(crew, _DISMISSED):
        if _take_block(crew):
            spins, due = 0, yield_if_due(crew[_ACCOUNT], due)
        else:
            spins = _wait(spins)


@inlined
def _post(crew: Vector, blocks: int, code: int, data: int) -> None:
    if blocks == 1:
        _call(code, data, 0)
    else:
        _run_blocks(crew, blocks, code, data)


@kernel
def _run_blocks(crew: Vector, blocks: int, code: int, data: int) -> None:
    crew[_CODE], crew[_ARGUMENTS], crew[_DONE] = code, data, 0
    _swap(crew, _UNTAKEN, 0, blocks)
    spins = 0
    while _load(crew, _DONE) < blocks:
        if _take_block(crew):
            spins = 0
            give_way(crew)
        else:
            spins = _wait(spins)


@kernel
def _take_block(crew: Vector) -> bool:
    untaken = _load(crew, _UNTAKEN)
    if not untaken or not _swap(crew, _UNTAKEN, untaken, untaken - 1):
        return False
    _call(crew[_CODE], crew[_ARGUMENTS], untaken - 1)  # both stand until every block is done
    _count(crew, _DONE)
    return True


@kernel
def _wait(spins: int) -> int:
    if spins > _SPINS:
        yield_core()
    return spins + 1


# Numba has no atomics on the processor, and no way to hand a call to a running thread.

_INDEX = ir.IntType(64)


def _instruction(kind: Any, emit: Callable[..., Any]) -> Any:
    """An operation on `crew[place]`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        return emit(builder, builder.gep(data, [arguments[1]]), *arguments[2:])

    return kind, generate


@intrinsic  # type: ignore[untyped-decorator]
def _load(_: Any, crew: Any, place: Any) -> Any:
    return _instruction(numba.int64(crew, numba.int64), lambda build, at: build.load_atomic(at, "acquire", 8))


@intrinsic  # type: ignore[untyped-decorator]
def _count(_: Any, crew: Any, place: Any) -> Any:
    def add_one(build: Any, at: Any) -> Any:
        return build.atomic_rmw("add", at, _INDEX(1), "acq_rel")

    return _instruction(numba.int64(crew, numba.int64), add_one)


@intrinsic  # type: ignore[untyped-decorator]
def _swap(_: Any, crew: Any, place: Any, old: Any, new: Any) -> Any:
    """Set the place to `new` if it holds `old`. Returns whether it did."""

    def exchange(build: Any, at: Any, old: Any, new: Any) -> Any:
        return build.extract_value(build.cmpxchg(at, old, new, "acq_rel", "acquire"), 1)

    return _instruction(numba.boolean(crew, numba.int64, numba.int64, numba.int64), exchange)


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
    """Makes `link(arguments)`: the address of the function's code for them, which joins the caller's."""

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
        code, data = (
            builder.inttoptr(arguments[0], kind.as_pointer()),
            builder.inttoptr(arguments[1], kind.args[2]),
        )
        builder.call(code, [result, error, data, arguments[2]])

    return numba.void(numba.int64, numba.int64, numba.int64), generate
