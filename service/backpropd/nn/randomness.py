"""Random choices as functions of a key and a counter, so that there is no random state to save."""

from typing import NamedTuple

import numpy as np

from backpropd.nn.fast.jit import Vector, inlined, kernel, short_loops

SHUFFLED, RANDOM, GIVEN = range(1, 4)
_U32, _U64 = np.uint32, np.uint64


class Dropout(NamedTuple):
    rate: float  # of hidden neurons
    term_rate: float
    key: np.uint64  # the same in both passes, so that they drop the same values


@inlined
def random_bits(key: int | np.uint64, counter: int) -> np.uint64:
    """64 random bits, by SplitMix64. They also serve as a new key."""
    bits = _U64(key) + _U64(counter + 1) * _U64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> _U64(30))) * _U64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> _U64(27))) * _U64(0x94D049BB133111EB)
    return bits ^ (bits >> _U64(31))


@kernel
def order_rows(kind: int, rows: Vector, key: np.uint64, order: Vector) -> None:
    """Put an epoch's rows in order. The shuffle is the inside-out Fisher-Yates."""
    short_loops()
    for i in range(len(rows)):
        choices = len(rows) if kind == RANDOM else i + 1
        pick = i if kind == GIVEN else np.int64((random_bits(key, i) >> _U64(32)) * _U64(choices) >> _U64(32))
        if kind == RANDOM:
            order[i] = rows[pick]
        else:
            order[i] = order[pick]
            order[pick] = rows[i]


@kernel
def drop(values: Vector, probability: float, key: np.uint64, factor: float) -> None:
    """Dropout: set each value at random to zero or multiply it. One key always drops the same ones."""
    threshold = _U32(probability * 0xFFFFFFFF)
    start = _U32(key >> _U64(32))
    zero = values.dtype.type(0)
    scale = values.dtype.type(factor)
    for i in range(len(values)):
        bits = _U32(start + _U32(i) * _U32(0x9E3779B9))  # 32 bits, so that a register holds many
        bits = _U32(_U32(bits ^ (bits >> _U32(16))) * _U32(0x7FEB352D))
        bits = _U32(_U32(bits ^ (bits >> _U32(15))) * _U32(0x846CA68B))
        values[i] = zero if bits < threshold else values[i] * scale


@kernel
def rescale(values: Vector, factor: float) -> None:
    scale = values.dtype.type(factor)
    for i in range(len(values)):
        values[i] *= scale
