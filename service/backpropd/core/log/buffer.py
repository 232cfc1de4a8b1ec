"""Answered rows that wait to be saved."""

import time
from array import array
from collections import defaultdict

import numpy as np

from backprop.wire import Array, Texts
from backpropd.core.answers import Answer
from backpropd.tables.frame import MISSING, Frame

_TEXT_BYTES = 57  # that a Python string takes in a list, beside its characters
_ROW_BYTES = 64  # for its time and key, once it is saved


class RowBuffer:
    """One version's rows, as bytes and texts.

    The calls' own objects would take ten times the memory, and each garbage collection would scan them.
    """

    def __init__(self, first: Answer) -> None:
        self.loaded = first.loaded
        self.since = time.time()
        self.row_count = 0
        self.size = 0
        self._calls = array("d")  # for each: its time, its number of rows, and its threshold or NaN
        self._numbers = bytearray()
        self._codes = bytearray()
        self._outputs = [(bytearray(), output.dtype) for output in first.outputs]
        self._texts: defaultdict[str, list[str]] = defaultdict(list)
        self._written: defaultdict[str, list[str]] = defaultdict(list)

    def add(self, answer: Answer) -> int:
        """Returns how many more bytes it holds."""
        frame = answer.inputs
        rows = len(frame.numbers)
        threshold = answer.options.threshold
        self._calls.extend((time.time(), rows, np.nan if threshold is None else threshold))
        numbers = frame.numbers.astype(np.float64, copy=False).tobytes()
        codes = frame.codes.astype(np.int32, copy=False).tobytes()
        self._numbers += numbers
        self._codes += codes
        size = len(numbers) + len(codes) + rows * _ROW_BYTES
        for (held, dtype), output in zip(self._outputs, answer.outputs, strict=True):
            held += output.astype(dtype, copy=False).tobytes()
            size += output.nbytes
        for name, (places, levels) in frame.texts.items():
            size += self._extend(self._texts[name], [levels[at] if at >= 0 else "" for at in places.tolist()])
        for name, texts in answer.written.items():
            size += self._extend(self._written[name], texts)
        self.row_count += rows
        self.size += size
        return size

    def inputs(self) -> Frame:
        fields = self.loaded.model.fields
        numbers = np.frombuffer(self._numbers).reshape(self.row_count, len(fields.number_slots))
        codes = np.frombuffer(self._codes, np.int32).reshape(self.row_count, len(fields.code_slots))
        rows = np.arange(self.row_count, dtype=np.int32)
        texts = {
            name: Texts(np.where(np.array(cells, object) == "", MISSING, rows), cells)
            for name, cells in self._texts.items()
        }
        return Frame(fields, numbers, codes, texts)

    def written(self) -> dict[str, list[str]]:
        return {name: cells + [""] * (self.row_count - len(cells)) for name, cells in self._written.items()}

    def outputs(self) -> list[Array]:
        flat = [np.frombuffer(held, dtype) for held, dtype in self._outputs]
        return (
            flat
            if self.loaded.model.head.is_regression
            else [each.reshape(self.row_count, -1) for each in flat]
        )

    def times_and_thresholds(self) -> tuple[Array, Array]:
        times, rows, thresholds = np.frombuffer(self._calls).reshape(-1, 3).T
        return times.repeat(rows.astype(np.int64)), thresholds.repeat(rows.astype(np.int64))

    def _extend(self, column: list[str], texts: list[str]) -> int:
        if len(column) < self.row_count:  # earlier calls did not send it
            column += [""] * (self.row_count - len(column))
        column += texts
        return sum(map(len, texts)) + _TEXT_BYTES * len(texts)
