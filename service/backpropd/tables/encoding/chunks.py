"""Reads some columns of a frame a few rows at a time, so that a large mapped table never becomes resident."""

import mmap
from collections.abc import Iterator, Sequence

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.tables.frame import CODE_KINDS, NUMBER_KINDS, Frame

_CHUNK_CELLS = 2**17
_RESIDENT_BYTES = 2**25


def chunks(frame: Frame, fields: Sequence[pb.Field]) -> Iterator[tuple[slice, Array, Array]]:
    """Consecutive rows, with the numbers and the codes that these fields have in them."""
    numbers, codes = (
        _columns([frame.slots[field.name][1] for field in fields if field.kind in kinds])
        for kinds in (NUMBER_KINDS, CODE_KINDS)
    )
    step = max(16, _CHUNK_CELLS // max(1, frame.numbers.shape[1] + frame.codes.shape[1]))
    blocks, read = (np.asarray(frame.numbers), np.asarray(frame.codes)), 0
    for start in range(0, frame.row_count, step):
        rows = slice(start, min(start + step, frame.row_count))
        yield rows, blocks[0][rows, numbers], blocks[1][rows, codes]
        read += blocks[0][rows].nbytes + blocks[1][rows].nbytes
        if read > _RESIDENT_BYTES:
            read = 0
            _release(frame.numbers)
            _release(frame.codes)


def read_column(frame: Frame, field: pb.Field) -> Array:
    """A field's float64 numbers, or its codes."""
    is_number = field.kind in NUMBER_KINDS
    values = np.empty(frame.row_count, np.float64 if is_number else np.int32)
    for rows, numbers, codes in chunks(frame, [field]):
        values[rows] = (numbers if is_number else codes)[:, 0]
    return values


def _columns(slots: list[int]) -> slice | Array:
    start = slots[0] if slots else 0
    adjacent = slots == list(range(start, start + len(slots)))
    return slice(start, start + len(slots)) if adjacent else np.array(slots)


def _release(block: Array) -> None:
    owner: object = block
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if isinstance(owner, mmap.mmap) and memoryview(owner).readonly:
        owner.madvise(mmap.MADV_DONTNEED)
