"""Lets a thread that has just woken, such as one with a prediction to make, have a training thread's core.

Thread priorities cannot do this: Linux may leave a busy thread on its core until the next tick, 4 ms later.
So training threads call sched_yield every 150 µs. Beside another busy program they would then starve, so the
time spent away is charged to the process as a debt, and it stops yielding while the debt is over its credit.
Yielding never changes a result.
"""

import time
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from backpropd.nn.fast.jit import kernel

# In nanoseconds.
_INTERVAL = 150_000
_CREDIT = 50_000_000
_BRIEF = 1_500_000
# A brief absence is charged twice. A longer one means another busy program, and is charged this many times.
_PENALTY = 32
_CLOCK = time.CLOCK_MONOTONIC
_INDEX = ir.IntType(64)

# When this process's debt will be paid off, or 0 if it never yields. Threads may lose each other's updates.
_paid_off = np.zeros(1, np.int64)


def start_yielding() -> None:
    """Turns yielding on for the workspaces that this process makes from now on."""
    _paid_off[0] = not numba.config.DISABLE_JIT


def yielding_account() -> int:
    """For `yield_if_due`: the address of `_paid_off`, or 0."""
    return _paid_off.ctypes.data if _paid_off[0] else 0


@kernel
def yield_if_due(account: int, due: int) -> int:
    """Returns when this thread is next due."""
    before = _now()
    if not account or before < due:
        return due
    paid_off = _pointer(account)
    if paid_off[0] > before + _CREDIT:
        return int(before + _INTERVAL)
    yield_core()
    after = _now()
    away = after - before
    paid_off[0] = max(paid_off[0], before) + (2 if away < _BRIEF else _PENALTY) * away
    return int(after + _INTERVAL)


@intrinsic  # type: ignore[untyped-decorator]
def yield_core(_: Any) -> Any:
    def generate(context: Any, builder: Any, *_: Any) -> None:
        kind = ir.FunctionType(cgutils.int32_t, [])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, "sched_yield"), [])

    return numba.void(), generate


@intrinsic  # type: ignore[untyped-decorator]
def _now(_: Any) -> Any:
    def generate(context: Any, builder: Any, *_: Any) -> Any:
        moment = cgutils.alloca_once(builder, ir.ArrayType(_INDEX, 2))
        kind = ir.FunctionType(cgutils.int32_t, [cgutils.int32_t, moment.type])
        read = cgutils.get_or_insert_function(builder.module, kind, "clock_gettime")
        builder.call(read, [cgutils.int32_t(_CLOCK), moment])
        seconds, nanoseconds = cgutils.unpack_tuple(builder, builder.load(moment), 2)
        return builder.add(builder.mul(seconds, _INDEX(10**9)), nanoseconds)

    return numba.int64(), generate


@intrinsic  # type: ignore[untyped-decorator]
def _pointer(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], _INDEX.as_pointer())

    return numba.types.CPointer(numba.int64)(numba.int64), generate
