"""Arrays that are mapped from files, and reading their rows without making the file resident."""

import mmap
import os
import weakref
from pathlib import Path
from typing import Any

import numpy as np

from backprop.wire import Array, Texts
from backpropd.tables.frame import Frame
from backpropd.tables.packed_texts import PackedTexts

_LONGEST_READ = 2**20  # in bytes
_LARGEST_GAP = 2**15  # between rows that one read fetches


class _Mapping(mmap.mmap):
    descriptor: int  # of its file, which may have been unlinked since


def mapped_array(path: Path, dtype: Any, shape: tuple[int, ...], offset: int = 0) -> Array:
    """It is read-only."""
    with path.open("rb") as file:
        mapping = _Mapping(file.fileno(), 0, access=mmap.ACCESS_READ)
        mapping.descriptor = os.dup(file.fileno())
    weakref.finalize(mapping, os.close, mapping.descriptor)
    return np.ndarray(shape, dtype, mapping, offset)


def release(array: Array) -> None:
    """Takes a mapped file's pages out of our resident memory. The kernel may still keep them cached."""
    if mapping := _mapping_of(array):
        mapping.madvise(mmap.MADV_DONTNEED)


def read_rows(frame: Frame, rows: Array) -> Frame:
    """A copy of these ascending rows. Texts are not copied, and are paged in when they are used."""
    texts = {name: Texts(_copied(own.codes, rows), own.levels) for name, own in frame.texts.items()}
    for _, levels in frame.texts.values():
        if isinstance(levels, PackedTexts):
            release(levels.utf8)
            release(levels.offsets)
    return Frame(frame.layout, _copied(frame.numbers, rows), _copied(frame.codes, rows), texts)


def _copied(array: Array, rows: Array) -> Array:
    """By plain reads. Page faults would bring in far more than these rows, and take several times as long."""
    mapping = _mapping_of(array)
    if not isinstance(mapping, _Mapping) or not len(rows) or not array.flags.c_contiguous:
        return np.asarray(array[rows])
    row_bytes = array.strides[0]
    places = array.ctypes.data - np.frombuffer(mapping, np.uint8).ctypes.data + rows * row_bytes
    is_apart = (np.diff(places) > _LARGEST_GAP) | (np.diff(places // _LONGEST_READ) > 0)
    starts = np.r_[0, np.flatnonzero(is_apart) + 1]
    ends = np.r_[starts[1:], len(rows)]
    spans = np.column_stack([starts, ends, places[starts], places[ends - 1] + row_bytes]).tolist()
    for _, _, first, last in spans:  # so that the disk is given all reads at once
        page = first - first % mmap.PAGESIZE
        mapping.madvise(mmap.MADV_WILLNEED, page, last - page)

    copy = np.empty((len(rows), *array.shape[1:]), array.dtype)
    for start, end, first, last in spans:
        content = os.pread(mapping.descriptor, last - first, first)
        span = np.ndarray(((last - first) // row_bytes, *array.shape[1:]), array.dtype, content)
        copy[start:end] = span if len(span) == end - start else span[rows[start:end] - rows[start]]
    return copy


def _mapping_of(array: Array) -> mmap.mmap | None:
    owner: object = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    return owner if isinstance(owner, mmap.mmap) and memoryview(owner).readonly else None
